/* table_transfers.c - a row for each rank, device and direction in which buffers were copied. */
#include "analyze/gpu_work.h"
#include "analyze/table.h"

static const struct column columns[] = {
	{ "rank", CELL_NUMBER, NULL },
	{ "device", CELL_NAME, NULL },
	{ "direction", CELL_TEXT, NULL },
	{ "calls", CELL_COUNT, NULL },
	{ "bytes", CELL_BYTES, NULL },
	{ "total_ns", CELL_NANOSECONDS, "total" },
	{ "timing", CELL_TEXT, NULL },
	{ "failed_calls", CELL_COUNT, "failed" },
	{ "untimed_calls", CELL_COUNT, "untimed" },
	{ "host", CELL_TEXT, NULL },
	{ "pid", CELL_NUMBER, NULL },
	{ "job", CELL_TEXT, NULL },
	{ "world", CELL_TEXT, NULL },
};

static void add_row(struct table *table, const struct rank *rank, const struct gpu_work *work)
{
	table_add(table, id_cell(rank->number), text_cell(work->device), text_cell(work->direction),
		  number_cell(work->calls), number_cell(work->bytes),
		  cell_if(work->timed_calls > 0, work->total_ns), text_cell(gpu_work_timing(work)),
		  number_cell(work->failed_calls), number_cell(work->calls - work->timed_calls),
		  text_cell(rank->application->node->host), id_cell(rank->application->pid),
		  text_cell(rank->job), text_cell(rank->world));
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
