#include "analyze/node_rows.h"

#include <errno.h>

#include "base/progress.h"
#include "store/database.h"
#include "store/reader.h"

#define ROWS_PER_PROGRESS_REPORT 16384

static const struct source {
	enum table_id table;
	size_t row_size, array;
} sources[] = {
	{ TABLE_RUN, sizeof(struct run_row), offsetof(struct node_rows, run) },
	{ TABLE_PROCESSES, sizeof(struct process_row), offsetof(struct node_rows, processes) },
	{ TABLE_THREADS, sizeof(struct thread_row), offsetof(struct node_rows, threads) },
	{ TABLE_MODULES, sizeof(struct module_row), offsetof(struct node_rows, modules) },
	{ TABLE_FUNCTIONS, sizeof(struct function_row), offsetof(struct node_rows, functions) },
	{ TABLE_LOCATIONS, sizeof(struct location_row), offsetof(struct node_rows, locations) },
	{ TABLE_SOURCE_FILES, sizeof(struct source_file_row),
	  offsetof(struct node_rows, source_files) },
	{ TABLE_SOURCE_LINES, sizeof(struct source_line_row),
	  offsetof(struct node_rows, source_lines) },
	{ TABLE_GPU_OPERATIONS, sizeof(struct gpu_operation_row),
	  offsetof(struct node_rows, gpu_operations) },
	{ TABLE_STACKS, sizeof(struct stack_row), offsetof(struct node_rows, stacks) },
	{ TABLE_LOSSES, sizeof(struct loss_row), offsetof(struct node_rows, losses) },
	{ TABLE_NOTES, sizeof(struct note_row), offsetof(struct node_rows, notes) },
	{ TABLE_TOTALS, sizeof(struct total_row), offsetof(struct node_rows, totals) },
	{ TABLE_GAPS, sizeof(struct gap_row), offsetof(struct node_rows, gaps) },
	{ TABLE_ANCHORS, sizeof(struct anchor_row), offsetof(struct node_rows, anchors) },
	{ TABLE_NODE, sizeof(struct node_row), offsetof(struct node_rows, node) },
	{ TABLE_USERS, sizeof(struct user_row), offsetof(struct node_rows, users) },
	{ TABLE_DEVICES, sizeof(struct device_row), offsetof(struct node_rows, devices) },
	{ TABLE_DEVICE_READINGS, sizeof(struct device_reading_row),
	  offsetof(struct node_rows, device_readings) },
	{ TABLE_DEVICE_USES, sizeof(struct device_use_row),
	  offsetof(struct node_rows, device_uses) },
	{ TABLE_PROCESS_MEMORY, sizeof(struct process_memory_row),
	  offsetof(struct node_rows, process_memory) },
	{ TABLE_RESIDENT_SIZES, sizeof(struct resident_size_row),
	  offsetof(struct node_rows, resident_sizes) },
};

static GArray **array_of(struct node_rows *rows, const struct source *source)
{
	return (GArray **)((char *)rows + source->array);
}

static void read_cell(sqlite3_stmt *query, int index, const struct schema_column *column, char *row,
		      struct profile *profile)
{
	void *member = row + column->offset;

	if (column->type == COLUMN_TEXT)
		*(const char **)member =
			profile_text(profile, (const char *)sqlite3_column_text(query, index));
	else if (sqlite3_column_type(query, index) == SQLITE_INTEGER)
		*(int64_t *)member = sqlite3_column_int64(query, index);
	else
		*(int64_t *)member = STORE_NONE;
}

/* Returns SQLite's code. */
static int read_table(sqlite3 *db, const struct source *source, GArray *rows,
		      struct profile *profile)
{
	const struct schema_table *table = &store_tables[source->table];
	size_t column_count = schema_column_count(table);
	g_autofree char *sql = schema_select_sql(table, store_version(db));
	g_autoptr(sqlite3_stmt) query = NULL;
	int code = sqlite3_prepare_v2(db, sql, -1, &query, NULL);

	if (code != SQLITE_OK)
		return code;
	while ((code = sqlite3_step(query)) == SQLITE_ROW) {
		size_t start = rows->len * source->row_size;

		g_array_set_size(rows, rows->len + 1);
		for (size_t i = 0; i < column_count; i++)
			read_cell(query, i, &table->columns[i], rows->data + start, profile);
		if (rows->len % ROWS_PER_PROGRESS_REPORT == 0)
			progress_report("reading the profile", 0, 0);
	}
	return code;
}

static bool read_memory_records(sqlite3 *db, GArray *records)
{
	g_autoptr(sqlite3_stmt) query = NULL;
	int code;

	if (store_version(db) < 2)
		return true;
	if (sqlite3_prepare_v2(db, "SELECT data FROM blocks WHERE is_memory", -1, &query, NULL))
		return false;
	while ((code = sqlite3_step(query)) == SQLITE_ROW) {
		const void *data = sqlite3_column_blob(query, 0);

		progress_report("reading the profile", 0, 0);
		if (store_decode_block(data, sqlite3_column_bytes(query, 0), records, NULL))
			return false;
	}
	return code == SQLITE_DONE;
}

static int fail_damaged(struct error *err, const char *path, enum table_id table)
{
	return fail(err, -EBADMSG,
		    "%s is damaged (its table %s cannot be read); copy it again from where it was "
		    "recorded, or record again",
		    path, store_tables[table].name);
}

int node_rows_read(struct node_rows *rows, const char *path, struct profile *profile,
		   struct error *err)
{
	g_autoptr(sqlite3) db = NULL;
	int result = store_open(path, &db, err);

	for (size_t i = 0; i < G_N_ELEMENTS(sources) && !result; i++) {
		GArray *array = g_array_new(false, false, sources[i].row_size);
		int code = read_table(db, &sources[i], array, profile);

		*array_of(rows, &sources[i]) = array;
		if (code != SQLITE_DONE || (sources[i].table == TABLE_RUN && !array->len))
			result = fail_damaged(err, path, sources[i].table);
	}
	rows->memory_records = g_array_new(false, false, sizeof(struct record));
	if (!result && !read_memory_records(db, rows->memory_records))
		result = fail_damaged(err, path, TABLE_BLOCKS);
	return result;
}

void node_rows_release(struct node_rows *rows)
{
	for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
		g_clear_pointer(array_of(rows, &sources[i]), g_array_unref);
	g_clear_pointer(&rows->memory_records, g_array_unref);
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
