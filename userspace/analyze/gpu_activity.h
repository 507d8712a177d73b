/* gpu_activity.h - when each rank kept each of its devices busy, and what it did in between. */
#pragma once

#include "analyze/memory_merge.h"

/* What the threads that a device waited for did meanwhile. */
struct host_code {
	const struct frame *function;
	uint64_t samples, time_ns;
};

/* The idle gaps that one operation from one caller ended. */
struct idle_gaps {
	const struct frame *operation, *caller; /* the second may be NULL */
	uint64_t count, total_ns, max_ns;
};

struct gpu_activity {
	const struct rank *rank;
	const struct member *process; /* one of those that did the work */
	const struct device *device;  /* NULL if it is not known to be one of the node's */
	const char *name, *address, *timing;
	uint64_t untimed_calls;

	bool has_times;	  /* without which the rest is 0 */
	uint64_t span_ns; /* from the start of its first work to the end of its last */
	uint64_t busy_ns, kernel_ns;
	uint64_t idle_ns; /* the rest of the span, less where unseen work may have run */
	/* Both with the longest first. The times of the code are estimates, within idle_ns. */
	const struct host_code *code;
	const struct idle_gaps *gaps;
	guint code_count, gaps_count;
	uint64_t unsampled_ns; /* of idle_ns */
	uint64_t period_ns;    /* of the samples; 0 if not known, or if some were lost */
};

/* Adds to profile->gpu_activities. devices are the node's, by row. */
void merge_gpu_activity(const struct merged_node *merged, struct device *devices);

/* Of what the activity's rank did: whether it was on that device, or on any. */
bool gpu_activity_covers(const struct gpu_activity *activity, const struct total *total);

/* The time for which the rank's longest-waiting thread was blocked. False if no wait was seen. */
bool gpu_activity_blocked(const struct gpu_activity *activity, uint64_t *blocked_ns);

/* The time in which it moved data while none of its kernels ran. */
static inline uint64_t gpu_activity_transfer_ns(const struct gpu_activity *activity)
{
	return activity->busy_ns - activity->kernel_ns;
}
