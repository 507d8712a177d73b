/* report.c - print the summary or a table of a recording. */
#include <stdlib.h>

#include "base/cleanup.h"
#include "cli/commands.h"
#include "cli/selection.h"
#include "output/summary.h"
#include "output/table_formats.h"

static const struct table_kind {
	struct choice choice;
	struct table *(*make)(const struct profile *profile);
	enum need need;
} tables[] = {
	{ { "ranks", "CPU, MPI and GPU time of each rank" }, ranks_table, NEEDS_SAMPLES },
	{ { "functions", "CPU time of each function, and how ranks differ" },
	  functions_table,
	  NEEDS_SAMPLES },
	{ { "lines", "CPU time of each source line" }, lines_table, NEEDS_SAMPLES },
	{ { "kernels", "GPU kernels, or the driver's batches, by rank and device" },
	  kernels_table,
	  NEEDS_GPU_WORK },
	{ { "transfers", "GPU buffer copies by rank, device and direction" },
	  transfers_table,
	  NEEDS_GPU_WORK },
	{ { "gpu_activity", "how busy each rank kept each GPU" },
	  gpu_activity_table,
	  NEEDS_GPU_ACTIVITY },
	{ { "gpu_gaps", "a GPU's idle gaps, by the work that ended them" },
	  gpu_gaps_table,
	  NEEDS_GPU_ACTIVITY },
	{ { "gpu_idle", "the host code that ran during those gaps" },
	  gpu_idle_table,
	  NEEDS_GPU_ACTIVITY },
	{ { "gpu_waits", "the calls in which the host waited for a GPU" },
	  gpu_waits_table,
	  NEEDS_GPU_WAITS },
	{ { "gpu_placement", "which ranks share each GPU, and which GPUs are idle" },
	  gpu_placement_table,
	  NEEDS_DEVICES },
	{ { "memory", "the code that held each rank's memory at its peak" },
	  memory_table,
	  NEEDS_MEMORY },
	{ { "memory_readings", "each process's resident size over time" },
	  memory_readings_table,
	  NEEDS_MEMORY },
	{ { "jobs", "each job, with its user, times and state" }, jobs_table, NEEDS_NOTHING },
	{ { "nodes", "each node's CPU, memory, GPUs, state and clock" },
	  nodes_table,
	  NEEDS_NOTHING },
	{ { "devices", "each GPU's load, memory, clock and power" }, devices_table, NEEDS_DEVICES },
	{ { "device_readings", "the same, over time" }, device_readings_table, NEEDS_DEVICES },
	{ { "device_shares", "each rank's time and memory on each GPU" },
	  device_shares_table,
	  NEEDS_DEVICES },
};

static const struct format {
	struct choice choice;
	void (*write)(const struct table *table, FILE *out);
} formats[] = {
	{ { "text", "aligned, in human units (the default)" }, table_write_text },
	{ { "csv", "with one header line" }, table_write_csv },
	{ { "json", "an array of objects" }, table_write_json },
};

struct report {
	const struct profile *profile;
	const struct table_kind *table; /* NULL for the summary */
	const struct format *format;
};

static void print_help(void)
{
	puts("Usage: rankflame report [--table NAME] [--format FORMAT] [selection] DIR...\n\n"
	     "Prints the summary of a recording, or one of its tables.\n\n"
	     "  --table NAME       a table instead of the summary:");
	print_choices(CHOICES("table", tables));
	puts("  --format FORMAT    the table's format:");
	print_choices(CHOICES("format", formats));
}

static void write_report(const void *subject, FILE *out)
{
	const struct report *report = subject;

	if (!report->table) {
		summary_write(report->profile, out);
		return;
	}

	g_autoptr(owned_table) table = report->table->make(report->profile);

	report->format->write(table, out);
}

static bool choose_report(struct report *report, const char *table, const char *format)
{
	if (table && !(report->table = choose(CHOICES("table", tables), table)))
		return false;
	report->format = choose(CHOICES("format", formats), format);
	if (!report->format || table || report->format == &formats[0])
		return report->format != NULL;
	complain("the summary is text only: for %s, choose a table, such as --table ranks", format);
	return false;
}

static void remark_on_clocks(const struct profile *profile)
{
	guint unknown = 0;

	for (guint i = 0; i < profile->nodes->len; i++)
		unknown += ((const struct node *)profile->nodes->pdata[i])->clock_error_ns < 0;
	if (unknown && profile->nodes->len > 1)
		complain("the clocks of %u of the %u nodes were not synchronised, so their times "
			 "may be off by any amount: see --table nodes",
			 unknown, profile->nodes->len);
}

int report_command(int argc, char **argv)
{
	const char *table = NULL, *format = formats[0].choice.name;
	const struct own_option options[] = { { "table", &table }, { "format", &format }, { 0 } };
	cleanup(reading_release) struct reading reading = { 0 };
	struct report report = { 0 };
	int status = reading_parse(&reading, argc, argv, options, print_help);

	if (status != READING_CONTINUES)
		return status;
	if (!choose_report(&report, table, format))
		return EXIT_USAGE;
	reading.selection.is_overview = !report.table;

	g_autoptr(owned_profile) profile = reading_load(&reading);

	if (!profile)
		return EXIT_FAILURE;
	if (report.table)
		reading_remark(profile, report.table->need);
	if (report.table && (report.table->make == memory_readings_table ||
			     report.table->make == device_readings_table))
		remark_on_clocks(profile);
	report.profile = profile;
	return reading_write(&reading, write_report, &report);
}
