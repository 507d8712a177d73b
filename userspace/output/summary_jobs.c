/* summary_jobs.c - the jobs side by side, where their ranks must not be. */
#include <string.h>

#include "analyze/job.h"
#include "output/layout.h"
#include "output/summary.h"
#include "output/table_formats.h"

#define MAX_ROWS 12
#define MAX_EXAMPLE_WIDTH 200

static const struct column job_columns[] = {
	{ "job", CELL_TEXT, NULL },	{ "world", CELL_TEXT, NULL },
	{ "user", CELL_TEXT, NULL },	{ "ranks", CELL_COUNT, NULL },
	{ "cpu", CELL_SECONDS, NULL },	{ "mpi", CELL_SECONDS, NULL },
	{ "gpu", CELL_SECONDS, NULL },	{ "state", CELL_TEXT, NULL },
	{ "command", CELL_NAME, NULL },
};
#define GPU_COLUMN 6

static int compare_weight(const void *a, const void *b)
{
	const struct job *first = *(void *const *)a, *second = *(void *const *)b;

	return COMPARE(second->is_major, first->is_major) ?: COMPARE(second->cpu_ns, first->cpu_ns);
}

static char *describe(const struct profile *profile, const struct job *job)
{
	if (job->kind != JOB_OTHER || job->members->len == 1)
		return g_strdup(without_directory(job_command(profile, job)));
	return g_strdup_printf(
		"%s and %s", job->application->name,
		format_counted(job->members->len - 1, "other process", "other processes").text);
}

static void add_job(struct table *table, const struct profile *profile, const struct job *job)
{
	table_add(table, text_cell(job->id), text_cell(job->launch), text_cell(user_name(job)),
		  cell_if(job->ranked_count, job->ranked_count), number_cell(job->cpu_ns),
		  cell_if(job->mpi_ns, job->mpi_ns), cell_if(job->has_gpu_time, job->gpu_ns),
		  text_cell(job_state(job)), table_keep(table, describe(profile, job)));
}

static void write_rest(const GPtrArray *jobs, guint shown, FILE *out)
{
	uint64_t processes = 0, cpu_ns = 0;

	for (guint i = shown; i < jobs->len; i++) {
		const struct job *job = jobs->pdata[i];

		processes += job->members->len;
		add_to(&cpu_ns, job->cpu_ns);
	}
	if (processes)
		print_paragraph(
			out, 2,
			"  … and %s, with %s of CPU time: see rankflame report --table jobs",
			format_counted(processes, "more process", "more processes").text,
			format_time(cpu_ns).text);
}

static void append_option(GString *options, const char *option, const char *value)
{
	bool is_plain =
		*value && !value[strspn(value, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-@+:,")];
	g_autofree char *word = is_plain ? g_strdup(value) : g_shell_quote(value);

	g_string_append_printf(options, " %s %s", option, word);
}

/* For g_free(): the options that select this job, each after a space. */
static char *options_for(const struct profile *profile, const struct job *job)
{
	GString *options = g_string_new(NULL);
	bool needs_user = !job->id && !job->launch;

	for (guint i = 0; i < profile->jobs->len; i++) {
		const struct job *other = profile->jobs->pdata[i];

		needs_user |= other != job && other->id == job->id && other->launch == job->launch;
	}
	if (job->id || job->launch)
		append_option(options, job->id ? "--job" : "--world", job->id ?: job->launch);
	if (needs_user && job->user)
		append_option(options, "--user", user_name(job));
	return g_string_free(options, false);
}

void summary_write_jobs(const struct profile *profile, FILE *out)
{
	struct column columns[G_N_ELEMENTS(job_columns)];
	g_autoptr(owned_table) table =
		table_new(memcpy(columns, job_columns, sizeof(columns)), G_N_ELEMENTS(columns));
	g_autoptr(GPtrArray) jobs = g_ptr_array_new();
	guint shown = MIN(profile->major_job_count, MAX_ROWS);

	g_ptr_array_extend(jobs, profile->jobs, NULL, NULL);
	g_ptr_array_sort(jobs, compare_weight);
	columns[GPU_COLUMN].heading = gpu_time_heading(profile);
	for (guint i = 0; i < shown; i++)
		add_job(table, profile, jobs->pdata[i]);
	fputc('\n', out);
	table_write_page(table, out);
	write_rest(jobs, shown, out);

	g_autofree char *options = options_for(profile, jobs->pdata[0]);
	g_autofree char *example = text_abridge(options, MAX_EXAMPLE_WIDTH);

	fputc('\n', out);
	print_paragraph(out, 2,
			"Select one with --job, --world or --user, as in: rankflame report%s%s",
			example, profile->is_history ? "" : " DIR");
}
