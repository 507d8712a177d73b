/* flame_layout.h - which frames a flame graph holds, and where. */
#pragma once

#include <stdbool.h>

#include "analyze/call_tree.h"

/* Values are whole microseconds or bytes, and add up to those of folded stacks. */
struct flame_frame {
	const struct call_node *node;
	uint64_t start, value, self;
	uint32_t depth; /* 0 for the outermost */
	bool is_under_mpi;
};

struct flame_layout {
	GArray *frames; /* of struct flame_frame, each caller before its callees */
	uint64_t total;
	size_t left_out; /* frames too narrow or too deep; their callers keep their values */
};

struct flame_layout flame_layout_make(const struct call_tree *tree);
void flame_layout_release(struct flame_layout *layout);
