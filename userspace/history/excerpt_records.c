/* excerpt_records.c - copy samples and GPU work into an excerpt, and sum them up. */
#include "base/progress.h"
#include "history/excerpt_parts.h"
#include "store/block.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_records(const void *left, const void *right)
{
	const struct record *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->metric, b->metric) ?:
	       COMPARE(a->thread, b->thread) ?: COMPARE(a->stack, b->stack);
}

static void add_record(struct record *sum, const struct record *record)
{
	if (__builtin_add_overflow(sum->count, record->count, &sum->count))
		sum->count = UINT32_MAX;
	if (__builtin_add_overflow(sum->weight, record->weight, &sum->weight))
		sum->weight = UINT64_MAX;
}

void records_sum_up(GArray *array)
{
	struct record *records = (void *)array->data;
	guint count = 0;

	g_array_sort(array, compare_records);
	for (guint i = 0; i < array->len; i++)
		if (count && !compare_records(&records[count - 1], &records[i]))
			add_record(&records[count - 1], &records[i]);
		else
			records[count++] = records[i];
	g_array_set_size(array, count);
}

void draft_add_block(struct draft *draft, const struct subject *subject, GArray *array)
{
	g_array_sort(array, compare_records);
	for (guint first = 0; first < array->len; first += BLOCK_MAX_RECORDS) {
		const struct record *records = &g_array_index(array, struct record, first);
		g_autoptr(GByteArray) data = g_byte_array_new();
		struct block_row row = { .id = ++draft->last_block,
					 .process = subject->row.id,
					 .first_ns = (int64_t)records->time_ns,
					 .resolution_ns = draft->run.resolution_ns,
					 .record_count = MIN(array->len - first, BLOCK_MAX_RECORDS),
					 .is_memory = is_memory_metric(records->metric) };

		for (int64_t i = 0; i < row.record_count; i++)
			row.last_ns = MAX(row.last_ns,
					  (int64_t)(records[i].time_ns + records[i].span_ns));
		block_encode(records, row.record_count, data);
		row.data = (struct blob){ data->data, data->len };
		draft_insert(draft, TABLE_BLOCKS, &row);
	}
}

bool origin_read_records(struct origin *origin, int64_t process, bool is_memory, GArray *records)
{
	const char *sql =
		store_version(origin->db) < 2
			? "SELECT data FROM blocks WHERE process = ? AND NOT ?"
			: "SELECT data FROM blocks WHERE process = ? AND (is_memory IS 1) = ?";
	int code;

	if (!origin->blocks && sqlite3_prepare_v2(origin->db, sql, -1, &origin->blocks, NULL))
		return false;
	sqlite3_reset(origin->blocks);
	sqlite3_bind_int64(origin->blocks, 1, process);
	sqlite3_bind_int(origin->blocks, 2, is_memory);
	g_array_set_size(records, 0);
	while ((code = sqlite3_step(origin->blocks)) == SQLITE_ROW) {
		const void *data = sqlite3_column_blob(origin->blocks, 0);

		if (store_decode_block(data, sqlite3_column_bytes(origin->blocks, 0), records,
				       NULL))
			return false;
	}
	for_each_row (struct record, record, records)
		record->time_ns =
			origin_real_time(origin, (int64_t)MIN(record->time_ns, INT64_MAX));
	return code == SQLITE_DONE;
}

/* One step's records of one thread, stack and metric. */
struct sum {
	uint64_t start_ns, thread_and_stack, metric;
	struct record rest;
	struct record least, greatest; /* stay single records, so that those figures stay true */
};

static void add_to_sum(struct sum *sum, struct record record)
{
	if (record.metric == METRIC_GPU && record.count == 1) {
		struct record *ends[] = { &sum->least, &sum->greatest };

		for (int i = 0; i < 2 && record.count; i++) {
			struct record end = *ends[i];

			if (end.count &&
			    (i ? record.weight <= end.weight : record.weight >= end.weight))
				continue;
			*ends[i] = record;
			record = end;
		}
	}
	add_record(&sum->rest, &record);
}

/* What was private must not pass for what came after, nor the other way. */
static int64_t start_of_sum(const struct origin *origin, const struct process_row *row,
			    int64_t time_ns)
{
	int64_t start_ns =
		MAX(draft_step_of(origin->draft, time_ns), MAX(origin->start_ns, row->start_ns));

	return time_ns >= row->private_until_ns ? MAX(start_ns, row->private_until_ns)
						: MIN(start_ns, row->private_until_ns - 1);
}

static void sum_up(const struct origin *origin, const struct appearance *appearance,
		   GArray *records)
{
	g_autoptr(keyed_set) sums = keyed_new(struct sum, rest);
	int64_t resolution_ns = origin->draft->order->resolution_ns;

	for_each_row (const struct record, record, records) {
		struct sum key = { .start_ns = start_of_sum(origin, &appearance->subject->row,
							    (int64_t)record->time_ns),
				   .thread_and_stack =
					   (uint64_t)record->thread << 32 | record->stack,
				   .metric = record->metric };

		add_to_sum(keyed_get(sums, &key), *record);
	}
	g_array_set_size(records, 0);
	for (guint i = 0; i < sums->entries->len; i++) {
		const struct sum *sum = sums->entries->pdata[i];
		const struct record *parts[] = { &sum->rest, &sum->least, &sum->greatest };
		int64_t start_ns = (int64_t)sum->start_ns;
		int64_t end_ns =
			MIN(draft_step_of(origin->draft, start_ns) + resolution_ns, origin->end_ns);

		for (size_t j = 0; j < G_N_ELEMENTS(parts); j++)
			if (parts[j]->count)
				g_array_append_vals(
					records,
					&(struct record){ start_ns, MAX(end_ns - start_ns, 0),
							  sum->thread_and_stack >> 32,
							  (uint32_t)sum->thread_and_stack,
							  sum->metric, parts[j]->count,
							  parts[j]->weight },
					1);
	}
}

static void copy_work_of(struct origin *origin, struct appearance *appearance, GArray *records)
{
	bool sums_up = origin->draft->order->resolution_ns > 0;
	int64_t since_ns = MAX(appearance->since_ns, appearance->hidden_until_ns);
	guint count = 0;

	for_each_row (const struct record, own, records) {
		struct record record = *own;

		if ((int64_t)record.time_ns < since_ns ||
		    (int64_t)record.time_ns >= origin->until_ns || is_memory_metric(record.metric))
			continue;
		record.thread = origin_thread(origin, appearance->subject, record.thread);
		record.stack = (sums_up ? origin_coarse_stack : origin_stack)(origin, record.stack);
		g_array_index(records, struct record, count++) = record;
	}
	g_array_set_size(records, count);
	if (sums_up && count)
		sum_up(origin, appearance, records);
	appearance->has_work = count;
	draft_add_block(origin->draft, appearance->subject, records);
}

bool origin_copy_work(struct origin *origin)
{
	const GArray *processes = origin->tables[TABLE_PROCESSES];
	g_autoptr(GArray) records = g_array_new(false, false, sizeof(struct record));

	for (guint i = 0; i < processes->len; i++) {
		if (!origin->appearances[i].subject)
			continue;
		if (!origin_read_records(origin, g_array_index(processes, struct process_row, i).id,
					 false, records))
			return false;
		copy_work_of(origin, &origin->appearances[i], records);
		progress_report("reading the history", 0, 0);
	}
	return true;
}
