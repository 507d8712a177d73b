/* job_placement.c - find the user and the job of each process of one node. */
#include <inttypes.h>

#include "analyze/job.h"

#define ROOT_UID 0

struct place {
	const struct process_row *row;
	struct place *parent;
	int64_t uid; /* of the user that it counts for; negative if unknown */
	const char *launch;
	bool leads_to_rank; /* it is a rank's process, or an ancestor of one */
};

static const char *stored_name(const GArray *users, int64_t uid)
{
	for (guint i = 0; i < users->len; i++) {
		const struct user_row *row = &g_array_index(users, struct user_row, i);

		if (row->uid == uid && row->name && *row->name)
			return row->name;
	}
	return NULL;
}

/* One node may fail to name a uid, and another may give the same name another uid. */
static const struct user *user_of(struct profile *profile, const GArray *users, int64_t uid)
{
	if (uid < 0)
		return NULL;

	const char *name = stored_name(users, uid);
	struct user *user = NULL;

	for (guint i = 0; i < profile->users->len && !(user && user->uid == uid); i++) {
		struct user *known = profile->users->pdata[i];

		if (known->uid == uid || known->name == name)
			user = known;
	}
	if (!user) {
		g_autofree char *number = g_strdup_printf("%" PRId64, uid);

		user = profile_allocate(profile, sizeof(*user));
		*user = (struct user){ .uid = uid, .name = profile_text(profile, number) };
		g_ptr_array_add(profile->users, user);
	}
	if (name && !user->is_named) {
		user->name = name;
		user->is_named = true;
	}
	return user;
}

static bool has_rank(const struct place *place)
{
	return rank_number_of(place->row) != NO_RANK;
}

static bool in_same_rank(const struct process_row *a, const struct process_row *b)
{
	return a->job == b->job && a->world == b->world && rank_number_of(a) == rank_number_of(b);
}

/* What a job runs as root stays its user's: a rank's setuid helper, or the scheduler's own. */
static int64_t owner_of(const struct place *place, GHashTable *first_of_job)
{
	const struct process_row *row = place->row, *first;
	const struct place *parent = place->parent;

	g_assert(row && (!parent || parent->row));
	if (row->uid > ROOT_UID)
		return row->uid;
	if (parent && (row->uid < 0 || (has_rank(place) && in_same_rank(row, parent->row))))
		return parent->uid;
	if (!has_rank(place) && row->job && (first = g_hash_table_lookup(first_of_job, row->job)))
		return first->uid;
	return row->uid;
}

static struct place *places_of(GArray *processes)
{
	guint count = processes->len;
	struct place *places = g_new0(struct place, count);
	g_autoptr(GHashTable) first_of_job = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < count; i++) {
		struct process_row *row = &g_array_index(processes, struct process_row, i);

		places[i].row = row;
		if (row->job && row->uid > ROOT_UID &&
		    !g_hash_table_contains(first_of_job, row->job))
			g_hash_table_insert(first_of_job, (void *)row->job, row);
	}
	for (guint i = 0; i < count; i++) {
		struct place *place = &places[i];
		/* A parent always comes first, which is what rules out loops. NO_ROW never does. */
		guint parent = row_index(processes, place->row->parent);

		place->parent = parent < i ? &places[parent] : NULL;
		place->uid = owner_of(place, first_of_job);
	}
	return places;
}

static bool can_share_launch(const struct place *child)
{
	const struct place *parent = child->parent;

	return parent && !child->row->job && !parent->row->job && child->uid == parent->uid;
}

/* Children first, so that each passes on what it leads to. */
static void follow_ranks_up(struct place *places, guint count)
{
	for (guint i = count; i > 0; i--) {
		struct place *place = &places[i - 1], *parent = place->parent;

		if (has_rank(place)) {
			place->leads_to_rank = true;
			place->launch = place->row->world;
		}
		if (parent)
			parent->leads_to_rank |= place->leads_to_rank;
		if (place->launch && can_share_launch(place) && parent->row->is_launcher > 0)
			parent->launch = place->launch;
	}
}

static struct job *job_like(struct profile *profile, struct job key)
{
	struct job *job = keyed_get(profile->job_index, &key);

	job->serial = job->serial ?: profile->job_index->entries->len;
	return job;
}

static struct job *job_of(struct profile *profile, const struct user *user, struct place *place)
{
	struct job key = { .id = place->row->job, .user = user, .kind = JOB_LAUNCH };

	if (!place->launch && can_share_launch(place))
		place->launch = place->parent->launch;
	if (key.id)
		key.kind = JOB_BATCH;
	else if (profile->is_attached && (place->launch || has_rank(place)))
		key.launch = place->launch;
	else if (profile->is_attached)
		key.kind = JOB_OTHER;
	return job_like(profile, key);
}

struct job *job_of_unknown_process(struct profile *profile)
{
	return job_like(profile, (struct job){ .kind = JOB_OTHER });
}

static void add_lifetime(struct job *job, const struct node *node, const struct process_row *row)
{
	int64_t start_ns = node_real_time(node, row->start_ns);

	if (start_ns && (!job->start_ns || start_ns < job->start_ns))
		job->start_ns = start_ns;
	if (row->end_ns > 0)
		job->end_ns = MAX(job->end_ns, node_real_time(node, row->end_ns));
	else if (node->has_lost_exits)
		job->has_doubtful_survivors = true;
	else
		job->has_survivors = true;
}

/* A head's parent is outside the job. What fails below it is for the head to judge. */
static void add_head(struct job *job, const struct place *place)
{
	bool has_failed = place->row->exit_code > 0 || place->row->exit_signal > 0;

	job->head_count++;
	job->has_doubtful_survivors |= place->row->end_ns > 0 &&
				       place->row->exit_code == STORE_NONE &&
				       place->row->exit_signal == STORE_NONE;
	job->has_failed_head |= has_failed;
	job->has_failed_launch |= has_failed && place->leads_to_rank;
}

struct job **jobs_of_processes(struct profile *profile, const struct node_rows *rows,
			       const struct node *node)
{
	guint count = rows->processes->len;
	g_autofree struct place *places = places_of(rows->processes);
	struct job **jobs = g_new0(struct job *, count);
	const struct user *user = NULL;

	follow_ranks_up(places, count);
	for (guint i = 0; i < count; i++) {
		struct place *place = &places[i];

		if (!i || place->uid != places[i - 1].uid)
			user = user_of(profile, rows->users, place->uid);
		jobs[i] = job_of(profile, user, place);
		add_lifetime(jobs[i], node, place->row);
		if (!place->parent || jobs[place->parent - places] != jobs[i])
			add_head(jobs[i], place);
		if (has_rank(place))
			profile_add_to_world(profile, jobs[i], place->row);
		if (place->row->is_launcher > 0 && !jobs[i]->launcher)
			jobs[i]->launcher = place->row->name;
	}
	return jobs;
}
