#include "store/overview.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/id_map.h"
#include "store/compression.h"
#include "store/database.h"
#include "store/row_batch.h"
#include "store/table_reader.h"

/* The id that key first came with. */
static uint32_t first_with(struct id_map *map, uint64_t key, uint32_t id)
{
	uint32_t first = id_map_find(map, key);

	if (!first)
		id_map_add(map, key, id);
	return first ?: id;
}

static uint64_t pair(uint32_t first, uint32_t second)
{
	return (uint64_t)first << 32 | second;
}

/* Rows are known by their index plus 1 here, and one that is missing by 0. */
static uint32_t number_of(GArray *rows, int64_t id)
{
	return row_index(rows, id) + 1;
}

/* For each location, the first that reads the same but for its line. */
static uint32_t *like_locations(GArray *const *tables)
{
	GArray *locations = tables[TABLE_LOCATIONS];
	uint32_t *like = g_new0(uint32_t, locations->len + 1);
	cleanup(id_map_release) struct id_map firsts = { 0 };

	for_each_row (const struct source_line_row, line, tables[TABLE_SOURCE_LINES])
		if (line->depth > 0)
			like[number_of(locations, line->location)] = true;
	like[0] = 0;
	for (uint32_t number = 1; number <= locations->len; number++) {
		const struct location_row *row =
			&g_array_index(locations, struct location_row, number - 1);
		const struct function_row *function =
			row_find(tables[TABLE_FUNCTIONS], row->function);
		bool has_inlined_code = like[number];
		uint64_t key = pair(number_of(tables[TABLE_MODULES], row->module),
				    number_of(tables[TABLE_FUNCTIONS], row->function));

		like[number] = has_inlined_code || !function || !function->name
				       ? number
				       : first_with(&firsts, key, number);
	}
	return like;
}

/* Likewise for each stack. One that is cut or has lost its caller is like no other. */
static uint32_t *like_stacks(GArray *const *tables)
{
	GArray *stacks = tables[TABLE_STACKS];
	g_autofree uint32_t *locations = like_locations(tables);
	uint32_t *like = g_new0(uint32_t, stacks->len + 1);
	cleanup(id_map_release) struct id_map firsts = { 0 };

	for (uint32_t number = 1; number <= stacks->len; number++) {
		const struct stack_row *row = &g_array_index(stacks, struct stack_row, number - 1);
		uint32_t parent = number_of(stacks, row->parent);
		bool is_plain = !row->cut && (parent ? parent < number : row->parent == STORE_NONE);
		uint64_t key = pair(like[parent],
				    locations[number_of(tables[TABLE_LOCATIONS], row->location)]);

		like[number] = is_plain ? first_with(&firsts, key, number) : number;
	}
	return like;
}

static bool add_up(struct total_row *sum, const struct total_row *part)
{
	if (part->count < 0 || part->weight < 0 || sum->count < 0 || sum->weight < 0 ||
	    part->count > INT64_MAX - sum->count || part->weight > INT64_MAX - sum->weight)
		return false;
	sum->count += part->count;
	sum->weight += part->weight;
	return true;
}

/* The rows of an activity stay together. */
static void sum_gpu_idle(GArray *const *tables, const uint32_t *like, bool *is_needed)
{
	GArray *stacks = tables[TABLE_STACKS];
	struct gpu_idle_row *rows = (void *)tables[TABLE_GPU_IDLE]->data;
	cleanup(id_map_release) struct id_map firsts = { 0 };
	guint count = 0;

	for (guint i = 0; i < tables[TABLE_GPU_IDLE]->len; i++) {
		struct gpu_idle_row row = rows[i];
		uint32_t stack = number_of(stacks, row.stack);

		if (row.metric == METRIC_CPU && stack) {
			stack = like[stack];
			row.stack = g_array_index(stacks, struct stack_row, stack - 1).id;

			uint32_t first = first_with(&firsts, pair(row.activity, stack), count + 1);

			if (first <= count) {
				rows[first - 1].count += (uint64_t)row.count;
				rows[first - 1].weight += (uint64_t)row.weight;
				continue;
			}
		}
		is_needed[stack] = true;
		rows[count++] = row;
	}
	g_array_set_size(tables[TABLE_GPU_IDLE], count);
}

