/* table_transfers.c - a row for each rank, device and direction in which buffers were copied. */
#include "analyze/gpu_columns.h"
#include "analyze/gpu_work.h"
#include "analyze/table.h"

static const struct column columns[] = {
	{ "rank", CELL_NUMBER, NULL },
	{ "device", CELL_NAME, NULL },
	{ "direction", CELL_TEXT, NULL },
	{ "calls", CELL_COUNT, NULL },
	{ "bytes", CELL_BYTES, NULL },
	{ "total_ns", CELL_NANOSECONDS, "total" },
	GPU_CLOSING_COLUMNS,
	{ "bytes_per_s", CELL_BYTES, "per second" },
};

static void add_row(struct table *table, const struct rank *rank, const struct gpu_work *work)
{
	table_add(table, id_cell(rank->number), text_cell(work->device), text_cell(work->direction),
		  number_cell(work->calls), number_cell(work->bytes),
		  cell_if(work->timed_calls > 0, work->total_ns), GPU_CLOSING_CELLS(rank, work),
		  gpu_work_rate(work));
}

struct table *transfers_table(const struct profile *profile)
{
	struct table *table = table_new(columns, G_N_ELEMENTS(columns));

	for (guint i = 0; i < profile->ranks->len; i++) {
		const struct rank *rank = profile_rank_at(profile, i);
		g_autoptr(keyed_set) transfers = gpu_work_collect(profile, rank, GPU_TRANSFERS);

		for (guint j = 0; j < transfers->entries->len; j++)
			add_row(table, rank, transfers->entries->pdata[j]);
	}
	return table;
}
