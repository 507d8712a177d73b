/* table_jobs.c - a row for each job, and for the rest of each user's processes. */
#include "analyze/job.h"
#include "analyze/job_use.h"
#include "analyze/verdict.h"
#include "base/clock.h"

static const struct column columns[] = {
	{ "job", CELL_TEXT, NULL },
	{ "user", CELL_TEXT, NULL },
	{ "command", CELL_NAME, NULL },
	{ "start", CELL_TEXT, NULL },
	{ "end", CELL_TEXT, NULL },
	{ "ranks", CELL_COUNT, NULL },
	{ "nodes", CELL_COUNT, NULL },
	{ "state", CELL_TEXT, NULL },
	{ "kind", CELL_TEXT, NULL },
	{ "world", CELL_TEXT, NULL },
	{ "uid", CELL_NUMBER, NULL },
	{ "processes", CELL_COUNT, NULL },
	{ "cpu_s", CELL_SECONDS, "cpu" },
	{ "gpu_s", CELL_SECONDS, "gpu" },
	{ "flags", CELL_TEXT, NULL },
	{ "cores", CELL_COUNT, NULL },
	{ "cores_used_pct", CELL_PERCENT, "used" },
	{ "gpus", CELL_COUNT, NULL },
	{ "idle_gpus", CELL_COUNT, "idle" },
	{ "imbalance_pct", CELL_PERCENT, "imbalance" },
	{ "memory_limit_bytes", CELL_BYTES, "memory limit" },
	{ "memory_used_pct", CELL_PERCENT, "used" },
};

static const char *const kind_names[] = {
	[JOB_BATCH] = "batch",
	[JOB_LAUNCH] = "launch",
	[JOB_OTHER] = "other",
};

/* For g_free(): 2026-12-25T04:12:05.123Z, or NULL for 0. */
static char *format_date(int64_t real_ns)
{
	if (!real_ns)
		return NULL;

	g_autoptr(GDateTime) date = g_date_time_new_from_unix_utc(real_ns / NS_PER_S);
	g_autofree char *seconds = g_date_time_format(date, "%FT%T");

	return g_strdup_printf("%s.%03dZ", seconds, (int)(real_ns % NS_PER_S / NS_PER_MS));
}

struct table *jobs_table(const struct profile *profile)
{
	struct table *table = table_new(columns, G_N_ELEMENTS(columns));
	g_autoptr(GArray) verdicts = verdicts_of(profile);

	for (guint i = 0; i < profile->jobs->len; i++) {
		const struct job *job = profile->jobs->pdata[i];
		bool has_ended = !job->has_survivors && !job->has_doubtful_survivors;
		struct job_use use = job_use_of(profile, verdicts, job);

		table_add(table, text_cell(job->id), text_cell(user_name(job)),
			  text_cell(job_command(profile, job)),
			  table_keep(table, format_date(job->start_ns)),
			  table_keep(table, format_date(has_ended ? job->end_ns : 0)),
			  number_cell(job->ranked_count), number_cell(job->node_count),
			  text_cell(job_state(job)), text_cell(kind_names[job->kind]),
			  text_cell(job->world_count == 1 ? job->first_world : NULL),
			  id_cell(job->user ? job->user->uid : STORE_NONE),
			  number_cell(job->members->len), number_cell(job->cpu_ns),
			  cell_if(job->has_gpu_time, job->gpu_ns),
			  table_keep(table, job_use_flags(job, &use)), use.cores, use.cores_used,
			  use.gpus, use.idle_gpus, use.imbalance, use.memory_limit,
			  use.memory_used);
	}
	return table;
}
