/* table_gpu_placement.c - a row for each GPU and each world that works on it. */
#include "analyze/device_levels.h"
#include "analyze/gpu_placement.h"
#include "analyze/rank_list.h"

static const struct column columns[] = {
	{ "host", CELL_TEXT, NULL },
	{ "device", CELL_NAME, NULL },
	{ "address", CELL_TEXT, NULL },
	{ "state", CELL_TEXT, NULL },
	{ "ranks", CELL_TEXT, NULL },
	{ "spare_gpus", CELL_COUNT, "spare GPUs" },
	{ "mean_load_pct", CELL_PERCENT, "mean load" },
	{ "pid", CELL_NUMBER, NULL },
	{ "job", CELL_TEXT, NULL },
	{ "world", CELL_TEXT, NULL },
};

static const char *const state_names[] = {
	[GPU_USED] = "used",
	[GPU_SHARED] = "shared",
	[GPU_IDLE] = "idle",
	[GPU_IN_DOUBT] = "unknown",
};

static struct cell ranks_cell(struct table *table, const GPtrArray *ranks)
{
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct rank_range));

	for (guint i = 0; i < ranks->len; i++)
		if (((const struct rank *)ranks->pdata[i])->number != NO_RANK)
			rank_list_append(list, ((const struct rank *)ranks->pdata[i])->number);
	return list->len ? table_keep(table, rank_list_format(list, list->len)) : text_cell(NULL);
}

struct table *gpu_placement_table(const struct profile *profile)
{
	struct table *table = table_new(columns, G_N_ELEMENTS(columns));
	g_autoptr(GArray) placements = gpu_placements_of(profile);

	for (guint i = 0; i < placements->len; i++) {
		const struct gpu_placement *placement =
			&g_array_index(placements, struct gpu_placement, i);
		const struct device *device = placement->device;
		const struct rank *rank = placement->ranks->len ? placement->ranks->pdata[0] : NULL;

		table_add(table, text_cell(device->node->host), text_cell(device->name),
			  text_cell(device->address), text_cell(state_names[placement->state]),
			  ranks_cell(table, placement->ranks),
			  cell_if(placement->state == GPU_SHARED, placement->spare_count),
			  device_levels_of(device).load.mean,
			  id_cell(placement->ranks->len == 1 ? rank->application->pid : STORE_NONE),
			  text_cell(rank ? rank->job->id : NULL),
			  text_cell(rank ? rank->world : NULL));
	}
	return table;
}
