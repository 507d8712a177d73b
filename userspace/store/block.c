#include "store/block.h"

#include <errno.h>

#include "store/bytes.h"
#include "store/compression.h"
#include "store/reader.h"

#define COLUMN_COUNT 7
#define MAX_SIZE(records) ((COLUMN_COUNT * (records) + 1) * VARINT_MAX_SIZE)

void block_encode(const struct record *records, size_t count, GByteArray *out)
{
	g_autofree uint8_t *columns = g_malloc(MAX_SIZE(count));
	uint8_t *end = varint_write(columns, count);

	for (size_t i = 0; i < count; i++)
		end = varint_write(end, records[i].time_ns - (i ? records[i - 1].time_ns : 0));
	/* The rest repeat rather than grow, which zstd sees better without differences. */
	for (size_t i = 0; i < count; i++)
		end = varint_write(end, records[i].span_ns);
	for (size_t i = 0; i < count; i++)
		end = varint_write(end, records[i].thread);
	for (size_t i = 0; i < count; i++)
		end = varint_write(end, records[i].stack);
	for (size_t i = 0; i < count; i++)
		end = varint_write(end, records[i].metric);
	for (size_t i = 0; i < count; i++)
		end = varint_write(end, records[i].count);
	for (size_t i = 0; i < count; i++)
		end = varint_write(end, records[i].weight);
	compress_append(out, columns, end - columns);
}

static void read_columns(struct cursor *in, struct record *records, size_t count)
{
	for (size_t i = 0; i < count; i++)
		records[i].time_ns = cursor_uleb(in) + (i ? records[i - 1].time_ns : 0);
	for (size_t i = 0; i < count; i++)
		records[i].span_ns = cursor_uleb(in);
	for (size_t i = 0; i < count; i++)
		records[i].thread = cursor_uleb(in);
	for (size_t i = 0; i < count; i++)
		records[i].stack = cursor_uleb(in);
	for (size_t i = 0; i < count; i++)
		records[i].metric = cursor_uleb(in);
	for (size_t i = 0; i < count; i++)
		records[i].count = cursor_uleb(in);
	for (size_t i = 0; i < count; i++)
		records[i].weight = cursor_uleb(in);
}

static int fail_damaged(struct error *err)
{
	return fail(err, -EBADMSG, "a block of records is damaged");
}

int store_decode_block(const void *data, size_t size, GArray *records, struct error *err)
{
	size_t columns_size = 0, before = records->len;
	g_autofree void *columns =
		data ? decompress(data, size, MAX_SIZE(BLOCK_MAX_RECORDS), &columns_size) : NULL;
	struct cursor in = cursor_over(columns, columns_size);
	uint64_t count = cursor_uleb(&in);

	if (in.failed || !count || count > BLOCK_MAX_RECORDS)
		return fail_damaged(err);
	g_array_set_size(records, before + count);
	read_columns(&in, &g_array_index(records, struct record, before), count);
	if (in.failed) {
		g_array_set_size(records, before);
		return fail_damaged(err);
	}
	return 0;
}
