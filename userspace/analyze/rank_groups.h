/*
 * rank_groups.h - sort the ranks of a large world into groups that are alike.
 *
 * Two ranks are in different groups if they run different programs, or if no rank lies in a wide
 * gap between them: in time outside MPI, in MPI or on the GPU, or in peak memory.
 */
#pragma once

#include "analyze/profile.h"

/* A smaller world has no groups. */
#define GROUPED_MIN_RANKS 64

struct rank_group {
	GPtrArray *ranks;	    /* by number */
	const struct rank *typical; /* its median by time outside MPI */
	uint64_t min_work_ns, max_work_ns;
	double distance; /* from the largest group, in gaps that would just divide two groups */
	bool is_outlier; /* it has one rank, or under 1% of them */
};

/*
 * For g_array_unref(): the struct rank_group of the largest world. The groups come by size, and
 * after them the outliers, the farthest first.
 */
GArray *rank_groups_of(const struct profile *profile);
