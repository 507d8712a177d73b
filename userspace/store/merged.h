/*
 * merged.h - many stores in one file. docs/store.md has the format.
 *
 * It is a set of stores, byte for byte, so merging is a union: no grouping or order can matter.
 * Beside a sealed store lie its overview and its digest: its store_contents, quick to read.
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
	PIECE_OF_OVERVIEW,
	PIECE_KIND_COUNT,
};

/* By its name or, failing that, by its content. */
bool merged_is_at(const char *path);

/* Adds a struct store_file for each store in it, or for none. */
int merged_list(const char *path, GPtrArray *files, struct error *err);

/* Of the table of stores. Returns SQLite's result code. */
int merged_sum_list(sqlite3 *db, int64_t *checksum);

/* It covers the piece's place too, so that no damaged index passes off another piece as this. */
uint32_t merged_sum_piece(const struct store_file *file, enum piece_kind kind, int64_t position,
			  const void *frame, size_t size);

/* The rest are for a store in a merged file. This reads its pieces of one kind, in order. */
struct pieces {
	const struct store_file *file;
	enum piece_kind kind;
	int64_t count; /* read so far */
	bool is_damaged;
	sqlite3 *db;
	sqlite3_stmt *query;
};

struct pieces pieces_of(const struct store_file *file, enum piece_kind kind);
/* A zstd frame that lasts until the next call. NULL at the end, and at damage. */
const void *pieces_next(struct pieces *pieces, size_t *size);
void pieces_release(struct pieces *pieces);

/* False if there is no sound one, and then handler may have seen a part of it. */
bool merged_read_digest(const struct store_file *file, enum piece_kind kind, row_handler *handler,
			void *context);

/* Opens a private copy of the store under TMPDIR. */
int merged_open_store(const struct store_file *file, sqlite3 **db, struct error *err);

int merged_fail_damaged(struct error *err, const char *path);

struct merge_result {
	char *path; /* for g_free() */
	int64_t stores, hosts, bytes_before, bytes_after;
	bool was_there; /* from an earlier merge of the same stores */
};

/*
 * Writes the stores into a new file in directory/data, which is named after what it holds. A store
 * that is damaged is kept too, and warnings gets a text for g_free() about it. Whoever may not read
 * one of the files may not read the result.
 */
int merged_write(const char *directory, const GPtrArray *files, GPtrArray *warnings,
		 struct merge_result *result, struct error *err);
