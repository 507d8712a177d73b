/* export.c - write a recording's stacks for a viewer or another tool. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/selection.h"
#include "output/pprof.h"
#include "output/rocprof.h"
#include "output/units.h"

static const struct format {
	struct choice choice;
	file_filler *write; /* NULL for rocprof's, which are several files */
} formats[] = {
	{ { "folded", "a line for each stack, in microseconds or bytes" }, folded_write },
	{ { "svg", "a flame graph with zoom and search, for a browser" }, flame_graph_write },
	{ { "pprof", "every metric, with job and rank as labels" }, pprof_write },
	{ { "rocprof", "rocprof's and rocprofv3's CSV files, in the folder of -o" }, NULL },
};

static const struct metric_choice {
	struct choice choice;
	enum measure measure;
	enum need need;
} metrics[] = {
	{ { "cpu", "sampled CPU time (the default)" }, MEASURE_CPU, NEEDS_SAMPLES },
	{ { "gpu", "GPU time, on top of the code that asked for it" },
	  MEASURE_GPU,
	  NEEDS_GPU_TIME },
	{ { "launches", "the number of GPU launches, likewise, timed or not" },
	  MEASURE_LAUNCHES,
	  NEEDS_GPU_WORK },
	{ { "peak", "bytes of heap and mappings held at each rank's peak" },
	  MEASURE_PEAK,
	  NEEDS_MEMORY },
	{ { "allocated", "those bytes in all, freed or not" }, MEASURE_ALLOCATED, NEEDS_MEMORY },
	{ { "live", "those that were still held at the end" }, MEASURE_LIVE, NEEDS_MEMORY },
	{ { "resident", "resident bytes at their peak, by who first touched them" },
	  MEASURE_RESIDENT,
	  NEEDS_MEMORY },
	{ { "device", "bytes of GPU buffers at their peak" }, MEASURE_DEVICE, NEEDS_BUFFERS },
};

static const struct grouping_choice {
	struct choice choice;
	enum grouping grouping;
} groupings[] = {
	{ { "job", "job_88@USER;main;..." }, GROUP_JOBS },
	{ { "rank", "rank_3;main;..." }, GROUP_RANKS },
	{ { "process", "rank_3;PROGRAM_PID;main;..." }, GROUP_PROCESSES },
	{ { "thread", "rank_3;PROGRAM_PID;THREAD_TID;main;..." }, GROUP_THREADS },
};

static void print_help(void)
{
	puts("Usage: rankflame export --format FORMAT [options] [selection] DIR...\n\n"
	     "Writes the stacks of a recording, or each run of its GPU kernels.\n\n"
	     "  --format FORMAT    what to write:");
	print_choices(CHOICES("format", formats));
	puts("  --metric NAME      what a stack's width is:");
	print_choices(CHOICES("metric", metrics));
	puts("  --by UNIT          keep stacks apart instead of merging them:");
	print_choices(CHOICES("grouping", groupings));
}

static bool choose_view(struct tree_view *view, enum need *need, const char *metric_name,
			const char *by)
{
	const struct metric_choice *metric = choose(CHOICES("metric", metrics), metric_name);
	const struct grouping_choice *grouping =
		metric && by ? choose(CHOICES("grouping", groupings), by) : NULL;

	if (!metric || (by && !grouping))
		return false;
	view->measure = metric->measure;
	*need = metric->need;
	view->grouping = grouping ? grouping->grouping : GROUP_NOTHING;
	return true;
}

static int export_for_rocprof(struct reading *reading, bool has_view)
{
	if (has_view) {
		complain("rocprof's files hold each rank's kernels and no stacks: leave out "
			 "--metric and --by");
		return EXIT_USAGE;
	}
	if (!reading->output || !*reading->output || !strcmp(reading->output, "-")) {
		complain("rocprof's format is several files for each rank: name a folder with -o");
		return EXIT_USAGE;
	}
	reading->selection.keeps_stores = true;

	g_autoptr(owned_profile) profile = reading_load(reading);
	uint64_t left_out = 0;
	struct error err;

	if (!profile)
		return EXIT_FAILURE;
	reading_remark(profile, NEEDS_NOTHING);
	signal(SIGXFSZ, SIG_IGN);

	int code = rocprof_write(profile, reading->output, &left_out, &err);

	progress_clear();
	if (code)
		complain("%s", err.text);
	else if (left_out)
		complain("the files leave out %s that no device timed: see --table kernels",
			 format_counted(left_out, "launch", "launches").text);
	if (!code && profile->has_lost_gpu_work)
		complain(
			"some GPU work was not recorded, and is not in the files: see the summary");
	return code ? EXIT_FAILURE : EXIT_SUCCESS;
}

int export_command(int argc, char **argv)
{
	const char *format_name = NULL, *metric = NULL, *by = NULL;
	const struct own_option options[] = {
		{ "format", &format_name }, { "metric", &metric }, { "by", &by }, { 0 }
	};
	cleanup(reading_release) struct reading reading = { 0 };
	struct tree_view view = { 0 };
	enum need need;
	int status = reading_parse(&reading, argc, argv, options, print_help);

	if (status != READING_CONTINUES)
		return status;

	const struct format *format = choose(CHOICES("format", formats), format_name);

	if (format && !format->write)
		return export_for_rocprof(&reading, metric || by);
	if (!format || !choose_view(&view, &need, metric ?: metrics[0].choice.name, by))
		return EXIT_USAGE;

	g_autoptr(owned_profile) profile = reading_load(&reading);

	if (!profile)
		return EXIT_FAILURE;
	reading_remark(profile, need);
	view.profile = profile;
	return reading_write(&reading, format->write, &view);
}
