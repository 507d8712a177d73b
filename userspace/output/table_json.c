/* table_json.c - a table as a JSON array, with an object on each line. */
#include <json.h>

#include "output/table_formats.h"

static struct json_object *value_of(const struct column *column, const struct cell *cell)
{
	if (!cell->is_set)
		return NULL;
	if (cell->text)
		return json_object_new_string(cell->text);
	return json_object_new_double_s(cell->number,
					format_exact(column->type, cell->number).text);
}

static void write_row(const struct table *table, const struct cell *cells, FILE *out)
{
	struct json_object *object = json_object_new_object();

	for (size_t i = 0; i < table->column_count; i++)
		json_object_object_add(object, table->columns[i].name,
				       value_of(&table->columns[i], &cells[i]));
	fputs(json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE), out);
	json_object_put(object);
}

void table_write_json(const struct table *table, FILE *out)
{
	size_t rows = table_row_count(table);

	fputc('[', out);
	for (size_t row = 0; row < rows; row++) {
		fputs(row ? ",\n" : "\n", out);
		write_row(table, table_row(table, row), out);
	}
	fputs(rows ? "\n]\n" : "]\n", out);
}
