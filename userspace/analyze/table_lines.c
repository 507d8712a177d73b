/* table_lines.c - CPU time on each source line, under the name of the function that it is in. */
#include "analyze/table.h"

static const struct column columns[] = {
	{ "function", CELL_NAME, NULL }, { "file", CELL_TEXT, NULL },
	{ "line", CELL_NUMBER, NULL },	 { "self_s", CELL_SECONDS, "self" },
	{ "module", CELL_TEXT, NULL },
};

struct line {
	const char *function, *module, *file;
	int64_t number;
	uint64_t self_ns;
};

static int compare_lines(const void *a, const void *b)
{
	const struct line *first = *(void *const *)a, *second = *(void *const *)b;

	return COMPARE(second->self_ns, first->self_ns);
}

static void add_total(struct keyed *lines, const struct total *total)
{
	struct line key = {
		.function = total->path->frame->name,
		.module = total->path->frame->module,
		.file = total->leaf->file,
		.number = total->leaf->line,
	};

	add_to(&((struct line *)keyed_get(lines, &key))->self_ns, total->weight);
}

struct table *lines_table(const struct profile *profile)
{
	g_autoptr(keyed_set) lines = keyed_new(struct line, self_ns);
	struct table *table = table_new(columns, G_N_ELEMENTS(columns));

	for (guint i = 0; i < profile->ranks->len; i++)
		for_each_total (total, profile_rank_at(profile, i))
			if (total->metric == METRIC_CPU && total->weight)
				add_total(lines, total);
	g_ptr_array_sort(lines->entries, compare_lines);
	for (guint i = 0; i < lines->entries->len; i++) {
		const struct line *line = lines->entries->pdata[i];

		table_add(table, text_cell(line->function), text_cell(line->file),
			  cell_if(line->number > 0, line->number), number_cell(line->self_ns),
			  text_cell(line->module));
	}
	return table;
}