/* Returns which stacks are still needed. */
static bool *sum_totals(GArray *const *tables)
{
	GArray *stacks = tables[TABLE_STACKS];
	struct total_row *totals = (void *)tables[TABLE_TOTALS]->data;
	g_autofree uint32_t *like = like_stacks(tables);
	g_autofree uint32_t *latest = g_new0(uint32_t, stacks->len + 1); /* total of each stack */
	bool *is_needed = g_new0(bool, stacks->len + 1);
	guint count = 0;

	for (guint i = 0; i < tables[TABLE_TOTALS]->len; i++) {
		struct total_row total = totals[i];
		uint32_t stack = number_of(stacks, total.stack);

		if (total.metric == METRIC_CPU && stack) {
			stack = like[stack];
			if (latest[stack] && totals[latest[stack] - 1].thread == total.thread &&
			    add_up(&totals[latest[stack] - 1], &total))
				continue;
			total.stack = g_array_index(stacks, struct stack_row, stack - 1).id;
			latest[stack] = count + 1;
		}
		is_needed[stack] = true;
		if (!is_memory_metric(total.metric))
			totals[count++] = total;
	}
	g_array_set_size(tables[TABLE_TOTALS], count);
	sum_gpu_idle(tables, like, is_needed);
	return is_needed;
}

static void keep_rows(GArray *rows, const bool *is_needed)
{
	size_t size = g_array_get_element_size(rows);
	guint count = 0;

	for (guint i = 0; i < rows->len; i++)
		if (is_needed[i + 1])
			memmove(rows->data + count++ * size, rows->data + i * size, size);
	g_array_set_size(rows, count);
}

void overview_reduce(struct store_contents *contents)
{
	GArray *const *tables = contents->tables;
	GArray *stacks = tables[TABLE_STACKS], *locations = tables[TABLE_LOCATIONS];
	g_autofree bool *needs_stack = sum_totals(tables);
	g_autofree bool *needs_location = g_new0(bool, locations->len + 1);

	for (guint number = stacks->len; number > 0; number--) {
		const struct stack_row *row = &g_array_index(stacks, struct stack_row, number - 1);

		needs_stack[number_of(stacks, row->parent)] |= needs_stack[number];
		needs_location[number_of(locations, row->location)] |= needs_stack[number];
	}
	keep_rows(stacks, needs_stack);
	keep_rows(locations, needs_location);
}

GByteArray *overview_encode(const struct store_contents *contents)
{
	struct row_batch *batch = row_batch_new();
	g_autoptr(GByteArray) bytes = g_byte_array_new();

	for (enum table_id table = 0; table < TABLE_COUNT; table++) {
		GArray *rows = contents->tables[table];

		for (guint i = 0; i < rows->len && row_batch_size(batch) <= OVERVIEW_MAX_SIZE; i++)
			row_batch_add(batch, table,
				      rows->data + (size_t)i * g_array_get_element_size(rows));
	}
	row_batch_encode(batch, bytes);
	row_batch_free(batch);
	if (bytes->len > OVERVIEW_MAX_SIZE)
		return NULL;

	GByteArray *frame = g_byte_array_new();

	compress_append(frame, bytes->data, bytes->len);
	return frame;
}

int overview_put(sqlite3 *db, const struct store_contents *reduced)
{
	g_autoptr(GByteArray) frame = overview_encode(reduced);
	g_autoptr(sqlite3_stmt) insert = NULL;

	if (!frame)
		return SQLITE_OK;

	int result =
		sqlite3_exec(
			db,
			"CREATE TABLE IF NOT EXISTS overview (id INTEGER PRIMARY KEY, data BLOB)",
			NULL, NULL, NULL)
			?: sqlite3_prepare_v2(db, "REPLACE INTO overview VALUES (1, ?)", -1,
					      &insert, NULL);

	if (result)
		return result;
	sqlite3_bind_blob64(insert, 1, frame->data, frame->len, SQLITE_STATIC);
	sqlite3_step(insert);
	return sqlite3_reset(insert);
}

int overview_add(sqlite3 *db)
{
	g_autoptr(GHashTable) texts = texts_new();
	cleanup(store_contents_release) struct store_contents contents = { 0 };
	int64_t world_size;
	int result =
		database_query_integer(db, "SELECT max(world_size) FROM processes", &world_size);

	if (result || world_size <= LARGE_WORLD_ABOVE ||
	    store_contents_query(db, "", texts, &contents, NULL))
		return result;
	overview_reduce(&contents);
	return overview_put(db, &contents);
}
