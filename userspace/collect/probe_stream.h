/* probe_stream.h - turn the probes' events in one program into stored launches. */
#pragma once

#include "collect/handles.h"
#include "collect/probe_lists.h"
#include "collect/recording.h"
#include "probe_events.h"

struct probe_stream {
	struct handles *handles;
	struct probe_lists *lists;
	GHashTable *kernel_symbols;
	uint64_t handle_events_lost;
	/* From when on no release can be missed, and so names are believed; or UINT64_MAX. */
	uint64_t watched_ns;
};

struct probe_stream probe_stream_new(void);
void probe_stream_release(struct probe_stream *stream);

void probe_stream_add_handle(struct probe_stream *stream, const struct handle_event *event,
			     size_t size);
/* stream is NULL for a program of which nothing is known. */
void probe_stream_add_launch(struct probe_stream *stream, struct recording *recording,
			     const struct stack_event *event);
