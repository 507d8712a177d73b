/* tree_formats.h - write a profile's stacks. The caller checks the stream for errors. */
#pragma once

#include <stdio.h>

#include "analyze/grouping.h"

struct tree_view {
	const struct profile *profile;
	const struct rank *rank; /* NULL for all */
	enum measure measure;
	enum grouping grouping;
};

/* Each is a file_filler (file.h) whose subject is a struct tree_view. */
void folded_write(const void *subject, FILE *out);
void flame_graph_write(const void *subject, FILE *out);
