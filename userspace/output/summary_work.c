/* summary_work.c - the hottest functions, GPU kernels and transfers of all ranks together. */
#include "analyze/gpu_work.h"
#include "analyze/hot_spots.h"
#include "base/clock.h"
#include "output/layout.h"
#include "output/summary.h"
#include "output/table_formats.h"

#define MAX_FUNCTIONS 10
#define MIN_FUNCTION_SHARE 0.005
#define MAX_GPU_ROWS 8

static const struct column function_columns[] = {
	{ "share", CELL_PERCENT, NULL },    { "cpu", CELL_SECONDS, NULL },
	{ "rank min", CELL_SECONDS, NULL }, { "rank max", CELL_SECONDS, NULL },
	{ "function", CELL_NAME, NULL },    { "module", CELL_TEXT, NULL },
};

static const struct column kernel_columns[] = {
	{ "time", CELL_NANOSECONDS, NULL }, { "calls", CELL_COUNT, NULL },
	{ "mean", CELL_NANOSECONDS, NULL }, { "mean queued", CELL_NANOSECONDS, NULL },
	{ "kernel", CELL_NAME, NULL },	    { "global", CELL_TEXT, NULL },
	{ "group", CELL_TEXT, NULL },	    { "device", CELL_TEXT, NULL },
};

static const struct column transfer_columns[] = {
	{ "time", CELL_NANOSECONDS, NULL }, { "calls", CELL_COUNT, NULL },
	{ "bytes", CELL_BYTES, NULL },	    { "per second", CELL_BYTES, NULL },
	{ "direction", CELL_TEXT, NULL },   { "device", CELL_NAME, NULL },
};

void summary_write_functions(const struct profile *profile, FILE *out)
{
	g_autoptr(keyed_set) spots = hot_spots_collect(profile);
	g_autoptr(owned_table) table = table_new(function_columns, G_N_ELEMENTS(function_columns));
	struct population population = population_of(profile);
	bool has_mpi = false;

	for (guint i = 0; i < MIN(spots->entries->len, MAX_FUNCTIONS); i++) {
		const struct hot_spot *spot = spots->entries->pdata[i];
		const struct spread *time = &spot->time;
		bool is_compared = population.ranks > 1 && time->slowest->number != NO_RANK;

		if (i && time->sum < MIN_FUNCTION_SHARE * profile->cpu_ns)
			break;
		has_mpi |= spot->frame->kind == FRAME_MPI;
		table_add(table, percent_cell(time->sum, profile->cpu_ns), number_cell(time->sum),
			  cell_if(is_compared, spread_min(time, population)),
			  cell_if(is_compared, time->max), text_cell(spot->frame->name),
			  text_cell(spot->frame->module));
	}
	if (!table_row_count(table))
		return;
	fprintf(out, "\nHottest functions, by their own time%s\n",
		has_mpi ? " (an MPI call with all that it calls)" : "");
	table_write_page(table, out);
}

/* NULL unless all the work ran on one kind of device. */
static const char *only_device(const GPtrArray *entries)
{
	const struct gpu_work *first = entries->pdata[0];

	for (guint i = 1; i < entries->len; i++)
		if (((const struct gpu_work *)entries->pdata[i])->device != first->device)
			return NULL;
	return first->device;
}

static void add_kernel(struct table *table, const struct gpu_work *work, const char *device)
{
	table_add(table, cell_if(work->timed_calls, work->total_ns), number_cell(work->calls),
		  cell_if(work->timed_calls, work->total_ns / MAX(work->timed_calls, 1)),
		  cell_if(work->queued_calls, work->queued_ns / MAX(work->queued_calls, 1)),
		  text_cell(work->kernel), text_cell(work->global_items),
		  text_cell(gpu_work_group_items(work)), text_cell(device));
}

static void add_transfer(struct table *table, const struct gpu_work *work, const char *device)
{
	/* The bytes are those of all calls, so a rate needs the time of all. */
	bool has_rate = work->total_ns && work->timed_calls == work->calls;
	double rate = has_rate ? (double)work->bytes * NS_PER_S / work->total_ns : 0;

	table_add(table, cell_if(work->timed_calls, work->total_ns), number_cell(work->calls),
		  number_cell(work->bytes), cell_if(has_rate, MIN(rate, 0x1p63)),
		  table_keep(table, g_strdelimit(g_strdup(work->direction), "_", ' ')),
		  text_cell(device));
}

static const struct gpu_section {
	enum gpu_work_kind kind;
	const char *title, *table;
	const struct column *columns;
	size_t column_count;
	void (*add)(struct table *table, const struct gpu_work *work, const char *device);
} gpu_sections[] = {
	{ GPU_KERNELS, "GPU kernels (sizes in work-items)", "kernels", kernel_columns,
	  G_N_ELEMENTS(kernel_columns), add_kernel },
	{ GPU_TRANSFERS, "GPU transfers", "transfers", transfer_columns,
	  G_N_ELEMENTS(transfer_columns), add_transfer },
};

static void write_left_out(const struct gpu_section *section, const GPtrArray *entries, FILE *out)
{
	uint64_t failed = 0, untimed = 0;

	for (guint i = 0; i < entries->len; i++) {
		const struct gpu_work *work = entries->pdata[i];

		add_to(&failed, work->failed_calls);
		add_to(&untimed, work->calls - work->timed_calls);
	}
	if (entries->len > MAX_GPU_ROWS)
		fprintf(out, "  … and %s more: see rankflame report --table %s\n",
			format_count(entries->len - MAX_GPU_ROWS).text, section->table);
	if (failed)
		fprintf(out, "  The runtime refused another %s.\n",
			format_counted(failed, "call", "calls").text);
	if (untimed)
		fprintf(out, "  The times leave out %s not measured.\n",
			format_counted(untimed, "call that was", "calls that were").text);
}

static void write_gpu_section(const struct profile *profile, const struct gpu_section *section,
			      FILE *out)
{
	g_autoptr(keyed_set) set = gpu_work_collect(profile, NULL, section->kind);
	const GPtrArray *entries = set->entries;

	if (!entries->len)
		return;

	g_autoptr(owned_table) table = table_new(section->columns, section->column_count);
	const char *device = only_device(entries);
	g_autofree char *title = g_strjoin(" on ", section->title, device, NULL);
	g_autofree char *fitted = text_abridge(title, PAGE_WIDTH);

	for (guint i = 0; i < MIN(entries->len, MAX_GPU_ROWS); i++) {
		const struct gpu_work *work = entries->pdata[i];

		section->add(table, work, device ? NULL : work->device);
	}
	fprintf(out, "\n%s\n", fitted);
	table_write_page(table, out);
	write_left_out(section, entries, out);
}

void summary_write_gpu(const struct profile *profile, FILE *out)
{
	for (size_t i = 0; i < G_N_ELEMENTS(gpu_sections); i++)
		write_gpu_section(profile, &gpu_sections[i], out);
}
