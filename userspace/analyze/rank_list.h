/* rank_list.h - lists of ranks as users write them: 0,4-7. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct rank_range {
	int64_t first, last;
};

/* *list is an array of struct rank_range, in the order written, for g_array_unref(). */
int rank_list_parse(const char *text, GArray **list, struct error *err);

bool rank_list_has(const GArray *list, int64_t rank);

/* Adds a rank that is no lower than any before it. */
void rank_list_append(GArray *list, int64_t rank);

/* For g_free(). Ranges after the first max_ranges are replaced by an ellipsis. */
char *rank_list_format(const GArray *list, guint max_ranges);
