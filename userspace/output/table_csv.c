/* table_csv.c - a table as CSV, quoted as RFC 4180 asks. */
#include <string.h>

#include "output/table_formats.h"

static void write_text(const char *text, FILE *out)
{
	bool is_quoted = strpbrk(text, ",\"") != NULL;

	if (is_quoted)
		fputc('"', out);
	/* Quotes do not keep a spreadsheet from running a formula. */
	if (*text && strchr("=+-@", *text))
		fputc('\'', out);
	for (; *text; text++) {
		if (*text == '"')
			fputc('"', out);
		fputc(*text, out);
	}
	if (is_quoted)
		fputc('"', out);
}

static void write_row(const struct table *table, const struct cell *cells, FILE *out)
{
	for (size_t i = 0; i < table->column_count; i++) {
		if (i)
			fputc(',', out);
		if (cells[i].text)
			write_text(cells[i].text, out);
		else if (cells[i].is_set)
			fputs(format_exact(table->columns[i].type, cells[i].number).text, out);
	}
	fputc('\n', out);
}

void table_write_csv(const struct table *table, FILE *out)
{
	for (size_t i = 0; i < table->column_count; i++)
		fprintf(out, "%s%s", i ? "," : "", table->columns[i].name);
	fputc('\n', out);
	for (size_t row = 0; row < table_row_count(table); row++)
		write_row(table, table_row(table, row), out);
}
