/* node_rows.h - the rows of one store, read whole before any is used, so damage costs all or none.
 */
#pragma once

#include "analyze/profile.h"
#include "base/error.h"
#include "store/table_reader.h"

/* Arrays of the store's row structs, sorted by key. A NULL number is STORE_NONE, ids too. */
struct node_rows {
	GArray *run, *processes, *threads, *modules, *functions, *locations, *source_files;
	GArray *source_lines, *gpu_operations, *stacks, *losses, *notes, *totals, *gaps;
	GArray *anchors, *node, *users, *devices, *device_readings, *device_uses;
	GArray *process_memory, *resident_sizes, *allotments;
	GArray *memory_records; /* struct record, in no order */
};

/* The texts belong to profile. Release the rows even after a failure. */
int node_rows_read(struct node_rows *rows, sqlite3 *db, const char *path, struct profile *profile,
		   struct error *err);
void node_rows_release(struct node_rows *rows);
