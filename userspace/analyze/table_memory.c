/* table_memory.c - each rank's memory by site, and each process's resident size over time. */
#include "analyze/memory_rows.h"
#include "analyze/table.h"

static const struct column site_columns[] = {
	{ "rank", CELL_NUMBER, NULL },
	{ "kind", CELL_TEXT, NULL },
	{ "function", CELL_NAME, NULL },
	{ "location", CELL_TEXT, NULL },
	{ "peak_bytes", CELL_BYTES, "at peak" },
	{ "live_bytes", CELL_BYTES, "at end" },
	{ "allocated_bytes", CELL_BYTES, "allocated" },
	{ "estimated", CELL_NUMBER, NULL },
	{ "grows", CELL_NUMBER, NULL },
	{ "module", CELL_TEXT, NULL },
	{ "host", CELL_TEXT, NULL },
	{ "pid", CELL_NUMBER, NULL },
	{ "job", CELL_TEXT, NULL },
	{ "world", CELL_TEXT, NULL },
};

static const struct column reading_columns[] = {
	{ "rank", CELL_NUMBER, NULL },
	{ "host", CELL_TEXT, NULL },
	{ "pid", CELL_NUMBER, NULL },
	{ "time_s", CELL_SECONDS, "time" },
	{ "rss_bytes", CELL_BYTES, "resident" },
	{ "job", CELL_TEXT, NULL },
	{ "world", CELL_TEXT, NULL },
};

static void add_sites(struct table *table, const struct rank *rank)
{
	g_autoptr(keyed_set) rows = memory_rows_of(rank);

	for (guint i = 0; i < rows->entries->len; i++) {
		const struct memory_row *row = rows->entries->pdata[i];

		table_add(table, id_cell(rank->number), text_cell(row->kind),
			  text_cell(row->function->name), text_cell(row->location),
			  number_cell(row->peak_bytes),
			  cell_if(row->has_live_bytes, row->live_bytes),
			  cell_if(row->has_allocated_bytes, row->allocated_bytes),
			  number_cell(row->is_estimated),
			  cell_if(row->has_live_bytes, memory_row_grows(row)),
			  text_cell(row->function->module),
			  text_cell(rank->application->node->host), id_cell(rank->application->pid),
			  text_cell(rank->job->id), text_cell(rank->world));
	}
}

struct table *memory_table(const struct profile *profile)
{
	struct table *table = table_new(site_columns, G_N_ELEMENTS(site_columns));

	for (guint i = 0; i < profile->ranks->len; i++)
		add_sites(table, profile_rank_at(profile, i));
	return table;
}

static void add_readings(struct table *table, const struct member *process)
{
	const struct rank *rank = process->rank;

	for (size_t i = 0; i < process->size_count; i++)
		table_add(table, id_cell(rank->number), text_cell(process->node->host),
			  id_cell(process->pid),
			  number_cell(node_run_time(process->node, process->sizes[i].time_ns)),
			  id_cell(process->sizes[i].bytes), text_cell(rank->job->id),
			  text_cell(rank->world));
}

struct table *memory_readings_table(const struct profile *profile)
{
	struct table *table = table_new(reading_columns, G_N_ELEMENTS(reading_columns));

	for (guint i = 0; i < profile->ranks->len; i++) {
		const GPtrArray *members = profile_rank_at(profile, i)->members;

		for (guint j = 0; j < members->len; j++)
			add_readings(table, members->pdata[j]);
	}
	return table;
}
