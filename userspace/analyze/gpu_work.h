/* gpu_work.h - GPU operations summed up: kernels by device and shape, transfers by direction. */
#pragma once

#include "analyze/table.h"

struct gpu_work {
	const char *device;
	const char *direction; /* NULL for a kernel */
	const char *kernel, *global_items, *group_items, *range_items;
	const char *timing;
	const struct job *job; /* NULL unless there are several */

	uint64_t calls, failed_calls, timed_calls, queued_calls;
	uint64_t bytes, total_ns, min_ns, max_ns, queued_ns;
	/* The launch that allows the least occupancy, or takes the most LDS; NULL if not known. */
	const struct gpu_operation_row *resources;
	bool has_lost_calls;
	bool repeats_device_time; /* some of it does: see profile.h */
};

enum gpu_work_kind {
	GPU_KERNELS, /* with the driver's batches */
	GPU_TRANSFERS,
};

/* Of one rank, or of all together if rank is NULL. Its entries are sorted, the longest first. */
struct keyed *gpu_work_collect(const struct profile *profile, const struct rank *rank,
			       enum gpu_work_kind kind);

const char *gpu_work_group_items(const struct gpu_work *work);

/* Of a transfer, in bytes a second while one ran. Empty unless all its calls were timed. */
struct cell gpu_work_rate(const struct gpu_work *work);

/* Sampling gives no time to a row that no look found running, and none to a single call. */
bool gpu_work_has_time(const struct gpu_work *work);
bool gpu_work_has_extremes(const struct gpu_work *work);

/* "none" if no call was timed. */
const char *gpu_work_timing(const struct gpu_work *work);

/* A probe sees the call but not its result, and the driver only what it accepted. */
bool gpu_work_sees_failures(const struct gpu_work *work);
