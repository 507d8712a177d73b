/* totals.c - sum up the records, one process at a time, so that memory follows the largest. */
#include "base/progress.h"
#include "store/database.h"
#include "store/reader.h"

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

/* In order of key, which is fastest and fills the pages. */
static int flush(struct database *database, GHashTable *totals)
{
	guint count;
	g_autofree void **rows = g_hash_table_get_keys_as_array(totals, &count);
	int result = SQLITE_OK;

	qsort(rows, count, sizeof(*rows), compare_total_pointers);
	for (guint i = 0; i < count && !result; i++)
		result = database_insert(database, TABLE_TOTALS, rows[i]);
	g_hash_table_remove_all(totals);
	return result;
}

static int add_block(GHashTable *totals, sqlite3_stmt *block, GArray *records)
{
	const void *data = sqlite3_column_blob(block, 1);

	g_array_set_size(records, 0);
	if (store_decode_block(data, sqlite3_column_bytes(block, 1), records, NULL))
		return SQLITE_CORRUPT;
	for (size_t i = 0; i < records->len; i++)
		add_record(totals, &g_array_index(records, struct record, i));
	return SQLITE_OK;
}

int database_add_totals(struct database *database)
{
	g_autoptr(GHashTable) totals =
		g_hash_table_new_full(hash_total, totals_have_one_key, g_free, NULL);
	g_autoptr(GArray) records = g_array_new(false, false, sizeof(struct record));
	g_autoptr(sqlite3_stmt) blocks = NULL;
	int64_t process = 0, block_count;
	int result =
		database_query_integer(database->db, "SELECT count(*) FROM blocks", &block_count);

	if (!result)
		result = sqlite3_prepare_v2(database->db,
					    "SELECT process, data FROM blocks ORDER BY process", -1,
					    &blocks, NULL);
	for (uint64_t done = 0; !result && sqlite3_step(blocks) == SQLITE_ROW; done++) {
		progress_report("summing up the profile", done, block_count);
		if (sqlite3_column_int64(blocks, 0) != process)
			result = flush(database, totals);
		process = sqlite3_column_int64(blocks, 0);
		if (!result)
			result = add_block(totals, blocks, records);
	}
	if (!result)
		result = sqlite3_reset(blocks);
	return result ? result : flush(database, totals);
}
