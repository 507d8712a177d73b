/* doorbell_stream.h - turn the doorbell probes' events in one program into stored kernels. */
#pragma once

#include "collect/queue_sampler.h"
#include "collect/recording.h"
#include "doorbell_events.h"

struct doorbell_stream;

/* states_fd and the sampler must outlive it. */
struct doorbell_stream *doorbell_stream_new(struct recording *recording,
					    const struct process *process,
					    struct queue_sampler *sampler, int states_fd,
					    uint64_t admitted_ns);
void doorbell_stream_free(struct doorbell_stream *stream);

/* An EVENT_DOORBELL, and an event of the probes' own ring. */
void doorbell_stream_add_ring(struct doorbell_stream *stream, const struct stack_event *event);
void doorbell_stream_add_event(struct doorbell_stream *stream, struct process *process,
			       const struct event_header *header);

bool doorbell_stream_has_seen_a_queue(const struct doorbell_stream *stream);

/* After each round, and for each new window. */
void doorbell_stream_settle(struct doorbell_stream *stream, uint64_t time_ns);
void doorbell_stream_restate(struct doorbell_stream *stream, uint64_t time_ns);
