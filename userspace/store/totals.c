/* totals.c - sum up the records, one process at a time, so that memory follows the largest. */
#include "base/cleanup.h"
#include "base/progress.h"
#include "store/database.h"
#include "store/reader.h"

#define ROWS_AT_ONCE 64

static guint hash_total(const void *pointer)
{
	const struct total_row *row = pointer;

	return ((uint64_t)row->stack * 8 + row->metric) * 0x9e3779b1U + row->thread * 0x85ebca6bU;
}

static int compare_totals(const void *left, const void *right)
{
	const struct total_row *a = left, *b = right;

	if (a->thread != b->thread)
		return a->thread < b->thread ? -1 : 1;
	if (a->stack != b->stack)
		return a->stack < b->stack ? -1 : 1;
	return (a->metric > b->metric) - (a->metric < b->metric);
}

static gboolean totals_have_one_key(const void *left, const void *right)
{
	return compare_totals(left, right) == 0;
}

static int compare_total_pointers(const void *left, const void *right)
{
	return compare_totals(*(void *const *)left, *(void *const *)right);
}

static int64_t add_saturating(int64_t sum, uint64_t more)
{
	return more > (uint64_t)(INT64_MAX - sum) ? INT64_MAX : sum + (int64_t)more;
}

static void add_record(GHashTable *totals, const struct record *record)
{
	struct total_row key = {
		.thread = record->thread,
		.stack = record->stack,
		.metric = record->metric,
		.min_weight = STORE_NONE,
		.max_weight = STORE_NONE,
	};
	struct total_row *total = g_hash_table_lookup(totals, &key);

	if (!total) {
		total = g_memdup2(&key, sizeof(key));
		g_hash_table_add(totals, total);
	}
	total->count = add_saturating(total->count, record->count);
	total->weight = add_saturating(total->weight, record->weight);
	if (record->count != 1)
		return;

	int64_t weight = add_saturating(0, record->weight);

	if (total->min_weight == STORE_NONE || weight < total->min_weight)
		total->min_weight = weight;
	total->max_weight = MAX(total->max_weight, weight);
}

/* One statement for many rows halves SQLite's time. A thread may turn up under two processes. */
static int prepare_insert(sqlite3 *db, size_t rows, sqlite3_stmt **insert)
{
	g_autoptr(GString) sql = g_string_new("INSERT INTO totals (thread, stack, metric, count, "
					      "weight, min_weight, max_weight) VALUES");

	for (size_t i = 0; i < rows; i++)
		g_string_append_printf(sql, "%s (?, ?, ?, ?, ?, ?, ?)", i ? "," : "");
	g_string_append(sql,
			" ON CONFLICT (thread, stack, metric) DO UPDATE SET "
			"count = count + excluded.count, weight = weight + excluded.weight, "
			"min_weight = coalesce(min(min_weight, excluded.min_weight), min_weight, "
			"excluded.min_weight), "
			"max_weight = coalesce(max(max_weight, excluded.max_weight), max_weight, "
			"excluded.max_weight)");
	return sqlite3_prepare_v2(db, sql->str, -1, insert, NULL);
}

struct summer {
	GHashTable *totals;
	GArray *records;
	sqlite3_stmt *insert_many, *insert_one;
};

static void summer_release(struct summer *summer)
{
	g_hash_table_unref(summer->totals);
	g_array_unref(summer->records);
	sqlite3_finalize(summer->insert_many);
	sqlite3_finalize(summer->insert_one);
}

static int insert_rows(sqlite3_stmt *insert, void *const *rows, size_t count)
{
	int position = 0;

	for (size_t n = 0; n < count; n++) {
		const struct total_row *row = rows[n];
		const int64_t values[] = { row->thread, row->stack,	 row->metric,	 row->count,
					   row->weight, row->min_weight, row->max_weight };

		for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
			if (values[i] == STORE_NONE)
				sqlite3_bind_null(insert, ++position);
			else
				sqlite3_bind_int64(insert, ++position, values[i]);
		}
	}
	sqlite3_step(insert);
	return sqlite3_reset(insert);
}

/* In order of key, which is fastest and fills the pages. */
static int flush(struct summer *summer)
{
	guint count, done = 0;
	g_autofree void **rows = g_hash_table_get_keys_as_array(summer->totals, &count);
	int result = SQLITE_OK;

	qsort(rows, count, sizeof(*rows), compare_total_pointers);
	for (; !result && count - done >= ROWS_AT_ONCE; done += ROWS_AT_ONCE)
		result = insert_rows(summer->insert_many, rows + done, ROWS_AT_ONCE);
	for (; !result && done < count; done++)
		result = insert_rows(summer->insert_one, rows + done, 1);
	g_hash_table_remove_all(summer->totals);
	return result;
}

static int add_block(struct summer *summer, sqlite3_stmt *block)
{
	const void *data = sqlite3_column_blob(block, 1);
	GArray *records = g_array_set_size(summer->records, 0);

	if (store_decode_block(data, sqlite3_column_bytes(block, 1), records, NULL))
		return SQLITE_CORRUPT;
	for (size_t i = 0; i < records->len; i++)
		add_record(summer->totals, &g_array_index(records, struct record, i));
	return SQLITE_OK;
}

static int add_blocks(struct summer *summer, sqlite3 *db)
{
	g_autoptr(sqlite3_stmt) blocks = NULL;
	int64_t process = 0, block_count;
	int result = database_query_integer(db, "SELECT count(*) FROM blocks", &block_count);

	if (!result)
		result = sqlite3_prepare_v2(db, "SELECT process, data FROM blocks ORDER BY process",
					    -1, &blocks, NULL);
	for (uint64_t done = 0; !result && sqlite3_step(blocks) == SQLITE_ROW; done++) {
		progress_report("summing up the profile", done, block_count);
		if (sqlite3_column_int64(blocks, 0) != process)
			result = flush(summer);
		process = sqlite3_column_int64(blocks, 0);
		if (!result)
			result = add_block(summer, blocks);
	}
	if (!result)
		result = sqlite3_reset(blocks);
	return result ? result : flush(summer);
}

int database_add_totals(sqlite3 *db)
{
	cleanup(summer_release) struct summer summer = {
		.totals = g_hash_table_new_full(hash_total, totals_have_one_key, g_free, NULL),
		.records = g_array_new(false, false, sizeof(struct record)),
	};
	int result = prepare_insert(db, ROWS_AT_ONCE, &summer.insert_many);

	if (!result)
		result = prepare_insert(db, 1, &summer.insert_one);
	return result ? result : add_blocks(&summer, db);
}
