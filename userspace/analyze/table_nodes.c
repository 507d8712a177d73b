/* table_nodes.c - each node: its hardware, and when it recorded. */
#include "analyze/absence.h"
#include "analyze/table.h"
#include "base/cleanup.h"

static const struct column columns[] = {
	{ "host", CELL_TEXT, NULL },
	{ "cpu", CELL_NAME, NULL },
	{ "cores", CELL_COUNT, NULL },
	{ "memory_bytes", CELL_BYTES, "memory" },
	{ "gpus", CELL_COUNT, NULL },
	{ "cpus", CELL_COUNT, NULL },
	{ "state", CELL_TEXT, NULL },
	{ "start_s", CELL_SECONDS, "start" },
	{ "duration_s", CELL_SECONDS, "duration" },
	{ "clock_error_s", CELL_SECONDS, "clock error" },
};
#define STATE_COLUMN 6

static void add_absent_nodes(struct table *table, const struct profile *profile)
{
	cleanup(absent_nodes_release) struct absent_nodes absent;

	absent_nodes_find(profile, &absent);
	/* Otherwise some of them have a store under another name. */
	for (guint i = 0; absent.count == absent.hosts->len && i < absent.count; i++) {
		struct cell cells[G_N_ELEMENTS(columns)] = {
			table_keep(table, g_strdup(absent.hosts->pdata[i])),
			[STATE_COLUMN] = text_cell("missing"),
		};

		table_add_cells(table, cells, G_N_ELEMENTS(cells));
	}
}

struct table *nodes_table(const struct profile *profile)
{
	static const struct node_row unknown = { NULL, STORE_NONE, STORE_NONE, STORE_NONE };
	struct table *table = table_new(columns, G_N_ELEMENTS(columns));

	for (guint i = 0; i < profile->nodes->len; i++) {
		const struct node *node = profile->nodes->pdata[i];
		const struct node_row *hardware = node->hardware ?: &unknown;

		table_add(table, text_cell(node->host),
			  text_cell(hardware->cpu && *hardware->cpu ? hardware->cpu : NULL),
			  id_cell(hardware->cores), id_cell(hardware->memory_bytes),
			  cell_if(node->hardware || node->device_count, node->device_count),
			  id_cell(hardware->cpus),
			  text_cell(node->interruption ? "interrupted" : "finished"),
			  cell_if(node_real_time(node, node->start_ns), node->lag_ns),
			  number_cell(node->duration_ns), id_cell(node->clock_error_ns));
	}
	add_absent_nodes(table, profile);
	return table;
}
