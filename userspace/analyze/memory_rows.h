/* memory_rows.h - a rank's memory, by the site that took it. */
#pragma once

#include "analyze/profile.h"

struct memory_row {
	const char *kind; /* "heap", "mapped", "resident" or "device" */
	const struct frame *function;
	const char *location;
	uint64_t peak_bytes, live_bytes, allocated_bytes;
	uint64_t marked_bytes[GROWTH_MARKS];
	enum memory_pool pool;
	const struct memory_use *largest; /* at the peak */
	bool is_estimated, has_live_bytes, has_allocated_bytes;
};

/* Its entries are sorted by pool, and then by their bytes at the peak. */
struct keyed *memory_rows_of(const struct rank *rank);

/* Whether it held more at each mark of its rank's life than at the one before, and much more. */
bool memory_row_grows(const struct memory_row *row);
