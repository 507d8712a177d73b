/* top_view.h - a snapshot as lines of a terminal: each job, and under it its ranks. */
#pragma once

#include <stdbool.h>

#include "history/snapshot.h"

enum top_order {
	TOP_BY_RANK,
	TOP_BY_CPU,
	TOP_BY_MPI,
	TOP_BY_GPU,
	TOP_BY_MEMORY
};

struct top_view {
	enum top_order order;
	bool hides_ranks;
	size_t width;
};

/* An array of texts, none wider than the view. The first is the heading. */
GPtrArray *top_view_lines(const struct top_view *view, const struct snapshot *snapshot);
