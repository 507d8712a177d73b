/* table_kernels.c - a row for each rank, device, GPU kernel and launch shape. */
#include "analyze/gpu_columns.h"
#include "analyze/gpu_work.h"
#include "analyze/table.h"

static const struct column columns[] = {
	{ "rank", CELL_NUMBER, NULL },
	{ "device", CELL_TEXT, NULL },
	{ "kernel", CELL_NAME, NULL },
	{ "global_items", CELL_TEXT, "global (work-items)" },
	{ "group_items", CELL_TEXT, "group (work-items)" },
	{ "calls", CELL_COUNT, NULL },
	{ "total_ns", CELL_NANOSECONDS, "total" },
	{ "mean_ns", CELL_NANOSECONDS, "mean" },
	{ "min_ns", CELL_NANOSECONDS, "min" },
	{ "max_ns", CELL_NANOSECONDS, "max" },
	{ "queued_ns", CELL_NANOSECONDS, "queued" },
	GPU_CLOSING_COLUMNS,
	{ "range_items", CELL_TEXT, "range<>" },
	{ "vector_registers", CELL_NUMBER, "vregs" },
	{ "accumulation_registers", CELL_NUMBER, "aregs" },
	{ "scalar_registers", CELL_NUMBER, "sregs" },
	{ "lds_bytes", CELL_BYTES, "lds" },
	{ "scratch_bytes", CELL_BYTES, "scratch" },
	{ "occupancy_pct", CELL_PERCENT, "occupancy" },
};

/* A GPU without such registers has none to count. */
static struct cell registers_cell(int64_t count)
{
	return cell_if(count > 0, count);
}

static void add_row(struct table *table, const struct rank *rank, const struct gpu_work *work)
{
	static const struct gpu_operation_row unknown;
	const struct gpu_operation_row *takes = work->resources ?: &unknown;
	bool is_timed = gpu_work_has_time(work);
	bool has_extremes = gpu_work_has_extremes(work);

	table_add(table, id_cell(rank->number), text_cell(work->device), text_cell(work->kernel),
		  text_cell(work->global_items), text_cell(gpu_work_group_items(work)),
		  number_cell(work->calls), cell_if(is_timed, work->total_ns),
		  cell_if(is_timed, work->total_ns / MAX(work->timed_calls, 1)),
		  cell_if(has_extremes, work->min_ns), cell_if(has_extremes, work->max_ns),
		  cell_if(work->queued_calls > 0, work->queued_ns), GPU_CLOSING_CELLS(rank, work),
		  text_cell(work->range_items), registers_cell(takes->vector_registers),
		  registers_cell(takes->accumulation_registers),
		  registers_cell(takes->scalar_registers),
		  cell_if(work->resources, amount(takes->lds_bytes)),
		  cell_if(work->resources, amount(takes->scratch_bytes)),
		  cell_if(takes->occupancy_pct > 0, CLAMP(takes->occupancy_pct, 0, 100) * 100));
}

static void add_rank(struct table *table, const struct profile *profile, const struct rank *rank)
{
	g_autoptr(keyed_set) kernels = gpu_work_collect(profile, rank, GPU_KERNELS);

	for (guint i = 0; i < kernels->entries->len; i++)
		add_row(table, rank, kernels->entries->pdata[i]);
}

struct table *kernels_table_of(const struct profile *profile, const struct rank *rank)
{
	struct table *table = table_new(columns, G_N_ELEMENTS(columns));

	if (rank)
		add_rank(table, profile, rank);
	for (guint i = 0; !rank && i < profile->ranks->len; i++)
		add_rank(table, profile, profile_rank_at(profile, i));
	return table;
}

struct table *kernels_table(const struct profile *profile)
{
	return kernels_table_of(profile, NULL);
}
