/* Each block is in order, but blocks overlap, since a device's times come late. A heap merges. */
#include "store/record_stream.h"

#include "base/progress.h"
#include "store/block.h"
#include "store/database.h"
#include "store/reader.h"

/* Past this, a block whose wanted records begin later than it does is dropped and read again. */
#define RESIDENT_RECORDS_MAX (4 * BLOCK_MAX_RECORDS)

struct cursor_in_block {
	uint64_t time_ns; /* none of its remaining records is earlier */
	uint32_t metric;  /* of the next one; 0 until it is loaded */
	int64_t block;
	struct record *records;
	uint32_t position, count;
	bool was_dropped;
};

struct record_stream {
	sqlite3_stmt *read_block;
	GArray *heap, *decoded;
	uint32_t metrics;
	size_t resident_records;
	int result;
};

static struct cursor_in_block *cursor_at(const struct record_stream *stream, guint index)
{
	return &g_array_index(stream->heap, struct cursor_in_block, index);
}

/* Of equal times, a call comes before its execution. */
static int compare_cursors(const void *a, const void *b)
{
	const struct cursor_in_block *first = a, *second = b;

	if (first->time_ns != second->time_ns)
		return first->time_ns < second->time_ns ? -1 : 1;
	if (first->metric != second->metric)
		return first->metric < second->metric ? -1 : 1;
	return (first->block > second->block) - (first->block < second->block);
}

static void sink_top(struct record_stream *stream)
{
	for (guint at = 0, child; (child = 2 * at + 1) < stream->heap->len; at = child) {
		if (child + 1 < stream->heap->len &&
		    compare_cursors(cursor_at(stream, child + 1), cursor_at(stream, child)) < 0)
			child++;
		if (compare_cursors(cursor_at(stream, at), cursor_at(stream, child)) <= 0)
			return;

		struct cursor_in_block top = *cursor_at(stream, at);

		*cursor_at(stream, at) = *cursor_at(stream, child);
		*cursor_at(stream, child) = top;
	}
}

static int list_blocks(struct record_stream *stream, sqlite3 *db, const GArray *processes)
{
	g_autoptr(sqlite3_stmt) query = NULL;
	int result = sqlite3_prepare_v2(
		db,
		store_version(db) < 2 ? "SELECT id, first_ns FROM blocks WHERE process = ?"
				      : "SELECT id, first_ns FROM blocks WHERE process = ? "
					"AND is_memory IS NOT 1",
		-1, &query, NULL);

	for (guint i = 0; !result && i < processes->len; i++) {
		sqlite3_bind_int64(query, 1, g_array_index(processes, int64_t, i));
		while (sqlite3_step(query) == SQLITE_ROW) {
			struct cursor_in_block cursor = { .block = sqlite3_column_int64(query, 0),
							  .time_ns =
								  sqlite3_column_int64(query, 1) };

			g_array_append_val(stream->heap, cursor);
		}
		result = sqlite3_reset(query);
	}
	g_array_sort(stream->heap, compare_cursors);
	return result;
}

struct record_stream *record_stream_new(sqlite3 *db, const GArray *processes, uint32_t metrics)
{
	struct record_stream *stream = g_new0(struct record_stream, 1);

	stream->heap = g_array_new(false, false, sizeof(struct cursor_in_block));
	stream->decoded = g_array_new(false, false, sizeof(struct record));
	stream->metrics = metrics;
	stream->result = list_blocks(stream, db, processes)
				 ?: sqlite3_prepare_v2(db, "SELECT data FROM blocks WHERE id = ?",
						       -1, &stream->read_block, NULL);
	return stream;
}

void record_stream_free(struct record_stream *stream)
{
	for (guint i = 0; i < stream->heap->len; i++)
		g_free(cursor_at(stream, i)->records);
	g_array_unref(stream->heap);
	g_array_unref(stream->decoded);
	sqlite3_finalize(stream->read_block);
	g_free(stream);
}

static int decode(struct record_stream *stream, int64_t block)
{
	sqlite3_stmt *query = stream->read_block;
	bool is_whole = false;

	sqlite3_bind_int64(query, 1, block);
	if (sqlite3_step(query) == SQLITE_ROW) {
		const void *data = sqlite3_column_blob(query, 0);

		is_whole = !store_decode_block(data, sqlite3_column_bytes(query, 0),
					       g_array_set_size(stream->decoded, 0), NULL);
	}
	return sqlite3_reset(query) ?: is_whole ? SQLITE_OK : SQLITE_CORRUPT;
}

static void load(struct record_stream *stream, struct cursor_in_block *cursor)
{
	progress_report("reading GPU work", 0, 0);
	if ((stream->result = decode(stream, cursor->block)))
		return;

	struct record *records = (void *)stream->decoded->data;

	for (guint i = 0; i < stream->decoded->len; i++)
		if (records[i].metric < METRIC_MEMORY &&
		    stream->metrics & METRIC_BIT(records[i].metric))
			records[cursor->count++] = records[i];
	cursor->records = g_memdup2(records, cursor->count * sizeof(*records));
	stream->resident_records += cursor->count;
}

static void unload(struct record_stream *stream, struct cursor_in_block *cursor)
{
	stream->resident_records -= cursor->count;
	g_clear_pointer(&cursor->records, g_free);
	cursor->count = 0;
}

/* Gives the top cursor the place of its next record. */
static void settle(struct record_stream *stream)
{
	struct cursor_in_block *top = cursor_at(stream, 0);

	if (!top->records || top->position == top->count) {
		unload(stream, top);
		g_array_remove_index_fast(stream->heap, 0);
	} else {
		top->time_ns = top->records[top->position].time_ns;
		top->metric = top->records[top->position].metric;
		if (!top->position && !top->was_dropped &&
		    stream->resident_records > RESIDENT_RECORDS_MAX) {
			top->was_dropped = true;
			unload(stream, top);
		}
	}
	sink_top(stream);
}

bool record_stream_next(struct record_stream *stream, struct record *record)
{
	while (!stream->result && stream->heap->len && !cursor_at(stream, 0)->records) {
		load(stream, cursor_at(stream, 0));
		settle(stream);
	}
	if (stream->result || !stream->heap->len)
		return false;

	struct cursor_in_block *top = cursor_at(stream, 0);

	*record = top->records[top->position++];
	settle(stream);
	return true;
}

int record_stream_result(const struct record_stream *stream)
{
	return stream->result;
}
