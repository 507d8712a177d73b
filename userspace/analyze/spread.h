/* spread.h - how a figure is spread over the ranks, those that have none of it included. */
#pragma once

#include "analyze/profile.h"

/* Starts as zero. */
struct spread {
	uint64_t sum; /* over all processes, with a rank or without */
	/* Ranks are compared with ranks. Only if none has a share are the other processes. */
	uint64_t compared_sum, min, max;
	guint sharers;
	const struct rank *slowest;
};

/* Once for each rank at most, in the profile's order. */
void spread_add(struct spread *spread, const struct rank *rank, uint64_t value);

/* How many ranks, or processes without one, there are to compare. */
struct population {
	guint ranks, others;
};

struct population population_of(const struct profile *profile);

uint64_t spread_min(const struct spread *spread, struct population population);
uint64_t spread_mean(const struct spread *spread, struct population population);
