/*
 * binaries.h - the files of code that the job has mapped: one of each, whichever process maps it.
 *
 * A binary is open, and keeps its unwind table, for as long as something refers to it. One that
 * was sampled keeps its ids after that, in case it is mapped again.
 */
#pragma once

#include <glib.h>

#include "base/id_map.h"
#include "collect/catalog.h"
#include "collect/lane.h"
#include "collect/unwind_pool.h"
#include "process/mapped_file.h"

enum table_state {
	TABLE_NOT_ASKED,
	TABLE_LOADING,
	TABLE_SETTLED, /* loaded, or empty for the reason in no_table */
};

struct binary {
	struct binaries *owner;
	unsigned int references;
	struct file_id id;
	struct file_stamp stamp;
	char *path;
	bool is_heap_agent;
	struct binary_file file; /* its fd is negative if it is closed, unreadable or no file */
	struct mapping_event *postponed; /* where to find it, if descriptors were short */

	enum table_state table_state;
	struct unwind_table_ref table;
	uint32_t table_words;
	enum stack_end no_table; /* what to call a walk that finds no rows here */

	uint32_t module; /* 0 until it is sampled */
	char *build_id, *problem;
	struct id_map locations;    /* by file offset */
	GArray *unnamed, *unplaced; /* file offsets that wait for a name, and for source lines */
	bool has_no_lines;
};

/* Every stack waits for libc's table, so nothing that takes long may be in its way. */
enum lane_name {
	LANE_QUICK, /* tables and names */
	LANE_LARGE_TABLES,
	LANE_LINES,
	LANE_COUNT,
};

struct binaries {
	struct store_writer *store;
	struct catalog *catalog;
	struct unwind_pool *pool;
	const struct identity *user;
	GHashTable *by_id;
	GHashTable *replaced; /* a set: still mapped, though their ids now name other files */
	struct binary *anonymous;
	struct lane *lanes[LANE_COUNT];
	int wake_fd;		  /* readable when a table has arrived */
	uint64_t tables_settled;  /* a count, to tell that there is news */
	GQueue unnamed, unplaced; /* binaries with such offsets; each holds a reference */
	uint32_t last_file_id;
	bool skips_lines;
};

/* Files are opened as their event's owner, or else as user. Both must outlive the binaries. */
struct binaries *binaries_new(struct store_writer *store, struct catalog *catalog,
			      struct unwind_pool *pool, const struct identity *user);
void binaries_free(struct binaries *binaries);

/* Takes in what the workers have finished. */
void binaries_collect(struct binaries *binaries);

/* Forgets the binaries that nothing refers to, and keeps the rows of the others from the sweep. */
void binaries_sweep(struct binaries *binaries, struct row_cache *rows);

/* The CPU time of the workers that run now, which stands still while they wait for a file. */
uint64_t binaries_worker_cpu_ns(const struct binaries *binaries);

/* Returns a reference. */
struct binary *binaries_open(struct binaries *binaries, const struct mapping_event *event);
struct binary *binary_ref(struct binary *binary);
void binary_unref(struct binary *binary);

/* Call it before using binary->file. Most files are never needed, so some wait to be opened. */
void binary_need_file(struct binary *binary);

/* For work that grows with the size of the file. */
struct lane *binary_lane(const struct binary *binary);

/* Does nothing if it has been asked for already. */
void binary_load_table(struct binary *binary);

/* True if the file is no longer what was mapped. Any thread with a reference may ask. */
bool binary_was_overwritten(const struct binary *binary);
#define OVERWRITTEN "it was written over before it could be read"

/* Stores the module's row, if it has one. The first problem is kept. problem may be NULL. */
void binary_describe(struct binary *binary, const char *problem);
