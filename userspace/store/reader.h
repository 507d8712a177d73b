/*
 * reader.h - open stores, sealed or not, without writing beside them.
 *
 * Besides the tables that rows.h names, with a column for each field, a store has:
 *   totals(thread, stack, metric, count, weight, min_weight, max_weight)   of single records
 *   blocks(id, process, first_ns, last_ns, resolution_ns, record_count, data)
 *   anchors(monotonic_ns, raw_ns, boot_ns, real_ns, ntp_error_ns)
 *   gaps(start_ns, end_ns, reason)   spans whose records are missing; end_ns NULL: until the end
 */
#pragma once

#include <glib.h>
#include <sqlite3.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"
#include "store/rows.h"

#define STORE_FORMAT_VERSION 2

/* What a file's name says, which is all there is to know of a damaged one. */
struct store_file {
	char *path, *host, *run;
	GBytes *content; /* of one that is in memory, which path only describes; else NULL */
	bool is_a_users; /* who could have written anything, and speaks for this uid alone */
	uid_t uid;
	bool is_log;
	int64_t size;
	/* Of one that is in a merged file, which path only describes. */
	char *merged_path;
	int64_t entry, digest_pieces, digest_columns;
	uint32_t checksum;
};

/* All the daemon's stores are one run. */
#define HISTORY_RUN "history"
const char *store_run_of(const struct store_file *file);

/*
 * Adds the stores at path to files, an array of struct store_file that frees them with
 * store_file_free(). path is a recording's directory, its data directory, one store or a merged
 * file. A log is left out if its sealed form is there. Finding none is an error.
 */
int store_find(const char *path, GPtrArray *files, struct error *err);
struct store_file *store_file_copy(const struct store_file *file);
/* Likewise, but a directory's merged file that cannot be read only adds a text to warnings. */
int store_find_readable(const char *path, GPtrArray *files, GPtrArray *warnings, struct error *err);
void store_file_free(void *file);

/* Whether they have the same bytes, as far as sizes and checksums tell. */
bool store_files_match(const struct store_file *a, const struct store_file *b);

/* An unfinished log is sealed into a private copy. The caller calls sqlite3_close(). */
int store_open(const char *path, sqlite3 **db, struct error *err);

/* The file must outlast db. */
int store_open_file(const struct store_file *file, sqlite3 **db, struct error *err);

/* Of an open store. */
int64_t store_version(sqlite3 *db);

int store_check_version(int64_t version, const char *path, struct error *err);

/* Appends the struct records in one row of blocks. */
int store_decode_block(const void *data, size_t size, GArray *records, struct error *err);
