/*
 * queue_ledger.h - estimate the times of one queue's kernels from looks at its read index.
 *
 * The time from one look to the next goes to the packet that the first one found running. A single
 * kernel so gets too much or nothing, and the sum over many has no bias.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "module_interface.h"

/* What ran between two looks this far apart is untimed. */
#define QUEUE_GAP_NS 50000000

/* Embedded in what the caller keeps of a kernel. All but the index begin as zeros. */
struct queue_run {
	uint64_t index;
	uint64_t start_ns, estimate_ns;
	bool is_timed; /* also if no look found it, as long as one could have */
	GList link;
};

struct queue_ledger {
	void (*ended)(struct queue_run *run);
	uint32_t size; /* of the ring, in packets */
	bool is_early; /* the device advances the read index as a packet starts */

	/* These begin as zeros. */
	GQueue runs; /* by index */
	struct queue_look last;
	uint64_t first_watched; /* the packets from here on ended, or will, between close looks */
};

/* In any order, but each index once. Calls ended once for it, now or later. */
void queue_ledger_add(struct queue_ledger *ledger, struct queue_run *run);

/* In order of time. After one of QUEUE_GONE, all runs end, and so do later ones at once. */
void queue_ledger_look(struct queue_ledger *ledger, const struct queue_look *look);

/* A run that has begun keeps the time that it has so far. */
void queue_ledger_close(struct queue_ledger *ledger);
