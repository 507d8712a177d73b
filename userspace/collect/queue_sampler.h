/* queue_sampler.h - have AMD queues looked at: by the kernel module if it can, else by a thread. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "collect/queue_ledger.h"
#include "collect/timeline.h"

struct queue_sampler;

struct queue_sampling {
	uint32_t id; /* 0 if the queue is not sampled */
	unsigned int rate_hz;
	bool is_by_module;
};

/* An endless recording looks less often. */
struct queue_sampler *queue_sampler_new(bool is_endless);
void queue_sampler_free(struct queue_sampler *sampler);

/* The ledger gets the looks in the timeline's order, until it is left. Returns a negative errno. */
int queue_sampler_watch(struct queue_sampler *sampler, pid_t pid, int memory_fd, uint64_t queue,
			struct queue_ledger *ledger, struct queue_sampling *sampling);
void queue_sampler_leave(struct queue_sampler *sampler, const struct queue_sampling *sampling);

bool queue_sampler_is_idle(const struct queue_sampler *sampler);
void queue_sampler_drain(struct queue_sampler *sampler, struct timeline *timeline);
