#include "store/row_batch.h"

#include <errno.h>
#include <string.h>

#include "store/bytes.h"

/* More than a command line can hold. It keeps a segment far below the size that readers accept. */
#define MAX_TEXT_SIZE (8 << 20)

struct column_writer {
	GByteArray *bytes;
	uint64_t previous;
};

struct table_writer {
	size_t row_count, column_count;
	struct column_writer columns[];
};

struct row_batch {
	struct table_writer *tables[TABLE_COUNT];
	size_t size;
};

struct row_batch *row_batch_new(void)
{
	return g_new0(struct row_batch, 1);
}

void row_batch_free(struct row_batch *batch)
{
	if (!batch)
		return;
	for (size_t id = 0; id < TABLE_COUNT; id++) {
		struct table_writer *table = batch->tables[id];

		for (size_t i = 0; table && i < table->column_count; i++)
			g_byte_array_unref(table->columns[i].bytes);
		g_free(table);
	}
	g_free(batch);
}

static struct table_writer *table_writer_new(enum table_id id)
{
	size_t count = schema_column_count(&store_tables[id]);
	struct table_writer *table = g_malloc0(sizeof(*table) + count * sizeof(table->columns[0]));

	table->column_count = count;
	for (size_t i = 0; i < count; i++)
		table->columns[i].bytes = g_byte_array_new();
	return table;
}

static void write_string(GByteArray *out, const void *data, size_t size)
{
	varint_append(out, data ? size + 1 : 0);
	if (data)
		g_byte_array_append(out, data, size);
}

static void write_field(struct column_writer *column, enum column_type type, const void *field)
{
	if (type == COLUMN_TEXT) {
		const char *text = *(const char *const *)field;

		write_string(column->bytes, text, text ? strnlen(text, MAX_TEXT_SIZE) : 0);
	} else if (type == COLUMN_BLOB) {
		const struct blob *blob = field;

		write_string(column->bytes, blob->data, blob->size);
	} else {
		uint64_t value = *(const int64_t *)field;

		varint_append(column->bytes, zigzag(value - column->previous));
		column->previous = value;
	}
}

void row_batch_add(struct row_batch *batch, enum table_id table, const void *row)
{
	if (!batch->tables[table])
		batch->tables[table] = table_writer_new(table);

	struct table_writer *writer = batch->tables[table];

	for (size_t i = 0; i < writer->column_count; i++) {
		const struct schema_column *column = &store_tables[table].columns[i];
		size_t before = writer->columns[i].bytes->len;

		write_field(&writer->columns[i], column->type, (const char *)row + column->offset);
		batch->size += writer->columns[i].bytes->len - before;
	}
	writer->row_count++;
}

size_t row_batch_size(const struct row_batch *batch)
{
	return batch->size;
}

void row_batch_encode(const struct row_batch *batch, GByteArray *out)
{
	for (size_t id = 0; id < TABLE_COUNT; id++) {
		const struct table_writer *table = batch->tables[id];

		if (!table)
			continue;
		varint_append(out, id);
		varint_append(out, table->row_count);
		varint_append(out, table->column_count);
		for (size_t i = 0; i < table->column_count; i++) {
			const GByteArray *bytes = table->columns[i].bytes;

			varint_append(out, bytes->len);
			g_byte_array_append(out, bytes->data, bytes->len);
		}
	}
}

struct column_reader {
	bool is_present;
	struct cursor bytes;
	uint64_t previous;
	char *text; /* of the current row */
};

static struct blob read_string(struct column_reader *column)
{
	uint64_t code = column->is_present ? cursor_uleb(&column->bytes) : 0;

	if (!code)
		return (struct blob){ 0 };

	struct cursor string = cursor_take(&column->bytes, code - 1);

	return (struct blob){ string.at, cursor_left(&string) };
}

static void read_field(struct column_reader *column, enum column_type type, void *field)
{
	if (type == COLUMN_TEXT) {
		struct blob string = read_string(column);

		g_free(column->text);
		column->text = g_strndup(string.data, string.size);
		memcpy(field, &column->text, sizeof(column->text));
	} else if (type == COLUMN_BLOB) {
		struct blob blob = read_string(column);

		memcpy(field, &blob, sizeof(blob));
	} else {
		column->previous =
			column->is_present
				? column->previous + unzigzag(cursor_uleb(&column->bytes))
				: (uint64_t)STORE_NONE;
		memcpy(field, &column->previous, sizeof(column->previous));
	}
}

static int read_rows(enum table_id id, uint64_t row_count, struct column_reader *columns,
		     row_handler *handler, void *context)
{
	const struct schema_table *table = &store_tables[id];
	size_t column_count = schema_column_count(table);
	union any_row row;

	for (uint64_t n = 0; n < row_count; n++) {
		for (size_t i = 0; i < column_count; i++) {
			read_field(&columns[i], table->columns[i].type,
				   (char *)&row + table->columns[i].offset);
			if (columns[i].bytes.failed)
				return -EBADMSG;
		}

		int status = handler ? handler(context, id, &row) : 0;

		if (status)
			return status;
	}
	return 0;
}

static int read_table(struct cursor *in, row_handler *handler, void *context)
{
	struct column_reader columns[SCHEMA_MAX_COLUMNS] = { 0 };
	uint64_t id = cursor_uleb(in);
	uint64_t row_count = cursor_uleb(in);
	uint64_t column_count = cursor_uleb(in);

	for (uint64_t i = 0; i < column_count && !in->failed; i++) {
		struct cursor bytes = cursor_take(in, cursor_uleb(in));

		if (i < SCHEMA_MAX_COLUMNS)
			columns[i] = (struct column_reader){ .is_present = true, .bytes = bytes };
	}
	/* Without a column to run out of, nothing would bound the number of rows. */
	if (in->failed || !column_count)
		return -EBADMSG;
	if (id >= TABLE_COUNT)
		return 0;

	int status = read_rows(id, row_count, columns, handler, context);

	for (size_t i = 0; i < SCHEMA_MAX_COLUMNS; i++)
		g_free(columns[i].text);
	return status;
}

int row_batch_decode(const void *data, size_t size, row_handler *handler, void *context)
{
	struct cursor in = cursor_over(data, size);
	int status = 0;

	while (cursor_left(&in) && !status)
		status = read_table(&in, handler, context);
	return status;
}
