/* push.h - send each sealed window to Pyroscope, and give up on one that it will not take. */
#pragma once

#include "daemon/config.h"
#include "daemon/metrics.h"

struct pusher {
	GQueue paths;
	pid_t child;
	unsigned int attempts; /* at the first path */
	uint64_t due_ns;
	int64_t queued_until_ns; /* real: the start of the last window that was queued */
};

/* Whether the library and the token can be had. */
int push_check(const struct config *config, struct error *err);

/* Queues the new ones among windows, an array of struct shelved. */
void pusher_offer(struct pusher *pusher, const GPtrArray *windows, struct health *health);

/* Starts a push if one is due. Returns when to call again, or UINT64_MAX. */
uint64_t pusher_run(struct pusher *pusher, const struct config *config);

void pusher_note_end(struct pusher *pusher, int wait_status, struct health *health);
