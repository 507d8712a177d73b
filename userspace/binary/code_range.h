/* code_range.h - runs of code, and sorted arrays of structs that each begin with one. */
#pragma once

#include <glib.h>
#include <stdbool.h>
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

/* The last of the sorted items that starts at or before offset, or NULL. */
static inline const void *last_starting_by(GArray *items, uint64_t offset)
{
	size_t item_size = g_array_get_element_size(items), low = 0, high = items->len;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (((const struct code_range *)(items->data + middle * item_size))->start <=
		    offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? items->data + (low - 1) * item_size : NULL;
}
