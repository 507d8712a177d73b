/* code_range.h - runs of code, and sorted arrays of structs that each begin with one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* File offsets. Code is only looked for in a file's first 4 GiB. */
struct code_range {
	uint32_t start, end;
};

static inline bool code_range_holds(struct code_range range, uint64_t offset)
{
	return offset >= range.start && offset < range.end;
}

static inline int compare_starts(const void *a, const void *b)
{
	uint32_t left = ((const struct code_range *)a)->start;
	uint32_t right = ((const struct code_range *)b)->start;

	return (left > right) - (left < right);
}

/* How many of the sorted items start at or before offset. */
static inline size_t count_starting_by(const void *items, size_t count, size_t item_size,
				       uint64_t offset)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = low + (count - low) / 2;
		const void *item = (const char *)items + middle * item_size;

		if (((const struct code_range *)item)->start <= offset)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}
