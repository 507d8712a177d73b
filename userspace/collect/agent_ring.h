/*
 * agent_ring.h - read the records in an agent's ring, trusting none of its memory.
 *
 * Only the header is mapped. Records are copied out with pread(), so that the rings of many ranks
 * never become the collector's resident memory and cannot change once they are checked.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent_channel.h"

struct agent_ring {
	int fd;
	struct agent_header *header;
};

/*
 * record is well formed for its kind, though the numbers in an origin may be any, and lasts for
 * the call. end is the position just after it. Returning false rejects it as damaged.
 */
typedef bool agent_record_visitor(void *context, const struct agent_record *record, uint64_t end);

/* Takes fd over, unless it is not a sealed channel. */
bool agent_ring_open(struct agent_ring *ring, int fd);
/* Tells the agent that nobody reads any more. Does nothing to a ring that is zeroed or closed. */
void agent_ring_close(struct agent_ring *ring);

/* Visits the records from *position to end, and moves *position. False at the first damage. */
bool agent_ring_read(const struct agent_ring *ring, uint64_t *position, uint64_t end,
		     agent_record_visitor *visit, void *context);
