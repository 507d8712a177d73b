#include "store/table_reader.h"

#include <errno.h>

#include "base/progress.h"
#include "base/text.h"
#include "store/database.h"
#include "store/reader.h"

#define ROWS_PER_PROGRESS_REPORT 16384

GHashTable *texts_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static const char *keep_text(GHashTable *texts, const char *raw)
{
	/* A printable text is its own printable form, so most need no conversion to be found. */
	const char *kept = g_hash_table_lookup(texts, raw);

	if (kept)
		return kept;

	g_autofree char *printable = text_printable(raw);

	kept = g_hash_table_lookup(texts, printable);
	if (kept)
		return kept;
	g_hash_table_add(texts, printable);
	return g_steal_pointer(&printable);
}

const char *texts_keep(GHashTable *texts, const char *raw)
{
	static GMutex lock;

	if (!raw)
		return NULL;
	g_mutex_lock(&lock);

	const char *kept = keep_text(texts, raw);

	g_mutex_unlock(&lock);
	return kept;
}

static void read_row(sqlite3_stmt *query, enum table_id table, void *row, GHashTable *texts)
{
	int index = 0;

	for_each_column (column, table) {
		if (column->type == COLUMN_TEXT)
			*schema_text(column, row) =
				texts_keep(texts, (const char *)sqlite3_column_text(query, index));
		else if (sqlite3_column_type(query, index) == SQLITE_INTEGER)
			*schema_integer(column, row) = sqlite3_column_int64(query, index);
		else
			*schema_integer(column, row) = STORE_NONE;
		index++;
	}
}

GArray *store_read_table(sqlite3 *db, enum table_id table, GHashTable *texts)
{
	size_t row_size = schema_row_size(&store_tables[table]);
	g_autofree char *sql = schema_select_sql(&store_tables[table], store_version(db));
	g_autoptr(GArray) rows = g_array_new(false, false, row_size);
	g_autoptr(sqlite3_stmt) query = NULL;
	int code;

	if (sqlite3_prepare_v2(db, sql, -1, &query, NULL))
		return NULL;
	while ((code = sqlite3_step(query)) == SQLITE_ROW) {
		g_array_set_size(rows, rows->len + 1);
		read_row(query, table, rows->data + (rows->len - 1) * row_size, texts);
		if (rows->len % ROWS_PER_PROGRESS_REPORT == 0)
			progress_report("reading the profile", 0, 0);
	}
	return code == SQLITE_DONE && (table != TABLE_RUN || rows->len) ? g_steal_pointer(&rows)
									: NULL;
}

int store_fail_in_table(struct error *err, const char *path, enum table_id table)
{
	return fail(err, -EBADMSG,
		    "%s is damaged (its table %s cannot be read); copy it again from where it was "
		    "recorded, or record again",
		    path, store_tables[table].name);
}

static int64_t key_at(const GArray *rows, size_t row_size, size_t index)
{
	return *(const int64_t *)(rows->data + index * row_size);
}

gssize row_index(GArray *rows, int64_t key)
{
	size_t size = g_array_get_element_size(rows), low = 0, high = rows->len;

	if (key <= 0)
		return NO_ROW;
	/* Ids count from 1, so the search is seldom needed. */
	if (key <= rows->len && key_at(rows, size, key - 1) == key &&
	    (key == 1 || key_at(rows, size, key - 2) != key))
		return key - 1;
	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (key_at(rows, size, middle) < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low < rows->len && key_at(rows, size, low) == key ? (gssize)low : NO_ROW;
}

const void *row_find(GArray *rows, int64_t key)
{
	gssize index = row_index(rows, key);

	return index == NO_ROW ? NULL : rows->data + index * g_array_get_element_size(rows);
}
