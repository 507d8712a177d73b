/*
 * schema.h - every table and column of a store, for coding rows, creating SQL and sealing.
 *
 * The log names tables and columns by position, so new ones go at the end and none is removed.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "store/rows.h"

#define STORE_APPLICATION_ID 0x526b466c /* "RkFl" */
#define SCHEMA_MAX_COLUMNS 32

enum table_id {
	TABLE_RUN,
	TABLE_PROCESSES,
	TABLE_THREADS,
	TABLE_MODULES,
	TABLE_FUNCTIONS,
	TABLE_LOCATIONS,
	TABLE_SOURCE_FILES,
	TABLE_SOURCE_LINES,
	TABLE_GPU_OPERATIONS,
	TABLE_STACKS,
	TABLE_LOSSES,
	TABLE_NOTES,
	TABLE_ANCHORS,
	TABLE_GAPS,
	TABLE_BLOCKS,
	TABLE_TOTALS,
	TABLE_NODE,
	TABLE_USERS,
	TABLE_DEVICES,
	TABLE_DEVICE_READINGS,
	TABLE_DEVICE_USES,
	TABLE_PROCESS_MEMORY,
	TABLE_RESIDENT_SIZES,
	TABLE_DEVICE_BUSY,
	TABLE_ALLOTMENTS,
	TABLE_GPU_ACTIVITY,
	TABLE_GPU_IDLE,
	TABLE_COUNT,
};

enum column_type {
	COLUMN_INTEGER, /* int64_t; STORE_NONE is NULL */
	COLUMN_ID,	/* likewise, and so is 0 */
	COLUMN_TEXT,	/* const char * */
	COLUMN_BLOB,	/* struct blob */
};

struct schema_column {
	const char *name;
	enum column_type type;
	size_t offset;		 /* in the table's row struct */
	int since;		 /* stores of an earlier format version may lack it */
	enum table_id refers_to; /* the table whose id it holds, or NO_TABLE */
};

#define NO_TABLE TABLE_RUN /* which nothing refers to */

struct schema_table {
	const char *name;
	size_t key_count; /* this many columns, from the first, are the key and never NULL */
	struct schema_column columns[SCHEMA_MAX_COLUMNS];
	int since; /* as for a column */
};

extern const struct schema_table store_tables[TABLE_COUNT];

size_t schema_column_count(const struct schema_table *table);

/* Of all tables. It only grows from release to release. */
size_t schema_total_columns(void);

/* The size of its row struct. Not for blocks. */
size_t schema_row_size(const struct schema_table *table);

static inline int64_t *schema_integer(const struct schema_column *column, const void *row)
{
	return (int64_t *)((char *)row + column->offset);
}

static inline const char **schema_text(const struct schema_column *column, const void *row)
{
	return (const char **)((char *)row + column->offset);
}

#define for_each_column(column, table)                                                       \
	for (const struct schema_column *column = store_tables[table].columns; column->name; \
	     column++)

/* SQL, for g_free(). */
char *schema_create_sql(const struct schema_table *table);
char *schema_insert_sql(const struct schema_table *table);

/* Of every column, sorted by key. What a store of that format version lacks reads as NULL. */
char *schema_select_sql(const struct schema_table *table, int64_t version);

/* Creates the views that docs/store.md promises. */
extern const char store_views_sql[];

/* The rows that the store makes by itself. reader.h describes their tables. */

struct blob {
	const void *data;
	size_t size;
};

struct anchor_row {
	int64_t monotonic_ns, raw_ns, boot_ns, real_ns, ntp_error_ns;
};

struct gap_row {
	int64_t start_ns, end_ns;
	const char *reason;
};

struct block_row {
	int64_t id, process, first_ns, last_ns, resolution_ns, record_count;
	struct blob data;
	int64_t is_memory; /* such records have blocks of their own */
};

struct total_row {
	int64_t thread, stack, metric, count, weight, min_weight, max_weight;
};

/* One rank's work on one device. Its times are STORE_NONE unless that work has exact ones. */
struct gpu_activity_row {
	int64_t id, process;
	const char *device, *address, *timing;
	int64_t first_ns, last_ns;
	int64_t busy_ns, kernel_ns; /* in which any of it ran, and any kernel */
	int64_t idle_ns;	    /* between first and last, in which none of it can have run */
	int64_t untimed_calls;
};

/* With METRIC_GPU, the gaps that a stack's work ended; with METRIC_CPU, its samples in gaps. */
struct gpu_idle_row {
	int64_t activity, stack, metric, count, weight, max_weight;
};

/* Room for a row of any table. */
union any_row {
	int64_t integers[SCHEMA_MAX_COLUMNS];
	struct blob blobs[SCHEMA_MAX_COLUMNS];
};
