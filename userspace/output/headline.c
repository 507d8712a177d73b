#include "output/headline.h"

#include <inttypes.h>

#include "analyze/job.h"
#include "analyze/selection.h"
#include "base/clock.h"
#include "base/moment.h"
#include "output/layout.h"
#include "output/summary.h"
#include "output/units.h"

#define MAX_LABEL_WIDTH 60

/* The major one, or else the busiest; NULL if there are no processes. */
static const struct job *main_job(const struct profile *profile)
{
	const struct job *best = NULL;

	for (guint i = 0; i < profile->jobs->len; i++) {
		const struct job *job = profile->jobs->pdata[i];

		if (!best || (COMPARE(job->is_major, best->is_major)
				      ?: COMPARE(job->cpu_ns, best->cpu_ns)) > 0)
			best = job;
	}
	return best;
}

static char *count_jobs(const struct profile *profile)
{
	g_autoptr(GHashTable) users = g_hash_table_new(NULL, NULL);
	guint jobs = 0;

	for (guint i = 0; i < profile->jobs->len; i++) {
		const struct job *job = profile->jobs->pdata[i];

		if (!job->is_major)
			continue;
		g_hash_table_add(users, (void *)job->user);
		jobs += job->kind != JOB_OTHER;
	}

	struct figure owners = format_counted(g_hash_table_size(users), "user", "users");

	if (!jobs)
		return g_strdup_printf("the processes of %s", owners.text);
	return g_strdup_printf("%s%s of %s", format_counted(jobs, "job", "jobs").text,
			       jobs < profile->major_job_count ? " and other processes" : "",
			       owners.text);
}

static const char *command_of(const struct profile *profile, const struct rank *rank)
{
	if (rank)
		return rank->application->command;
	if (profile->is_attached)
		return profile->jobs->len ? job_command(profile, main_job(profile)) : "no process";

	const struct member *first =
		profile->ranked_count ? profile_rank_at(profile, 0)->application : NULL;

	for (guint i = 1; i < profile->ranked_count && first && profile->command; i++)
		if (profile_rank_at(profile, i)->application->name != first->name)
			first = NULL;
	return first ? first->command : profile->command ?: UNKNOWN_NAME;
}

char *headline_command(const struct profile *profile, const struct rank *rank, size_t width)
{
	if (!rank && has_several_jobs(profile))
		return count_jobs(profile);

	const char *command = command_of(profile, rank);

	/* The program's directory is the first thing to go. */
	return text_abridge(text_width(command) > width ? without_directory(command) : command,
			    width);
}

static void append_ranks(GString *text, const struct profile *profile)
{
	guint worlds = 1;

	for (guint i = 1; i < profile->ranked_count; i++)
		worlds += !in_same_world(profile_rank_at(profile, i - 1),
					 profile_rank_at(profile, i));

	int64_t size = profile_rank_at(profile, 0)->world_size;

	if (worlds == 1 && !has_several_jobs(profile) && size > profile->ranked_count)
		g_string_append_printf(text, "%s of %s ranks",
				       format_count(profile->ranked_count).text,
				       format_count(size).text);
	else
		g_string_append(text, format_counted(profile->ranked_count, "rank", "ranks").text);
	if (worlds > 1 && !has_several_jobs(profile))
		g_string_append_printf(text, " in %u worlds", worlds);
}

static guint count_nodes(const struct profile *profile)
{
	g_autoptr(GHashTable) nodes = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < (profile->ranked_count ?: profile->ranks->len); i++)
		g_hash_table_add(nodes, (void *)profile_rank_at(profile, i)->application->node);
	return g_hash_table_size(nodes) ?: profile->nodes->len;
}

/* Nothing for processes outside any job that are mixed with other users'. */
static void append_owner(GString *text, const struct profile *profile, const struct job *job)
{
	if (!job || (job->kind == JOB_OTHER && profile->jobs->len > 1))
		return;

	g_autofree char *label = job->id ? headline_job(job) : NULL;
	g_autofree char *user = job->user ? text_abridge(user_name(job), MAX_LABEL_WIDTH) : NULL;

	if (label)
		g_string_append_printf(text, "%s" SEPARATOR, label);
	else if (user)
		g_string_append_printf(text, "user %s" SEPARATOR, user);
}

