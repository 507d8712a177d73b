#include "collect/attachment.h"

#include <errno.h>
#include <signal.h>

#include "analyze/rank_list.h"
#include "collect/attach_source.h"
#include "output/units.h"

/* One that forks without pause must not keep us from beginning. */
#define FIRST_SEARCHES_MAX 4
#define RANGES_LISTED_MAX 8

struct census {
	unsigned int followed, recorded, sruns;
	GArray *ranks; /* the numbers of all that are followed, as a rank list */
	unsigned int rank_count, recorded_rank_count;
};

static int compare_numbers(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

static struct census take_census(const struct processes *processes)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GArray) numbers = g_array_new(false, false, sizeof(int64_t));
	struct census census = { .ranks = g_array_new(false, false, sizeof(struct rank_range)) };

	for (size_t i = 0; i < processes->current->len; i++) {
		const struct process *process = processes->current->pdata[i];
		const struct rank_claim *rank = role_rank(process->role);

		if (process->forget_ns || process->is_outside)
			continue;
		census.followed++;
		census.recorded += !process->is_left_out;
		census.sruns += !g_strcmp0(process->row.name, "srun");
		if (!rank || !g_hash_table_add(seen, g_strdup_printf("%s %" G_GINT64_FORMAT,
								     rank->world, rank->rank)))
			continue;
		census.recorded_rank_count += !process->is_left_out;
		g_array_append_val(numbers, rank->rank);
	}
	census.rank_count = numbers->len;
	g_array_sort(numbers, compare_numbers);
	for (size_t i = 0; i < numbers->len; i++)
		rank_list_append(census.ranks, g_array_index(numbers, int64_t, i));
	return census;
}

/* Returns how many processes it took up. */
static unsigned int search(struct session *session)
{
	attach_source_ask_to_search(session->attach);
	loop_round(session->loop);

	unsigned int count = attach_source_newcomers(session->attach);

	if (count)
		loop_round(session->loop);
	return count;
}

static int check_census(const struct census *census, const struct collector_options *options,
			struct error *err)
{
	g_autofree char *ranks = rank_list_format(census->ranks, RANGES_LISTED_MAX);

	if (!census->followed && options->scope->kind != SCOPE_CGROUP && !options->scope->waits)
		return fail(
			err, -ESRCH,
			"the job ended while rankflame was attaching to it: start one this short "
			"with 'rankflame record -- COMMAND'");
	if (census->rank_count && !census->recorded_rank_count)
		return fail(err, -ESRCH,
			    "none of the ranks that --ranks names is here: choose among %s", ranks);
	return 0;
}

static bool waits_for_more(const struct session *session, const struct collector_options *options)
{
	return options->scope->kind == SCOPE_ALL || options->scope->waits ||
	       (options->scope->kind == SCOPE_CGROUP &&
		(options->duration_ns || !session->recording->processes->last_process) &&
		g_file_test(options->scope->cgroup, G_FILE_TEST_IS_DIR));
}

static char *greet(const struct census *census, const struct collector_options *options)
{
	GString *text = g_string_new("attached to ");

	if (census->rank_count)
		g_string_append_printf(
			text, "%s in ",
			format_counted(census->recorded_rank_count, "rank", "ranks").text);
	g_string_append(text, format_counted(census->recorded, "process", "processes").text);
	if (options->ranks && !census->rank_count)
		g_string_append(text, " (--ranks takes only ranks, and there is none yet)");
	if (options->duration_ns)
		g_string_append_printf(text, ", for %s", format_time(options->duration_ns).text);
	else if (options->scope->kind != SCOPE_ALL && !options->scope->waits)
		g_string_append(text, ", until the job ends");
	g_string_append(text, "; Ctrl-C stops the recording");
	return g_string_free(text, false);
}

int attachment_begin(struct session *session, const struct collector_options *options,
		     char **greeting, struct error *err)
{
	/* A child that was forked just before its parent was taken up is found the next time. */
	for (int i = 0; i < FIRST_SEARCHES_MAX && search(session); i++)
		;

	struct census census = take_census(session->recording->processes);
	int code = attach_source_trouble(session->attach, err);

	if (!code && !(code = check_census(&census, options, err)))
		*greeting = greet(&census, options);
	g_array_unref(census.ranks);
	if (census.sruns && !census.rank_count && options->scope->kind == SCOPE_PIDS)
		recording_note(session->recording,
			       "The ranks that srun starts are not its descendants, so they are "
			       "unseen: attach with --job, on one of the job's nodes.");
	return code;
}

/* An exit event can be lost, and must not then be waited for. */
static bool has_living_process(const struct processes *processes)
{
	for (size_t i = 0; i < processes->current->len; i++) {
		const struct process *process = processes->current->pdata[i];

		if (!process->forget_ns && !process->is_outside &&
		    (!kill(process->pid, 0) || errno != ESRCH))
			return true;
	}
	return false;
}

bool attachment_is_over(struct session *session, const struct collector_options *options)
{
	const struct processes *processes = session->recording->processes;

	if (has_living_process(processes) || waits_for_more(session, options))
		return false;
	/* The last fork may not have been handled yet, and a job can be joined from outside. */
	if (options->scope->kind == SCOPE_PIDS)
		loop_round(session->loop);
	else
		search(session);
	return !has_living_process(processes);
}
