/*
 * merged.h - many stores in one file. docs/many-nodes.md has the format.
 *
 * It is a set of stores, byte for byte, so merging is a union: no grouping or order can matter.
 * Beside a sealed store lies its digest, which is its store_contents in a form that is quick to
 * read.
 */
#pragma once

#include "store/reader.h"
#include "store/row_batch.h"

#define MERGED_SUFFIX ".merged"
#define MERGED_APPLICATION_ID 0x526b464d /* "RkFM" */
#define MERGED_PIECE_SIZE (4 << 20)

/* These numbers are stored. */
enum piece_kind {
	PIECE_OF_STORE,
	PIECE_OF_DIGEST,
};

/* By its name or, failing that, by its content. */
bool merged_is_at(const char *path);

/* Adds a struct store_file for each store in it. */
int merged_list(const char *path, GPtrArray *files, struct error *err);

/* The rest are for such a file. This one selects position and data; closing *db ends it all. */
int merged_select_pieces(const struct store_file *file, enum piece_kind kind, sqlite3 **db,
			 sqlite3_stmt **pieces);

/* False if it has no digest, or a damaged one, of which handler may have seen a part. */
bool merged_read_digest(const struct store_file *file, row_handler *handler, void *context);

/* Opens a private copy of the store under TMPDIR. */
int merged_open_store(const struct store_file *file, sqlite3 **db, struct error *err);

int merged_fail_damaged(struct error *err, const char *path);

struct merge_result {
	char *path; /* for g_free() */
	int64_t stores, hosts, bytes_before, bytes_after;
};

/*
 * Writes the stores into a new file in directory/data, which is named after what it holds. A store
 * that is damaged is kept too, and warnings gets a text for g_free() about it.
 */
int merged_write(const char *directory, const GPtrArray *files, GPtrArray *warnings,
		 struct merge_result *result, struct error *err);
