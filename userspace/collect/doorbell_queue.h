/*
 * doorbell_queue.h - make one launch of each kernel on a queue, with the ring that it belongs to.
 *
 * A packet belongs to the ring that names the lowest slot at or after its own. Threads that share a
 * queue ring in any order, so one that no ring has named waits a while for a better claim.
 */
#pragma once

#include "collect/doorbell_launch.h"
#include "collect/queue_sampler.h"

struct doorbell_queue {
	const struct doorbell_subject *subject;
	uint64_t id;
	struct doorbell_route route;
	struct queue_sampling sampling;
	struct queue_ledger ledger;
	GQueue unclaimed; /* launches, by index */
	uint8_t *laps;	  /* for each slot, tells the last index that was counted there */
};

/* It is not sampled until the caller has set that up. */
struct doorbell_queue *doorbell_queue_new(const struct doorbell_subject *subject,
					  const struct slot *slot, struct doorbell_route route);
/* Whatever is left goes to the store. */
void doorbell_queue_free(struct doorbell_queue *queue);

/* A slot that a ring covered, or named. Nothing is taken over, and code may be NULL. */
void doorbell_queue_cover(struct doorbell_queue *queue, const struct slot *slot, uint64_t time_ns,
			  struct code_object *code, uint32_t thread);
void doorbell_queue_ring(struct doorbell_queue *queue, const struct slot *slot, uint64_t time_ns,
			 struct code_object *code, struct doorbell_origin *origin);

/* Gives up on better claims for those that have waited long enough. */
void doorbell_queue_settle(struct doorbell_queue *queue, uint64_t time_ns);

void doorbell_queue_restate(const struct doorbell_queue *queue, uint64_t time_ns);
