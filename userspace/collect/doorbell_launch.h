/*
 * doorbell_launch.h - one kernel on its way to the store.
 *
 * It is counted once its stack and its name are known, and timed once it has also left its queue.
 * These come in any order, and then it frees itself.
 */
#pragma once

#include "collect/doorbell_code.h"
#include "collect/queue_ledger.h"

/* The thread and stack of one ring of a doorbell. */
struct doorbell_origin;

/* Each returns a reference. */
struct doorbell_origin *doorbell_origin_of(struct recording *recording,
					   const struct stack_event *event);
struct doorbell_origin *doorbell_origin_without_stack(uint32_t thread, enum stack_end why);
struct doorbell_origin *doorbell_origin_ref(struct doorbell_origin *origin);
void doorbell_origin_unref(struct doorbell_origin *origin);

/* What all launches on a queue have in common. The texts are never freed. */
struct doorbell_route {
	const char *runtime;
	const char *address; /* NULL if the GPU is not known */
	uint32_t queue;
	bool is_sampled;
};

struct doorbell_launch {
	struct queue_run run;
	struct recording *recording;
	uint32_t process;
	uint64_t time_ns;
	struct packet_head packet;
	struct doorbell_route route;
	struct code_object *code;	/* a reference, or NULL */
	struct doorbell_origin *origin; /* a reference, which may change until it is settled */
	uint64_t origin_index;		/* the slot that its ring named */
	bool is_earlier;

	uint32_t thread, stack; /* 0 until it is counted */
	bool has_ended;
};

/* Takes the references. NULL, with the loss counted, if too many are waiting. */
struct doorbell_launch *doorbell_launch_new(const struct doorbell_launch *parts);

/* Each of these is called once, and the later one may free it. */
void doorbell_launch_settle(struct doorbell_launch *launch);
void doorbell_launch_end(struct queue_run *run);

/* Keeps its stack's rows for another window of an endless recording. */
void doorbell_launch_restate(const struct doorbell_launch *launch, uint64_t time_ns);
