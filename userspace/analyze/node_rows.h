/* node_rows.h - the rows of one store, read whole before any is used, so damage costs all or none.
 */
#pragma once

#include "analyze/profile.h"
#include "base/error.h"
#include "store/reader.h"
#include "store/table_reader.h"

/* Arrays of the store's row structs, sorted by key. A NULL number is STORE_NONE, ids too. */
struct node_rows {
	GArray *run, *processes, *threads, *modules, *functions, *locations, *source_files;
	GArray *source_lines, *gpu_operations, *stacks, *losses, *notes, *totals, *gaps;
	GArray *anchors, *node, *users, *devices, *device_readings, *device_uses;
	GArray *process_memory, *resident_sizes, *allotments, *gpu_activity, *gpu_idle;
	GArray *memory_records;	 /* struct record, in no order */
	bool *is_memory_skipped; /* by row of processes */
};

/*
 * The texts belong to profile, and nothing else of it changes, so any thread may call this. Release
 * the rows even after a failure.
 */
int node_rows_read(struct node_rows *rows, const struct store_file *file,
		   const struct profile *profile, struct error *err);
void node_rows_release(struct node_rows *rows);
