/* table_gpu_waits.c - a row for each rank, device, blocking call and caller. */
#include "analyze/gpu_columns.h"
#include "analyze/gpu_waits.h"

static const struct column columns[] = {
	{ "rank", CELL_NUMBER, NULL },	       { "device", CELL_TEXT, NULL },
	{ "call", CELL_TEXT, NULL },	       { "caller", CELL_NAME, NULL },
	{ "calls", CELL_COUNT, NULL },	       { "total_ns", CELL_NANOSECONDS, "total" },
	{ "max_ns", CELL_NANOSECONDS, "max" }, GPU_OWNER_COLUMNS,
};

struct table *gpu_waits_table(const struct profile *profile)
{
	struct table *table = table_new(columns, G_N_ELEMENTS(columns));

	for (guint i = 0; i < profile->ranks->len; i++) {
		const struct rank *rank = profile_rank_at(profile, i);
		g_autoptr(keyed_set) waits = gpu_waits_collect(rank, NULL);

		for (guint j = 0; j < waits->entries->len; j++) {
			const struct gpu_wait *wait = waits->entries->pdata[j];

			table_add(table, id_cell(rank->number), text_cell(wait->device),
				  text_cell(wait->call->name), frame_cell(wait->caller),
				  number_cell(wait->calls), number_cell(wait->total_ns),
				  cell_if(wait->max_ns, wait->max_ns), GPU_OWNER_CELLS(rank));
		}
	}
	return table;
}
