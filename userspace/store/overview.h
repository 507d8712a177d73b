/*
 * overview.h - a store's contents, cut down to what the summary and the graphs show.
 *
 * Each node of a large world makes its own when it seals, so that no reader has to do the work of
 * all. It is one zstd frame of a row_batch.
 */
#pragma once

#include "store/contents.h"

/* Stores with ranks of a larger world are sealed with an overview. */
#define LARGE_WORLD_ABOVE 4096
#define OVERVIEW_MAX_SIZE (48 << 20)

/*
 * Sums a thread's CPU totals over stacks that differ only in their instructions, and drops those of
 * memory and the rows that nothing refers to any more. The totals keep their order, but not sorted.
 */
void overview_reduce(struct store_contents *contents);

/* For g_byte_array_unref(). NULL if it is too large. */
GByteArray *overview_encode(const struct store_contents *contents);

/* These two return SQLite's result codes. The second adds one if the store's world is large. */
int overview_put(sqlite3 *db, const struct store_contents *reduced);
int overview_add(sqlite3 *db);
