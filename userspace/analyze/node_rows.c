#include "analyze/node_rows.h"

#include "base/progress.h"
#include "store/database.h"
#include "store/reader.h"

static const struct source {
	enum table_id table;
	size_t array;
} sources[] = {
	{ TABLE_RUN, offsetof(struct node_rows, run) },
	{ TABLE_PROCESSES, offsetof(struct node_rows, processes) },
	{ TABLE_THREADS, offsetof(struct node_rows, threads) },
	{ TABLE_MODULES, offsetof(struct node_rows, modules) },
	{ TABLE_FUNCTIONS, offsetof(struct node_rows, functions) },
	{ TABLE_LOCATIONS, offsetof(struct node_rows, locations) },
	{ TABLE_SOURCE_FILES, offsetof(struct node_rows, source_files) },
	{ TABLE_SOURCE_LINES, offsetof(struct node_rows, source_lines) },
	{ TABLE_GPU_OPERATIONS, offsetof(struct node_rows, gpu_operations) },
	{ TABLE_STACKS, offsetof(struct node_rows, stacks) },
	{ TABLE_LOSSES, offsetof(struct node_rows, losses) },
	{ TABLE_NOTES, offsetof(struct node_rows, notes) },
	{ TABLE_TOTALS, offsetof(struct node_rows, totals) },
	{ TABLE_GAPS, offsetof(struct node_rows, gaps) },
	{ TABLE_ANCHORS, offsetof(struct node_rows, anchors) },
	{ TABLE_NODE, offsetof(struct node_rows, node) },
	{ TABLE_USERS, offsetof(struct node_rows, users) },
	{ TABLE_DEVICES, offsetof(struct node_rows, devices) },
	{ TABLE_DEVICE_READINGS, offsetof(struct node_rows, device_readings) },
	{ TABLE_DEVICE_USES, offsetof(struct node_rows, device_uses) },
	{ TABLE_PROCESS_MEMORY, offsetof(struct node_rows, process_memory) },
	{ TABLE_RESIDENT_SIZES, offsetof(struct node_rows, resident_sizes) },
	{ TABLE_ALLOTMENTS, offsetof(struct node_rows, allotments) },
};

static GArray **array_of(struct node_rows *rows, const struct source *source)
{
	return (GArray **)((char *)rows + source->array);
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

int node_rows_read(struct node_rows *rows, sqlite3 *db, const char *path, struct profile *profile,
		   struct error *err)
{
	for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
		if (!(*array_of(rows, &sources[i]) =
			      store_read_table(db, sources[i].table, profile->texts)))
			return store_fail_in_table(err, path, sources[i].table);
	rows->memory_records = g_array_new(false, false, sizeof(struct record));
	return read_memory_records(db, rows->memory_records)
		       ? 0
		       : store_fail_in_table(err, path, TABLE_BLOCKS);
}

void node_rows_release(struct node_rows *rows)
{
	for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
		g_clear_pointer(array_of(rows, &sources[i]), g_array_unref);
	g_clear_pointer(&rows->memory_records, g_array_unref);
}
