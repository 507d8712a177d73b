/* summary_work.c - the hottest functions, GPU kernels and transfers of all of a job's ranks. */
#include <string.h>

#include "analyze/gpu_work.h"
#include "analyze/hot_spots.h"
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
	{ "job", CELL_TEXT, "whose" },
};

static const struct column kernel_columns[] = {
	{ "time", CELL_NANOSECONDS, NULL }, { "calls", CELL_COUNT, NULL },
	{ "mean", CELL_NANOSECONDS, NULL }, { "mean queued", CELL_NANOSECONDS, NULL },
	{ "kernel", CELL_NAME, NULL },	    { "global", CELL_TEXT, NULL },
	{ "group", CELL_TEXT, NULL },	    { "device", CELL_TEXT, NULL },
	{ "job", CELL_TEXT, "whose" },
};

static const struct column batch_columns[] = {
	{ "time", CELL_NANOSECONDS, NULL }, { "batches", CELL_COUNT, NULL },
	{ "mean", CELL_NANOSECONDS, NULL }, { "mean queued", CELL_NANOSECONDS, NULL },
	{ "ring", CELL_NAME, NULL },	    { "device", CELL_TEXT, NULL },
	{ "job", CELL_TEXT, "whose" },
};

static const struct column transfer_columns[] = {
	{ "time", CELL_NANOSECONDS, NULL }, { "calls", CELL_COUNT, NULL },
	{ "bytes", CELL_BYTES, NULL },	    { "per second", CELL_BYTES, NULL },
	{ "direction", CELL_TEXT, NULL },   { "device", CELL_NAME, NULL },
	{ "job", CELL_TEXT, "whose" },
};

/* As the list of jobs has it. */
static struct cell job_cell(const struct job *job)
{
	return text_cell(job ? job->id ?: job->launch ?: user_name(job) : NULL);
}

