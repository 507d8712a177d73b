/* hsa_queues.h - the program's queues, and the packets on their way through them. */
#pragma once

#include "agent/hsa_work.h"

/* A program neither rings nor destroys a queue that it is destroying, so it needs no references. */
struct hsa_queue {
	LIST_ENTRY(hsa_queue) links;
	struct rocr_queue *public;
	uint64_t doorbell;
	struct hsa_route route;
	uint32_t number;
	bool is_intercepted; /* or else its kernels are counted, and not timed */
	bool is_forgotten;
	struct hsa_line line;

	/* hsa_launches.c's. The ends are one past an index. */
	TAILQ_HEAD(hsa_launches, hsa_launch) launches;
	uint64_t rung_end, forwarded_end;

	/* hsa_room.c's */
	uint64_t stalled_at, stalled_ns, crowded_end;
};

/* hsa_queues.c. All but the first need the lock. */
void hsa_hook_queues(struct hsa_functions *hooks);
struct hsa_queue *hsa_queue_first(void);
struct hsa_queue *hsa_queue_of_doorbell(uint64_t signal);
bool hsa_queues_were_made(void);
void hsa_queues_forget(void);

/* hsa_launches.c */
void hsa_hook_launches(struct hsa_functions *hooks);
rocr_interceptor hsa_launches_forward;
/* This thread is about to ring the doorbell. */
void hsa_launches_ring(struct hsa_queue *queue, uint64_t last, const struct caller *caller);
/* Reports, with no stack, the kernels forwarded before then for which no thread has rung. */
void hsa_launches_report_unclaimed(uint64_t before_ns);
/* Needs the lock. */
void hsa_launches_drop(struct hsa_queue *queue);

/* hsa_room.c: returns when the device's ring has room for the packets before end. */
void hsa_wait_for_room(struct hsa_queue *queue, uint64_t end);
/* The same for a slot that this thread has just reserved, where the runtime needs that. */
void hsa_wait_for_slot(const struct rocr_queue *public, uint64_t index);
