/* hot_spots.h - where the CPU time went, with all that runs under an MPI call counted as that call.
 */
#pragma once

#include "analyze/spread.h"

struct hot_spot {
	const struct frame *frame;
	const struct job *job; /* NULL unless there are several */
	struct spread time;
	uint64_t rank_ns;
};

/* Its entries are sorted, the hottest first. */
struct keyed *hot_spots_collect(const struct profile *profile);
