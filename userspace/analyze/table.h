/* table.h - rows of typed cells, which every format can print. A table is one file that fills one.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "analyze/profile.h"

enum cell_type {
	CELL_TEXT,
	CELL_NAME,   /* a text that may be very long; a table has one at most */
	CELL_NUMBER, /* one that names something, such as a PID */
	CELL_COUNT,
	CELL_SECONDS, /* the cell holds nanoseconds */
	CELL_NANOSECONDS,
	CELL_BYTES,
	CELL_PERCENT, /* the cell holds hundredths of a percent */
	CELL_MEGAHERTZ,
	CELL_WATTS, /* the cell holds milliwatts */
};

struct column {
	const char *name;
	enum cell_type type;
	const char *heading; /* for people, if the name will not do */
};

/* All zero is a value that was not measured. */
struct cell {
	const char *text;
	uint64_t number;
	bool is_set;
};

struct table {
	const struct column *columns;
	size_t column_count, row_count;
	GArray *cells; /* row by row */
	GStringChunk *texts;
};

struct table *table_new(const struct column *columns, size_t column_count);
void table_free(struct table *table);

typedef struct table owned_table;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_table, table_free)

/* Takes a cell for each column. The table borrows their texts. */
#define table_add(table, ...)                                        \
	table_add_cells(table, (const struct cell[]){ __VA_ARGS__ }, \
			sizeof((const struct cell[]){ __VA_ARGS__ }) / sizeof(struct cell))
void table_add_cells(struct table *table, const struct cell *cells, size_t count);

/* A cell with a text that the table takes over from the caller. */
struct cell table_keep(struct table *table, char *text);

static inline size_t table_row_count(const struct table *table)
{
	return table->row_count;
}

static inline const struct cell *table_row(const struct table *table, size_t row)
{
	return &g_array_index(table->cells, struct cell, row * table->column_count);
}

static inline bool is_text_column(const struct column *column)
{
	return column->type == CELL_TEXT || column->type == CELL_NAME;
}

static inline struct cell text_cell(const char *text)
{
	return (struct cell){ .text = text, .is_set = text != NULL };
}

static inline struct cell cell_if(bool is_measured, uint64_t number)
{
	return (struct cell){ .number = is_measured ? number : 0, .is_set = is_measured };
}

static inline struct cell number_cell(uint64_t number)
{
	return cell_if(true, number);
}

/* Empty for NO_RANK, STORE_NONE and whatever else is negative. */
static inline struct cell id_cell(int64_t id)
{
	return cell_if(id >= 0, id);
}

/* Rounded down, so that only the whole reads as 100%. Empty if whole is 0. */
struct cell percent_cell(uint64_t part, uint64_t whole);

/* Each borrows the profile's texts. Where there is a rank, NULL stands for all. */
struct table *ranks_table(const struct profile *profile);
struct table *functions_table(const struct profile *profile);
struct table *lines_table(const struct profile *profile);
struct table *kernels_table(const struct profile *profile);
struct table *kernels_table_of(const struct profile *profile, const struct rank *rank);
struct table *transfers_table(const struct profile *profile);
struct table *gpu_activity_table(const struct profile *profile);
struct table *gpu_gaps_table(const struct profile *profile);
struct table *gpu_idle_table(const struct profile *profile);
struct table *gpu_waits_table(const struct profile *profile);
struct table *gpu_placement_table(const struct profile *profile);
struct table *memory_table(const struct profile *profile);
struct table *memory_readings_table(const struct profile *profile);
struct table *jobs_table(const struct profile *profile);
struct table *nodes_table(const struct profile *profile);
struct table *devices_table(const struct profile *profile);
struct table *device_shares_table(const struct profile *profile);
struct table *device_readings_table(const struct profile *profile);