void summary_write_functions(const struct profile *profile, FILE *out)
{
	g_autoptr(keyed_set) spots = hot_spots_collect(profile);
	g_autoptr(owned_table) table = table_new(function_columns, G_N_ELEMENTS(function_columns));
	bool has_mpi = false;

	for (guint i = 0; i < MIN(spots->entries->len, MAX_FUNCTIONS); i++) {
		const struct hot_spot *spot = spots->entries->pdata[i];
		const struct spread *time = &spot->time;
		bool is_compared = !time->spans_jobs && time->slowest->job->ranked_count > 1 &&
				   time->slowest->number != NO_RANK;

		if (i && time->sum < MIN_FUNCTION_SHARE * profile->cpu_ns)
			break;
		has_mpi |= spot->frame->kind == FRAME_MPI;
		table_add(table, percent_cell(time->sum, profile->cpu_ns), number_cell(time->sum),
			  cell_if(is_compared, spread_min(time)), cell_if(is_compared, time->max),
			  text_cell(spot->frame->name), text_cell(spot->frame->module),
			  job_cell(spot->job));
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

#define TIMED_CELLS(work)                                                                         \
	cell_if(gpu_work_has_time(work), (work)->total_ns), number_cell((work)->calls),           \
		cell_if(gpu_work_has_time(work), (work)->total_ns / MAX((work)->timed_calls, 1)), \
		cell_if((work)->queued_calls, (work)->queued_ns / MAX((work)->queued_calls, 1))

static void add_kernel(struct table *table, const struct gpu_work *work, const char *device)
{
	table_add(table, TIMED_CELLS(work), text_cell(work->kernel), text_cell(work->global_items),
		  text_cell(gpu_work_group_items(work)), text_cell(device), job_cell(work->job));
}

static void add_batch(struct table *table, const struct gpu_work *work, const char *device)
{
	table_add(table, TIMED_CELLS(work), text_cell(work->kernel), text_cell(device),
		  job_cell(work->job));
}

static void add_transfer(struct table *table, const struct gpu_work *work, const char *device)
{
	table_add(table, cell_if(work->timed_calls, work->total_ns), number_cell(work->calls),
		  number_cell(work->bytes), gpu_work_rate(work),
		  table_keep(table, g_strdelimit(g_strdup(work->direction), "_", ' ')),
		  text_cell(device), job_cell(work->job));
}

struct gpu_listing {
	enum gpu_work_kind kind;
	const char *table, *singular, *plural;
	const struct column *columns;
	size_t column_count;
	void (*add)(struct table *table, const struct gpu_work *work, const char *device);
};

static const struct gpu_listing kernels = { GPU_KERNELS,    "kernels",
					    "call",	    "calls",
					    kernel_columns, G_N_ELEMENTS(kernel_columns),
					    add_kernel };
static const struct gpu_listing batches = { GPU_KERNELS, "kernels",	"batch",
					    "batches",	 batch_columns, G_N_ELEMENTS(batch_columns),
					    add_batch };
static const struct gpu_listing transfers = { GPU_TRANSFERS,	"transfers",
					      "call",		"calls",
					      transfer_columns, G_N_ELEMENTS(transfer_columns),
					      add_transfer };

static const struct gpu_section {
	const struct gpu_listing *listing;
	const char *timing, *title;
} gpu_sections[] = {
	{ &kernels, TIMING_DEVICE, "GPU kernels (sizes in work-items)" },
	{ &kernels, TIMING_SAMPLED, "GPU kernels (sizes in work-items)" },
	{ &kernels, TIMING_NONE, "GPU kernels (sizes in work-items)" },
	{ &transfers, TIMING_DEVICE, "GPU transfers" },
	{ &transfers, TIMING_SAMPLED, "GPU transfers" },
	{ &transfers, TIMING_NONE, "GPU transfers" },
	{ &batches, TIMING_DRIVER, "GPU batches (of unnamed kernels or copies)" },
};

/* Whatever a damaged store calls it, work must show up in some section. */
static bool is_in_section(const struct gpu_work *work, const struct gpu_section *section)
{
	bool is_known = !g_strcmp0(work->timing, TIMING_DRIVER) ||
			!g_strcmp0(work->timing, TIMING_SAMPLED) ||
			!g_strcmp0(work->timing, TIMING_NONE);

	return !strcmp(is_known ? work->timing : TIMING_DEVICE, section->timing);
}

struct gpu_sums {
	uint64_t failed, timed, untimed;
	bool repeats_device_time;
};

static struct gpu_sums sum_up(const GPtrArray *entries)
{
	struct gpu_sums sums = { 0 };

	for (guint i = 0; i < entries->len; i++) {
		const struct gpu_work *work = entries->pdata[i];

		add_to(&sums.failed, work->failed_calls);
		add_to(&sums.timed, work->timed_calls);
		add_to(&sums.untimed, work->calls - work->timed_calls);
		sums.repeats_device_time |= work->repeats_device_time;
	}
	return sums;
}

static void write_left_out(const struct gpu_listing *listing, guint count,
			   const struct gpu_sums *sums, FILE *out)
{
	if (count > MAX_GPU_ROWS)
		fprintf(out, "  … and %s more: see rankflame report --table %s\n",
			format_count(count - MAX_GPU_ROWS).text, listing->table);
	if (sums->failed)
		fprintf(out, "  The runtime refused another %s.\n",
			format_counted(sums->failed, listing->singular, listing->plural).text);
	if (sums->timed && sums->untimed)
		fprintf(out, "  The times leave out %s that %s not measured.\n",
			format_counted(sums->untimed, listing->singular, listing->plural).text,
			sums->untimed == 1 ? "was" : "were");
	if (sums->repeats_device_time)
		fputs("  These include work that the device timed too, which a rank's GPU time "
		      "counts once.\n",
		      out);
}

static void write_gpu_title(const struct gpu_section *section, const char *device, bool is_timed,
			    FILE *out)
{
	g_autofree char *timing = !is_timed ? g_strdup(", counted but not timed")
				  : strcmp(section->timing, TIMING_SAMPLED) != 0
					  ? g_strconcat(", timed by the ", section->timing, NULL)
					  : g_strdup(", with times estimated by sampling");
	g_autofree char *title = g_strjoin(" on ", section->title, device, NULL);
	g_autofree char *fitted = text_abridge(title, PAGE_WIDTH - text_width(timing));

	fprintf(out, "\n%s%s\n", fitted, timing);
}

static void write_gpu_section(const struct profile *profile, const struct gpu_section *section,
			      FILE *out)
{
	const struct gpu_listing *listing = section->listing;
	g_autoptr(keyed_set) set = gpu_work_collect(profile, NULL, listing->kind);
	g_autoptr(GPtrArray) entries = g_ptr_array_new();

	for (guint i = 0; i < set->entries->len; i++)
		if (is_in_section(set->entries->pdata[i], section))
			g_ptr_array_add(entries, set->entries->pdata[i]);
	if (!entries->len)
		return;

	g_autoptr(owned_table) table = table_new(listing->columns, listing->column_count);
	const char *device = only_device(entries);
	struct gpu_sums sums = sum_up(entries);

	for (guint i = 0; i < MIN(entries->len, MAX_GPU_ROWS); i++) {
		const struct gpu_work *work = entries->pdata[i];

		listing->add(table, work, device ? NULL : work->device);
	}
	write_gpu_title(section, device, sums.timed, out);
	table_write_page(table, out);
	write_left_out(listing, entries->len, &sums, out);
}

void summary_write_gpu(const struct profile *profile, FILE *out)
{
	for (size_t i = 0; i < G_N_ELEMENTS(gpu_sections); i++)
		write_gpu_section(profile, &gpu_sections[i], out);
}

const char *gpu_time_heading(const struct profile *profile)
{
	if (profile->has_sampled_time)
		return "gpu (estimated)";
	if (!profile->has_driver_time)
		return "gpu";
	return profile->has_device_time ? "gpu (device or driver)" : "gpu (driver)";
}
