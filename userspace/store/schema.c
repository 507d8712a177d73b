#include "store/schema.h"

#include <glib.h>

/* clang-format off */
#define INTEGER(row, field) { #field, COLUMN_INTEGER, offsetof(struct row, field) }
#define ID(row, field) { #field, COLUMN_ID, offsetof(struct row, field) }
#define TEXT(row, field) { #field, COLUMN_TEXT, offsetof(struct row, field) }
#define BLOB(row, field) { #field, COLUMN_BLOB, offsetof(struct row, field) }

const struct schema_table store_tables[TABLE_COUNT] = {
	[TABLE_RUN] = { "run", 1, {
		TEXT(run_row, id),
		TEXT(run_row, host),
		TEXT(run_row, command),
		TEXT(run_row, version),
		TEXT(run_row, sampler),
		INTEGER(run_row, frequency_hz),
		INTEGER(run_row, start_ns),
		INTEGER(run_row, end_ns),
		TEXT(run_row, state),
		TEXT(run_row, reason),
	} },
	[TABLE_PROCESSES] = { "processes", 1, {
		INTEGER(process_row, id),
		ID(process_row, parent),
		INTEGER(process_row, pid),
		INTEGER(process_row, uid),
		TEXT(process_row, name),
		TEXT(process_row, command),
		TEXT(process_row, job),
		TEXT(process_row, world),
		TEXT(process_row, launcher),
		INTEGER(process_row, rank),
		INTEGER(process_row, local_rank),
		INTEGER(process_row, world_size),
		INTEGER(process_row, is_launcher),
		INTEGER(process_row, start_ns),
		INTEGER(process_row, end_ns),
		INTEGER(process_row, exit_code),
		INTEGER(process_row, exit_signal),
	} },
	[TABLE_THREADS] = { "threads", 1, {
		INTEGER(thread_row, id),
		ID(thread_row, process),
		INTEGER(thread_row, tid),
		TEXT(thread_row, name),
	} },
	[TABLE_MODULES] = { "modules", 1, {
		INTEGER(module_row, id),
		TEXT(module_row, kind),
		TEXT(module_row, path),
		TEXT(module_row, build_id),
		TEXT(module_row, problem),
	} },
	[TABLE_FUNCTIONS] = { "functions", 1, {
		INTEGER(function_row, id),
		ID(function_row, module),
		TEXT(function_row, name),
		INTEGER(function_row, is_mpi),
	} },
	[TABLE_LOCATIONS] = { "locations", 1, {
		INTEGER(location_row, id),
		ID(location_row, module),
		INTEGER(location_row, file_offset),
		ID(location_row, function),
	} },
	[TABLE_SOURCE_FILES] = { "source_files", 1, {
		INTEGER(source_file_row, id),
		TEXT(source_file_row, path),
	} },
	[TABLE_SOURCE_LINES] = { "source_lines", 2, {
		INTEGER(source_line_row, location),
		INTEGER(source_line_row, depth),
		ID(source_line_row, function),
		ID(source_line_row, file),
		INTEGER(source_line_row, line),
	} },
	[TABLE_GPU_OPERATIONS] = { "gpu_operations", 1, {
		INTEGER(gpu_operation_row, location),
		TEXT(gpu_operation_row, device),
		TEXT(gpu_operation_row, direction),
		TEXT(gpu_operation_row, global_items),
		TEXT(gpu_operation_row, group_items),
		TEXT(gpu_operation_row, timing),
	} },
	[TABLE_STACKS] = { "stacks", 1, {
		INTEGER(stack_row, id),
		ID(stack_row, parent),
		ID(stack_row, location),
		TEXT(stack_row, cut),
	} },
	[TABLE_LOSSES] = { "losses", 2, {
		INTEGER(loss_row, process),
		TEXT(loss_row, cause),
		INTEGER(loss_row, count),
	} },
	[TABLE_NOTES] = { "notes", 1, {
		TEXT(note_row, text),
	} },
	[TABLE_ANCHORS] = { "anchors", 1, {
		INTEGER(anchor_row, monotonic_ns),
		INTEGER(anchor_row, raw_ns),
		INTEGER(anchor_row, boot_ns),
		INTEGER(anchor_row, real_ns),
		INTEGER(anchor_row, ntp_error_ns),
	} },
	[TABLE_GAPS] = { "gaps", 1, {
		INTEGER(gap_row, start_ns),
		INTEGER(gap_row, end_ns),
		TEXT(gap_row, reason),
	} },
	[TABLE_BLOCKS] = { "blocks", 1, {
		INTEGER(block_row, id),
		ID(block_row, process),
		INTEGER(block_row, first_ns),
		INTEGER(block_row, last_ns),
		INTEGER(block_row, resolution_ns),
		INTEGER(block_row, record_count),
		BLOB(block_row, data),
	} },
	[TABLE_TOTALS] = { "totals", 3, {
		INTEGER(total_row, thread),
		INTEGER(total_row, stack),
		INTEGER(total_row, metric),
		INTEGER(total_row, count),
		INTEGER(total_row, weight),
		INTEGER(total_row, min_weight),
		INTEGER(total_row, max_weight),
	} },
};
/* clang-format on */

static const char *const sql_types[] = {
	[COLUMN_INTEGER] = "INTEGER",
	[COLUMN_ID] = "INTEGER",
	[COLUMN_TEXT] = "TEXT",
	[COLUMN_BLOB] = "BLOB",
};

size_t schema_column_count(const struct schema_table *table)
{
	size_t count = 0;

	while (count < SCHEMA_MAX_COLUMNS && table->columns[count].name)
		count++;
	return count;
}

static void append_names(GString *sql, const struct schema_table *table, size_t count)
{
	for (size_t i = 0; i < count; i++)
		g_string_append_printf(sql, "%s%s", i ? ", " : "", table->columns[i].name);
}

char *schema_create_sql(const struct schema_table *table)
{
	bool key_is_rowid = table->key_count == 1 && table->columns[0].type == COLUMN_INTEGER;
	GString *sql = g_string_new(NULL);

	g_string_printf(sql, "CREATE TABLE %s (", table->name);
	for (size_t i = 0; i < schema_column_count(table); i++)
		g_string_append_printf(sql, "%s %s, ", table->columns[i].name,
				       sql_types[table->columns[i].type]);
	g_string_append(sql, "PRIMARY KEY (");
	append_names(sql, table, table->key_count);
	g_string_append(sql, key_is_rowid ? "))" : ")) WITHOUT ROWID");
	return g_string_free(sql, false);
}

char *schema_insert_sql(const struct schema_table *table)
{
	GString *sql = g_string_new(NULL);

	g_string_printf(sql, "INSERT OR REPLACE INTO %s VALUES (?", table->name);
	for (size_t i = 1; i < schema_column_count(table); i++)
		g_string_append(sql, ", ?");
	g_string_append_c(sql, ')');
	return g_string_free(sql, false);
}

char *schema_select_sql(const struct schema_table *table)
{
	GString *sql = g_string_new("SELECT ");

	append_names(sql, table, schema_column_count(table));
	g_string_append_printf(sql, " FROM %s", table->name);
	return g_string_free(sql, false);
}
