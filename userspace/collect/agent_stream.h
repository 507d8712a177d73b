/* agent_stream.h - turn one agent's records into stored stacks and GPU metrics. */
#pragma once

#include <stdbool.h>

#include "agent_channel.h"
#include "collect/recording.h"

struct agent_stream;

struct agent_stream *agent_stream_new(struct recording *recording, const struct process *process);
/* Not while it is waiting. Takes NULL. */
void agent_stream_free(struct agent_stream *stream);

/*
 * record has passed agent_ring_read(). process is NULL if it has been forgotten meanwhile.
 * Returns false, having stored nothing, if record refers to what was never defined.
 */
bool agent_stream_add(struct agent_stream *stream, struct process *process,
		      const struct agent_record *record);

/* Whether one of its stacks is still waiting for an unwind table. */
bool agent_stream_is_waiting(const struct agent_stream *stream);
