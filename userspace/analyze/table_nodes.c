/* table_nodes.c - the hardware of each node. */
#include "analyze/table.h"

static const struct column columns[] = {
	{ "host", CELL_TEXT, NULL },   { "cpu", CELL_NAME, NULL },
	{ "cores", CELL_COUNT, NULL }, { "memory_bytes", CELL_BYTES, "memory" },
	{ "gpus", CELL_COUNT, NULL },  { "cpus", CELL_COUNT, NULL },
};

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
			  id_cell(hardware->cpus));
	}
	return table;
}
