#include "analyze/job.h"

#include <string.h>

#include "analyze/application.h"

/* Processes outside any job are background while they use less than this share of the CPU time. */
#define MAX_BACKGROUND_SHARE 0.05

void job_add_member(struct profile *profile, struct job *job, struct member *member)
{
	if (!job->members) {
		job->members = g_ptr_array_new();
		g_ptr_array_add(profile->jobs, job);
	}

	const struct member *last =
		job->members->len ? job->members->pdata[job->members->len - 1] : NULL;

	job->node_count += !last || last->node != member->node;
	g_ptr_array_add(job->members, member);
}

static int64_t uid_of(const struct job *job)
{
	return job->user ? job->user->uid : INT64_MAX;
}

int job_compare(const struct job *a, const struct job *b)
{
	if (a->kind != b->kind)
		return COMPARE(a->kind, b->kind);
	if (a->id != b->id)
		return strverscmp(a->id, b->id);
	if (a->user != b->user)
		return COMPARE(uid_of(a), uid_of(b));
	return g_strcmp0(a->launch, b->launch) ?: COMPARE(a->serial, b->serial);
}

static int compare_jobs(const void *a, const void *b)
{
	return job_compare(*(void *const *)a, *(void *const *)b);
}

static void add_rank(struct job *job, const struct rank *rank)
{
	if (rank->number != NO_RANK) {
		job->first_rank = job->first_rank ?: rank;
		job->runs_several_programs |=
			rank->application->name != job->first_rank->application->name;
		job->ranked_count++;
	} else if (rank->cpu_ns) {
		job->busy_unranked_count++;
	}
	add_to(&job->cpu_ns, rank->cpu_ns);
	add_to(&job->mpi_ns, rank->mpi_ns);
	add_to(&job->gpu_ns, rank->gpu_ns);
	job->has_gpu_work |= rank->has_gpu_work;
	job->has_gpu_time |= rank->has_gpu_time;
}

/* The script that started a user's launch is not a rival to it. */
static bool is_major(const struct profile *profile, const struct job *job,
		     GHashTable *users_with_ranks)
{
	if (job->kind == JOB_BATCH || job->ranked_count)
		return true;
	if (!profile->is_attached || g_hash_table_contains(users_with_ranks, job->user))
		return false;
	return job->has_gpu_work || job->cpu_ns > MAX_BACKGROUND_SHARE * profile->cpu_ns;
}

void jobs_finish(struct profile *profile)
{
	g_autoptr(GHashTable) users_with_ranks = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < profile->ranks->len; i++) {
		const struct rank *rank = profile_rank_at(profile, i);

		add_rank(rank->job, rank);
		if (rank->number != NO_RANK)
			g_hash_table_add(users_with_ranks, (void *)rank->job->user);
	}
	g_ptr_array_sort(profile->jobs, compare_jobs);
	for (guint i = 0; i < profile->jobs->len; i++) {
		struct job *job = profile->jobs->pdata[i];

		job->application = job->first_rank ? job->first_rank->application
						   : application_of(job->members);
		job->is_major = is_major(profile, job, users_with_ranks);
		profile->major_job_count += job->is_major;
	}
}

const char *job_state(const struct job *job)
{
	if (job->has_survivors)
		return "running";
	if (job->has_doubtful_survivors || !job->head_count)
		return "unknown";
	/* Among unrelated processes, one that fails says nothing of the rest. */
	return job->has_failed_launch || (job->has_failed_head && job->head_count == 1)
		       ? "failed"
		       : "finished";
}

const char *job_command(const struct profile *profile, const struct job *job)
{
	bool is_whole_run = !profile->is_attached && profile->job_index->entries->len == 1;

	if (is_whole_run && profile->command && (!job->first_rank || job->runs_several_programs))
		return profile->command;
	return job->application->command;
}
