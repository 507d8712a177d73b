/* excerpt_parts.h - what the files that make an excerpt share. */
#pragma once

#include "analyze/keyed.h"
#include "history/excerpt.h"
#include "store/database.h"
#include "store/table_reader.h"

/* Two readings of one moment, through the anchors of two stores, differ by less. */
#define CLOCK_SLACK_NS INT64_C(10000000)

/* A process of the excerpt. */
struct subject {
	struct process_row row;
	struct process_memory_row memory; /* without a process until it has any */
	struct subject *parent;
	int64_t own_start_ns; /* by its store's clock */
	int64_t covered_until_ns;
	struct keyed *held; /* what its sites held at the end of the last store; may be NULL */
	uint64_t last_change_ns;
	bool is_kept, was_last_in_window;
};

struct draft {
	const struct excerpt_order *order;
	struct database database;
	int result; /* SQLite's, of the first failure */
	GHashTable *texts;
	struct keyed *ids[TABLE_COUNT];
	GPtrArray *subjects;
	GHashTable *subjects_by_pid; /* the latest */
	struct keyed *losses, *device_uses;
	GArray *gaps;
	struct run_row run;
	int64_t last_block, ntp_error_ns;
};

/* What one store has of a subject. */
struct appearance {
	struct subject *subject; /* NULL if it is not chosen */
	int64_t since_ns;	 /* its records count from then */
	int64_t hidden_until_ns;
	bool has_work;
};

/* The store that is being added. Times here are real. */
struct origin {
	struct draft *draft;
	sqlite3 *db;
	sqlite3_stmt *blocks;
	GArray *tables[TABLE_COUNT];
	uint32_t *ids[TABLE_COUNT]; /* by row, in the excerpt; 0 until it is needed */
	uint32_t *coarse_stacks;
	struct appearance *appearances; /* by row of processes */
	int64_t uid;			/* whose processes to take, or ANY_USER */
	int64_t epoch_ns;
	int64_t start_ns, end_ns;   /* of what it holds of the span */
	int64_t since_ns, until_ns; /* the span, as far as this store's resolution allows */
	bool is_cut_short;	    /* it goes on past the span */
};

void draft_insert(struct draft *draft, enum table_id table, const void *row);

/* STORE_NONE stays. */
int64_t origin_real_time(const struct origin *origin, int64_t time_ns);

/* NULL unless that process of the store is chosen. */
struct appearance *origin_appearance(const struct origin *origin, int64_t process);

/* The start of the step of the excerpt's resolution that holds time_ns. */
int64_t draft_step_of(const struct draft *draft, int64_t time_ns);

/* excerpt_names.c. Each gives the excerpt's id for the store's, or 0, and copies rows as needed. */
uint32_t origin_thread(struct origin *origin, const struct subject *subject, int64_t id);
uint32_t origin_stack(struct origin *origin, int64_t id);
/* The innermost frame keeps its function and lines, but not its address. */
uint32_t origin_coarse_stack(struct origin *origin, int64_t id);
uint32_t origin_device(struct origin *origin, int64_t id);

/* excerpt_processes.c */
void origin_choose_processes(struct origin *origin);
void origin_drop_trifles(struct origin *origin);
void origin_copy_process_rows(struct origin *origin);
void draft_finish_processes(struct draft *draft);

/* excerpt_records.c. These return false if a block is damaged. */
bool origin_copy_work(struct origin *origin);
bool origin_read_records(struct origin *origin, int64_t process, bool is_memory, GArray *records);
/* Records that differ only in count and weight become one. */
void records_sum_up(GArray *array);
void draft_add_block(struct draft *draft, const struct subject *subject, GArray *array);

/* excerpt_memory.c */
bool origin_copy_memory(struct origin *origin);
