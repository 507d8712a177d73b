#include "store/segment.h"

#include "store/block.h"
#include "store/log.h"

void tally_add(struct tally *tally, const struct record *record)
{
	if (record->metric == METRIC_CPU)
		tally->samples += record->count;
	else if (is_memory_metric(record->metric))
		tally->memory_events += record->count;
	else
		tally->gpu_events += record->count;
	tally->first_ns = MIN(tally->first_ns, record->time_ns);
	tally->last_ns = MAX(tally->last_ns, record->time_ns + record->span_ns);
}

static void free_records(void *records)
{
	g_array_unref(records);
}

struct segment *segment_new(void)
{
	struct segment *segment = g_new0(struct segment, 1);

	segment->rows = row_batch_new();
	segment->records = g_hash_table_new_full(NULL, NULL, NULL, free_records);
	segment->at_stake = EMPTY_TALLY;
	return segment;
}

static void release_content(struct segment *segment)
{
	g_clear_pointer(&segment->rows, row_batch_free);
	g_clear_pointer(&segment->records, g_hash_table_unref);
}

void segment_free(void *segment)
{
	struct segment *freed = segment;

	release_content(freed);
	g_bytes_unref(freed->encoded);
	g_free(freed);
}

void segment_add_record(struct segment *segment, uint32_t process, const struct record *record)
{
	void *key = GSIZE_TO_POINTER((size_t)process * 2 + is_memory_metric(record->metric));
	GArray *records = g_hash_table_lookup(segment->records, key);

	if (!records) {
		records = g_array_new(false, false, sizeof(*record));
		g_hash_table_insert(segment->records, key, records);
	}
	g_array_append_vals(records, record, 1);
	segment->record_count++;
}

static int compare_times(const void *left, const void *right)
{
	const struct record *a = left, *b = right;

	return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static void sort_by_time(GArray *array)
{
	const struct record *records = (const void *)array->data;

	for (size_t i = 1; i < array->len; i++)
		if (records[i].time_ns < records[i - 1].time_ns) {
			g_array_sort(array, compare_times);
			return;
		}
}

static void add_block(struct row_batch *rows, int64_t id, uint32_t process,
		      const struct record *records, size_t count)
{
	g_autoptr(GByteArray) data = g_byte_array_new();
	struct tally span = EMPTY_TALLY;

	for (size_t i = 0; i < count; i++)
		tally_add(&span, &records[i]);
	block_encode(records, count, data);

	struct block_row row = {
		.id = id,
		.process = process,
		.first_ns = span.first_ns,
		.last_ns = span.last_ns,
		.record_count = count,
		.data = { data->data, data->len },
		.is_memory = is_memory_metric(records->metric),
	};

	row_batch_add(rows, TABLE_BLOCKS, &row);
}

void segment_encode(struct segment *segment, int64_t *last_block)
{
	g_autoptr(GByteArray) content = g_byte_array_new();
	GHashTableIter processes;
	void *key, *value;

	g_hash_table_iter_init(&processes, segment->records);
	while (g_hash_table_iter_next(&processes, &key, &value)) {
		GArray *records = value;

		sort_by_time(records);
		for (size_t i = 0; i < records->len; i += BLOCK_MAX_RECORDS)
			add_block(segment->rows, ++*last_block, GPOINTER_TO_SIZE(key) / 2,
				  &g_array_index(records, struct record, i),
				  MIN(records->len - i, BLOCK_MAX_RECORDS));
	}
	row_batch_encode(segment->rows, content);
	release_content(segment);
	segment->encoded = log_frame_segment(content->data, content->len);
}

size_t segment_weight(const struct segment *segment)
{
	if (segment->encoded)
		return g_bytes_get_size(segment->encoded);
	return segment->record_count * sizeof(struct record);
}
