/* segment.h - what one commit holds, on its way from the caller to the log. */
#pragma once

#include <glib.h>

#include "store/row_batch.h"

/* How many events there were, and when. */
struct tally {
	uint64_t samples, gpu_events, memory_events;
	uint64_t first_ns, last_ns;
};

#define EMPTY_TALLY ((struct tally){ .first_ns = UINT64_MAX })

void tally_add(struct tally *tally, const struct record *record);

struct segment {
	struct row_batch *rows;
	GHashTable
		*records; /* a GArray of struct record for each process, and one for its memory */
	size_t record_count;
	/* What goes unaccounted for if this is never written: its records, and those dropped. */
	struct tally at_stake;
	GBytes *encoded; /* takes the place of rows and records */
};

struct segment *segment_new(void);
void segment_free(void *segment);

void segment_add_record(struct segment *segment, uint32_t process, const struct record *record);

/* Sets encoded. Its blocks get the ids after *last_block, which moves on. */
void segment_encode(struct segment *segment, int64_t *last_block);

/* The memory that counts against the queue's bound. */
size_t segment_weight(const struct segment *segment);
