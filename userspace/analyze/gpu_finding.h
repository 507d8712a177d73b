/* gpu_finding.h - the one thing that costs a job's use of its GPUs the most, if any is notable. */
#pragma once

#include "analyze/gpu_activity.h"

enum gpu_cost {
	GPU_COST_IDLE,
	GPU_COST_TRANSFERS,
	GPU_COST_BLOCKED,
	GPU_COST_COUNT,
};

struct gpu_finding {
	const struct gpu_activity *activity; /* the worst; NULL if nothing is notable */
	enum gpu_cost cost;
	uint64_t time_ns;
	guint other_ranks; /* for which the same is notable */
};

/* first up to end are the activities of one job. */
struct gpu_finding gpu_finding_of(const struct gpu_activity *first, const struct gpu_activity *end);
