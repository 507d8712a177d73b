/* spread.h - how a figure is spread over a job's ranks, those that have none of it included. */
#pragma once

#include "analyze/profile.h"

/* Starts as zero. */
struct spread {
	uint64_t sum; /* over all processes, with a rank or without */
	/* Ranks are compared with ranks. Only if none has a share are the other processes. */
	uint64_t compared_sum, min, max;
	guint sharers;
	const struct rank *slowest;
	bool spans_jobs; /* then only the sum means anything */
};

/* Once for each rank at most, in the profile's order. */
void spread_add(struct spread *spread, const struct rank *rank, uint64_t value);

uint64_t spread_min(const struct spread *spread);
uint64_t spread_mean(const struct spread *spread);
