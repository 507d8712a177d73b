/* database.h - put rows into a new SQLite store. Functions return SQLite's result codes. */
#pragma once

#include <glib.h>
#include <sqlite3.h>

#include "store/schema.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3, sqlite3_close)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

struct database {
	sqlite3 *db;
	sqlite3_stmt *inserts[TABLE_COUNT];
	size_t column_counts[TABLE_COUNT];
};

/* Creates the tables and views in the empty db, and leaves a transaction open. */
int database_begin(struct database *database, sqlite3 *db, uint64_t log_size);
int database_insert(struct database *database, enum table_id table, const void *row);
int database_commit(struct database *database);

/* Needed after database_begin(), whatever it returned. db stays open. */
void database_release(struct database *database);

/* Fills table totals from table blocks. SQLITE_CORRUPT if a block cannot be decoded. */
int database_add_totals(sqlite3 *db);
/* Likewise the tables gpu_activity and gpu_idle, once totals is filled. */
int database_add_gpu_activity(struct database *database);

/* The first value of the first row, or STORE_NONE. */
int database_query_integer(sqlite3 *db, const char *sql, int64_t *value);

/* The negative errno behind SQLITE_IOERR or SQLITE_CANTOPEN. */
int database_disk_error(sqlite3 *db);
/* Or behind any result of a write. */
int database_write_error(sqlite3 *db, int result);

/* Nothing in the file gets to run: no view, trigger, virtual table or check. */
int database_distrust(sqlite3 *db);

/* No lock is taken, and no journal is looked for or made. */
int database_open_immutable(const char *path, sqlite3 **db);

/* Both of these, for a regular file with that application id. Its pages are not checked. */
int database_open_untrusted(const char *path, int64_t application, sqlite3 **db);

/* Opens an empty file of the caller's to be written. Returns a negative errno. */
int database_open_new(const char *path, sqlite3 **db);
