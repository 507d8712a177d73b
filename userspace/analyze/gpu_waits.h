/* gpu_waits.h - the calls in which a rank's threads waited for a device, summed up. */
#pragma once

#include "analyze/gpu_activity.h"

struct gpu_wait {
	const char *device;		   /* NULL if it was for any */
	const struct frame *call, *caller; /* the second may be NULL */
	uint64_t calls, total_ns, max_ns;
};

/* Those that an activity covers, or all if it is NULL. The longest come first. */
struct keyed *gpu_waits_collect(const struct rank *rank, const struct gpu_activity *activity);

bool has_gpu_waits(const struct profile *profile);
