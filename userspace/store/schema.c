#include "store/schema.h"

#include <glib.h>

/* clang-format off */
#define INTEGER(row, field) { #field, COLUMN_INTEGER, offsetof(struct row, field), 1, NO_TABLE }
#define ID(row, field, table) { #field, COLUMN_ID, offsetof(struct row, field), 1, table }
#define KEY(row, field, table) { #field, COLUMN_INTEGER, offsetof(struct row, field), 1, table }
#define TEXT(row, field) { #field, COLUMN_TEXT, offsetof(struct row, field), 1, NO_TABLE }
#define LATER_INTEGER(row, field, since) { #field, COLUMN_INTEGER, offsetof(struct row, field), since, NO_TABLE }
#define LATER_TEXT(row, field, since) { #field, COLUMN_TEXT, offsetof(struct row, field), since, NO_TABLE }
#define BLOB(row, field) { #field, COLUMN_BLOB, offsetof(struct row, field), 1, NO_TABLE }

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
		LATER_INTEGER(run_row, is_attached, 2),
		LATER_INTEGER(run_row, resolution_ns, 2),
		LATER_TEXT(run_row, nodes, 2),
	}, 1 },
	[TABLE_PROCESSES] = { "processes", 1, {
		INTEGER(process_row, id),
		ID(process_row, parent, TABLE_PROCESSES),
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
		LATER_INTEGER(process_row, private_until_ns, 2),
	}, 1 },
	[TABLE_THREADS] = { "threads", 1, {
		INTEGER(thread_row, id),
		ID(thread_row, process, TABLE_PROCESSES),
		INTEGER(thread_row, tid),
		TEXT(thread_row, name),
	}, 1 },
	[TABLE_MODULES] = { "modules", 1, {
		INTEGER(module_row, id),
		TEXT(module_row, kind),
		TEXT(module_row, path),
		TEXT(module_row, build_id),
		TEXT(module_row, problem),
	}, 1 },
	[TABLE_FUNCTIONS] = { "functions", 1, {
		INTEGER(function_row, id),
		ID(function_row, module, TABLE_MODULES),
		TEXT(function_row, name),
		INTEGER(function_row, is_mpi),
	}, 1 },
	[TABLE_LOCATIONS] = { "locations", 1, {
		INTEGER(location_row, id),
		ID(location_row, module, TABLE_MODULES),
		INTEGER(location_row, file_offset),
		ID(location_row, function, TABLE_FUNCTIONS),
	}, 1 },
	[TABLE_SOURCE_FILES] = { "source_files", 1, {
		INTEGER(source_file_row, id),
		TEXT(source_file_row, path),
	}, 1 },
	[TABLE_SOURCE_LINES] = { "source_lines", 2, {
		KEY(source_line_row, location, TABLE_LOCATIONS),
		INTEGER(source_line_row, depth),
		ID(source_line_row, function, TABLE_FUNCTIONS),
		ID(source_line_row, file, TABLE_SOURCE_FILES),
		INTEGER(source_line_row, line),
	}, 1 },
	[TABLE_GPU_OPERATIONS] = { "gpu_operations", 1, {
		KEY(gpu_operation_row, location, TABLE_LOCATIONS),
		TEXT(gpu_operation_row, device),
		TEXT(gpu_operation_row, direction),
		TEXT(gpu_operation_row, global_items),
		TEXT(gpu_operation_row, group_items),
		TEXT(gpu_operation_row, timing),
		LATER_TEXT(gpu_operation_row, address, 2),
		LATER_INTEGER(gpu_operation_row, queue, 2),
		LATER_TEXT(gpu_operation_row, range_items, 2),
		LATER_INTEGER(gpu_operation_row, wave_size, 2),
		LATER_INTEGER(gpu_operation_row, vector_registers, 2),
		LATER_INTEGER(gpu_operation_row, accumulation_registers, 2),
		LATER_INTEGER(gpu_operation_row, scalar_registers, 2),
		LATER_INTEGER(gpu_operation_row, lds_bytes, 2),
		LATER_INTEGER(gpu_operation_row, scratch_bytes, 2),
		LATER_INTEGER(gpu_operation_row, occupancy_pct, 2),
	}, 1 },
	[TABLE_STACKS] = { "stacks", 1, {
		INTEGER(stack_row, id),
		ID(stack_row, parent, TABLE_STACKS),
		ID(stack_row, location, TABLE_LOCATIONS),
		TEXT(stack_row, cut),
	}, 1 },
	[TABLE_LOSSES] = { "losses", 2, {
		KEY(loss_row, process, TABLE_PROCESSES),
		TEXT(loss_row, cause),
		INTEGER(loss_row, count),
	}, 1 },
	[TABLE_NOTES] = { "notes", 3, {
		TEXT(note_row, text),
		LATER_INTEGER(note_row, uid, 2),
		LATER_TEXT(note_row, job, 2),
	}, 1 },
	[TABLE_ANCHORS] = { "anchors", 1, {
		INTEGER(anchor_row, monotonic_ns),
		INTEGER(anchor_row, raw_ns),
		INTEGER(anchor_row, boot_ns),
		INTEGER(anchor_row, real_ns),
		INTEGER(anchor_row, ntp_error_ns),
	}, 1 },
	[TABLE_GAPS] = { "gaps", 1, {
		INTEGER(gap_row, start_ns),
		INTEGER(gap_row, end_ns),
		TEXT(gap_row, reason),
	}, 1 },
	[TABLE_BLOCKS] = { "blocks", 1, {
		INTEGER(block_row, id),
		ID(block_row, process, TABLE_PROCESSES),
		INTEGER(block_row, first_ns),
		INTEGER(block_row, last_ns),
		INTEGER(block_row, resolution_ns),
		INTEGER(block_row, record_count),
		BLOB(block_row, data),
		LATER_INTEGER(block_row, is_memory, 2),
	}, 1 },
	[TABLE_TOTALS] = { "totals", 3, {
		INTEGER(total_row, thread),
		INTEGER(total_row, stack),
		INTEGER(total_row, metric),
		INTEGER(total_row, count),
		INTEGER(total_row, weight),
		INTEGER(total_row, min_weight),
		INTEGER(total_row, max_weight),
	}, 1 },
	[TABLE_NODE] = { "node", 1, {
		TEXT(node_row, cpu),
		INTEGER(node_row, cores),
		INTEGER(node_row, cpus),
		INTEGER(node_row, memory_bytes),
	}, 2 },
	[TABLE_USERS] = { "users", 1, {
		INTEGER(user_row, uid),
		TEXT(user_row, name),
	}, 2 },
	[TABLE_DEVICES] = { "devices", 1, {
		INTEGER(device_row, id),
		TEXT(device_row, address),
		TEXT(device_row, driver),
		TEXT(device_row, name),
		INTEGER(device_row, memory_bytes),
	}, 2 },
	[TABLE_DEVICE_READINGS] = { "device_readings", 2, {
		INTEGER(device_reading_row, device),
		INTEGER(device_reading_row, time_ns),
		INTEGER(device_reading_row, load_pct),
		INTEGER(device_reading_row, memory_bytes),
		INTEGER(device_reading_row, clock_mhz),
		INTEGER(device_reading_row, power_mw),
	}, 2 },
	[TABLE_DEVICE_USES] = { "device_uses", 2, {
		INTEGER(device_use_row, device),
		KEY(device_use_row, process, TABLE_PROCESSES),
		INTEGER(device_use_row, busy_ns),
		INTEGER(device_use_row, peak_memory_bytes),
		INTEGER(device_use_row, has_unseen_kernels),
	}, 2 },
	[TABLE_PROCESS_MEMORY] = { "process_memory", 1, {
		KEY(process_memory_row, process, TABLE_PROCESSES),
		INTEGER(process_memory_row, peak_rss_bytes),
		INTEGER(process_memory_row, is_peak_earlier),
		INTEGER(process_memory_row, is_heap_cut),
		INTEGER(process_memory_row, was_oom_killed),
		INTEGER(process_memory_row, limit_bytes),
	}, 2 },
	[TABLE_RESIDENT_SIZES] = { "resident_sizes", 2, {
		KEY(resident_size_row, process, TABLE_PROCESSES),
		INTEGER(resident_size_row, time_ns),
		INTEGER(resident_size_row, bytes),
		INTEGER(resident_size_row, inherited_bytes),
	}, 2 },
	[TABLE_DEVICE_BUSY] = { "device_busy", 3, {
		INTEGER(device_busy_row, device),
		KEY(device_busy_row, process, TABLE_PROCESSES),
		INTEGER(device_busy_row, time_ns),
		INTEGER(device_busy_row, busy_ns),
	}, 2 },
	[TABLE_ALLOTMENTS] = { "allotments", 1, {
		KEY(allotment_row, process, TABLE_PROCESSES),
		TEXT(allotment_row, cpus),
		INTEGER(allotment_row, memory_bytes),
		INTEGER(allotment_row, gpus),
	}, 2 },
	[TABLE_GPU_ACTIVITY] = { "gpu_activity", 1, {
		INTEGER(gpu_activity_row, id),
		ID(gpu_activity_row, process, TABLE_PROCESSES),
		TEXT(gpu_activity_row, device),
		TEXT(gpu_activity_row, address),
		TEXT(gpu_activity_row, timing),
		INTEGER(gpu_activity_row, first_ns),
		INTEGER(gpu_activity_row, last_ns),
		INTEGER(gpu_activity_row, busy_ns),
		INTEGER(gpu_activity_row, kernel_ns),
		INTEGER(gpu_activity_row, idle_ns),
		INTEGER(gpu_activity_row, untimed_calls),
	}, 2 },
	[TABLE_GPU_IDLE] = { "gpu_idle", 3, {
		INTEGER(gpu_idle_row, activity),
		INTEGER(gpu_idle_row, stack),
		INTEGER(gpu_idle_row, metric),
		INTEGER(gpu_idle_row, count),
		INTEGER(gpu_idle_row, weight),
		INTEGER(gpu_idle_row, max_weight),
	}, 2 },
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

size_t schema_total_columns(void)
{
	size_t count = 0;

	for (enum table_id table = 0; table < TABLE_COUNT; table++)
		count += schema_column_count(&store_tables[table]);
	return count;
}

size_t schema_row_size(const struct schema_table *table)
{
	G_STATIC_ASSERT(sizeof(const char *) == sizeof(int64_t));
	return schema_column_count(table) * sizeof(int64_t);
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

char *schema_select_sql(const struct schema_table *table, int64_t version)
{
	GString *sql = g_string_new("SELECT ");

	for (size_t i = 0; i < schema_column_count(table); i++) {
		const struct schema_column *column = &table->columns[i];

		g_string_append_printf(sql, "%s%s", i ? ", " : "",
				       MAX(table->since, column->since) > version ? "NULL"
										  : column->name);
	}
	if (table->since > version)
		g_string_append(sql, " WHERE 0");
	else
		g_string_append_printf(sql, " FROM %s", table->name);
	for (size_t i = 1; i <= table->key_count; i++)
		g_string_append_printf(sql, "%s %zu", i == 1 ? " ORDER BY" : ",", i);
	return g_string_free(sql, false);
}
