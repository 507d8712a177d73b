/* table_reader.h - read a store's table into an array of its row structs. */
#pragma once

#include <glib.h>
#include <sqlite3.h>

#include "base/error.h"
#include "store/schema.h"

/* A set of printable texts (base/text.h), in which equal texts are equal pointers. */
GHashTable *texts_new(void);
/* NULL stays NULL. Threads may share texts. */
const char *texts_keep(GHashTable *texts, const char *raw);

/* Sorted by key. A NULL number is STORE_NONE, ids too. NULL if the table cannot be read. */
GArray *store_read_table(sqlite3 *db, enum table_id table, GHashTable *texts);

int store_fail_in_table(struct error *err, const char *path, enum table_id table);

#define NO_ROW (-1)

/* The index of the first row whose first member is key, or NO_ROW. */
gssize row_index(GArray *rows, int64_t key);

/* That row, or NULL. */
const void *row_find(GArray *rows, int64_t key);

#define for_each_row(type, row, rows)                                                       \
	for (type *row = (void *)(rows)->data, *row##_end = row ? row + (rows)->len : NULL; \
	     row != row##_end; row++)
