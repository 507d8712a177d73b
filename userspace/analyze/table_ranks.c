/* table_ranks.c - a row for each rank, and for each process that has none. */
#include "analyze/table.h"

static const struct column columns[] = {
	{ "rank", CELL_NUMBER, NULL },
	{ "host", CELL_TEXT, NULL },
	{ "pid", CELL_NUMBER, NULL },
	{ "command", CELL_NAME, NULL },
	{ "cpu_s", CELL_SECONDS, "cpu" },
	{ "mpi_s", CELL_SECONDS, "mpi" },
	{ "gpu_s", CELL_SECONDS, "gpu" },
	{ "peak_rss_bytes", CELL_BYTES, "peak memory" },
	{ "samples", CELL_COUNT, NULL },
	{ "lost_samples", CELL_COUNT, "lost" },
	{ "complete_stacks_pct", CELL_PERCENT, "complete stacks" },
	{ "processes", CELL_COUNT, NULL },
	{ "job", CELL_TEXT, NULL },
	{ "world", CELL_TEXT, NULL },
	{ "user", CELL_TEXT, NULL },
	{ "gpu_timing", CELL_TEXT, "gpu timing" },
	{ "total_rss_bytes", CELL_BYTES, "all processes" },
	{ "oom_killed", CELL_NUMBER, "oom killed" },
};

static const char *gpu_timing(const struct rank *rank)
{
	if (rank->has_sampled_time)
		return TIMING_SAMPLED;
	if (rank->has_driver_time)
		return rank->has_device_time ? TIMING_DEVICE "+" TIMING_DRIVER : TIMING_DRIVER;
	return rank->has_device_time ? TIMING_DEVICE : rank->has_gpu_work ? TIMING_NONE : NULL;
}

struct table *ranks_table(const struct profile *profile)
{
	struct table *table = table_new(columns, G_N_ELEMENTS(columns));

	for (guint i = 0; i < profile->ranks->len; i++) {
		const struct rank *rank = profile_rank_at(profile, i);
		const struct member *application = rank->application;
		const struct rank_memory *memory = &rank->memory;

		table_add(table, id_cell(rank->number), text_cell(application->node->host),
			  id_cell(application->pid), text_cell(application->command),
			  number_cell(rank->cpu_ns), number_cell(rank->mpi_ns),
			  cell_if(rank->has_gpu_time, rank->gpu_ns),
			  cell_if(memory->peak_rss_bytes, memory->peak_rss_bytes),
			  number_cell(rank->samples), number_cell(rank->lost_samples),
			  percent_cell(rank->samples - rank->cut_samples, rank->samples),
			  number_cell(rank->members->len), text_cell(rank->job->id),
			  text_cell(rank->world), text_cell(user_name(rank->job)),
			  text_cell(gpu_timing(rank)),
			  cell_if(memory->total_rss_bytes, memory->total_rss_bytes),
			  cell_if(memory->peak_rss_bytes, memory->oom_victim != NULL));
	}
	return table;
}
