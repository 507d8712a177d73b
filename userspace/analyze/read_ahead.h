/* read_ahead.h - read stores on other threads, while the caller merges those before them. */
#pragma once

#include "analyze/node_rows.h"

struct read_ahead;

/* Takes files, an array of the struct store_file that will be asked for, in that order. */
struct read_ahead *read_ahead_new(GPtrArray *files, const struct profile *profile);
void read_ahead_free(struct read_ahead *ahead);

/* As node_rows_read(). Any file will do: one that is not the next in the list is read now. */
int read_ahead_take(struct read_ahead *ahead, const struct store_file *file, struct node_rows *rows,
		    struct error *err);
