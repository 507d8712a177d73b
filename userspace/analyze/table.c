#include "analyze/table.h"

struct table *table_new(const struct column *columns, size_t column_count)
{
	struct table *table = g_new(struct table, 1);

	*table = (struct table){
		.columns = columns,
		.column_count = column_count,
		.cells = g_array_new(false, false, sizeof(struct cell)),
		.texts = g_string_chunk_new(1024),
	};
	return table;
}

void table_free(struct table *table)
{
	g_array_unref(table->cells);
	g_string_chunk_free(table->texts);
	g_free(table);
}

void table_add_cells(struct table *table, const struct cell *cells, size_t count)
{
	g_assert(count == table->column_count);
	g_array_append_vals(table->cells, cells, count);
	table->row_count++;
}

struct cell table_keep(struct table *table, char *text)
{
	g_autofree char *taken = text;

	return text_cell(taken ? g_string_chunk_insert(table->texts, taken) : NULL);
}

struct cell percent_cell(uint64_t part, uint64_t whole)
{
	return cell_if(whole, whole ? (unsigned __int128)MIN(part, whole) * 10000 / whole : 0);
}