char *headline_scope(const struct profile *profile, const struct rank *rank)
{
	GString *text = g_string_new(NULL);

	if (profile->is_attached && (rank || !has_several_jobs(profile)))
		append_owner(text, profile, rank ? rank->job : main_job(profile));
	if (rank) {
		g_string_append_printf(text, "rank %" PRId64 " on %s", rank->number,
				       rank->application->node->host);
	} else {
		if (profile->ranked_count)
			append_ranks(text, profile);
		else
			g_string_append(
				text,
				format_counted(profile->ranks->len, "process", "processes").text);
		g_string_append_printf(text, " on %s",
				       format_counted(count_nodes(profile), "node", "nodes").text);
	}
	return g_string_free(text, false);
}

char *headline_duration(const struct profile *profile)
{
	struct figure duration = format_time(profile->duration_ns);

	if (!profile->is_attached)
		return g_strdup(duration.text);
	if (profile->is_history)
		return g_strdup_printf("%s of the daemon's history", duration.text);

	g_autofree char *options = text_abridge(profile->command ?: "", MAX_LABEL_WIDTH);

	return g_strdup_printf("attached%s%s for %s", *options ? " with " : "", options,
			       duration.text);
}

char *headline_span(const struct profile *profile)
{
	g_autofree char *asked = selection_format_span(profile->since_ns, profile->until_ns);
	g_autofree char *found = moment_format_span(profile->start_ns, profile->end_ns);
	bool is_as_asked = llabs(profile->start_ns - profile->since_ns) < NS_PER_S &&
			   llabs(profile->end_ns - profile->until_ns) < NS_PER_S;
	bool is_wider = profile->start_ns < profile->since_ns ||
			(profile->until_ns && profile->end_ns > profile->until_ns);

	if (!asked)
		return profile->is_history ? g_strconcat("from ", found, NULL) : NULL;
	if (is_as_asked)
		return g_steal_pointer(&asked);
	return g_strdup_printf("asked %s; this is from %s%s", asked, found,
			       is_wider ? ", since the history is thinned there" : "");
}

char *headline_quality(const struct profile *profile, const struct rank *rank)
{
	uint64_t samples = rank ? rank->samples : profile->samples;
	uint64_t cut = rank ? rank->cut_samples : profile->cut_samples;
	GString *text = g_string_new(format_counted(samples, "sample", "samples").text);

	g_string_append_printf(
		text, ", %s lost",
		format_count(rank ? rank->lost_samples : profile->lost_samples).text);
	if (!rank && summary_unsampled_ns(profile) >= NOTABLE_UNSAMPLED_NS)
		g_string_append_printf(text, ", %s unsampled",
				       format_time(summary_unsampled_ns(profile)).text);
	if (samples)
		g_string_append_printf(text, ", %s complete stacks",
				       format_share((double)(samples - cut) / samples).text);
	return g_string_free(text, false);
}

const struct node *headline_interruption(const struct profile *profile)
{
	for (guint i = 0; i < profile->nodes->len; i++) {
		const struct node *node = profile->nodes->pdata[i];

		if (node->interruption)
			return node;
	}
	return NULL;
}

char *headline_job(const struct job *job)
{
	const char *kind = job->id		     ? "job "
			   : job->launch	     ? "world "
			   : job->kind == JOB_LAUNCH ? "the launch"
						     : "processes";
	g_autofree char *name = text_abridge(job->id ?: job->launch ?: "", MAX_LABEL_WIDTH);
	g_autofree char *user = text_abridge(user_name(job) ?: "", MAX_LABEL_WIDTH);

	return g_strconcat(kind, name, *user ? " of " : "", user, NULL);
}

char *headline_world(const struct profile *profile, const struct rank *rank)
{
	g_autofree char *world = text_abridge(rank->world ?: rank->world_label, MAX_LABEL_WIDTH);
	bool has_siblings = rank->job->world_count > 1;

	if (!has_several_jobs(profile))
		return has_siblings ? g_strconcat("world ", world, NULL) : NULL;

	g_autofree char *job = headline_job(rank->job);

	return g_strjoin(", world ", job, has_siblings ? world : NULL, NULL);
}
