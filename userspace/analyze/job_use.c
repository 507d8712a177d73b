#include "analyze/job_use.h"

#include "analyze/device_levels.h"
#include "analyze/rank_list.h"
#include "analyze/verdict.h"
#include "base/clock.h"
#include "store/table_reader.h"

#define CPUS_MAX 8192
/* In hundredths of a percent. */
#define IDLE_CORES_BELOW 5000
#define IDLE_GPU_BELOW 500
#define IMBALANCE_FROM 1000
#define MEMORY_NEAR_FROM 9000
/* A shorter life is mostly start-up. */
#define JUDGED_LIFE_MIN_NS (3 * NS_PER_S)

/* The job's processes on one node. */
struct stay {
	const struct member *const *members;
	guint count;
	uint64_t span_ns;
};

/* Without the gaps, in which nothing could be seen to run. */
static uint64_t span_of(const struct profile *profile, struct stay stay)
{
	const struct node *node = stay.members[0]->node;
	uint64_t node_end_ns = amount(node->start_ns), first_ns = UINT64_MAX, last_ns = 0;

	add_to(&node_end_ns, node->duration_ns);
	for (guint i = 0; i < stay.count; i++) {
		const struct member *member = stay.members[i];
		uint64_t end_ns = member->end_ns > 0 ? (uint64_t)member->end_ns : node_end_ns;

		first_ns = MIN(first_ns, end_ns - MIN(end_ns, member->lifetime_ns));
		last_ns = MAX(last_ns, end_ns);
	}

	uint64_t span_ns = last_ns - first_ns;

	for_each_row (const struct gap, gap, profile->gaps) {
		uint64_t from_ns = amount(node->start_ns),
			 to_ns = gap->is_open ? node_end_ns : from_ns;

		add_to(&from_ns, gap->start_ns);
		add_to(&to_ns, gap->end_ns);
		if (gap->node == node && MAX(from_ns, first_ns) < MIN(to_ns, last_ns))
			span_ns -= MIN(span_ns, MIN(to_ns, last_ns) - MAX(from_ns, first_ns));
	}
	return span_ns;
}

/* A job that leaves a core's second thread unused wastes nothing. 0 if not known. */
static double count_cores(struct stay stay)
{
	const struct node_row *hardware = stay.members[0]->node->hardware;
	g_autoptr(GHashTable) lists = g_hash_table_new(NULL, NULL);
	bool is_allowed[CPUS_MAX] = { false };
	unsigned int cpus = 0;

	for (guint i = 0; i < stay.count; i++) {
		const struct allotment_row *allotment = stay.members[i]->allotment;
		g_autoptr(GArray) list = NULL;

		if (!allotment || !allotment->cpus ||
		    !g_hash_table_add(lists, (void *)allotment->cpus) ||
		    rank_list_parse(allotment->cpus, &list, NULL))
			continue;
		for (int cpu = 0; cpu < CPUS_MAX; cpu++)
			is_allowed[cpu] |= rank_list_has(list, cpu);
	}
	for (int cpu = 0; cpu < CPUS_MAX; cpu++)
		cpus += is_allowed[cpu];
	if (!cpus || !hardware || hardware->cores <= 0 || hardware->cpus < hardware->cores)
		return cpus;
	return MAX((double)cpus * (double)hardware->cores / (double)hardware->cpus, 1);
}

struct step {
	int64_t time_ns;
	double change;
};

static int compare_steps(const void *a, const void *b)
{
	return COMPARE(((const struct step *)a)->time_ns, ((const struct step *)b)->time_ns);
}

/* Of all its processes at once. Pages that two of them map count twice, unless a fork shares them.
 */
static uint64_t peak_of(struct stay stay)
{
	g_autoptr(GArray) steps = g_array_new(false, false, sizeof(struct step));
	double level = 0, peak = 0;

	for (guint i = 0; i < stay.count; i++) {
		const struct member *member = stay.members[i];
		struct step step = { 0 };
		double own = 0;

		for (size_t j = 0; j < member->size_count; j++) {
			const struct resident_size_row *size = &member->sizes[j];

			step = (struct step){ size->time_ns,
					      MAX((double)amount(size->bytes) -
							  (double)amount(size->inherited_bytes),
						  0) - own };
			own += step.change;
			g_array_append_val(steps, step);
		}
		if (member->end_ns > 0)
			g_array_append_vals(
				steps, &(struct step){ MAX(member->end_ns, step.time_ns), -own },
				1);
	}
	g_array_sort(steps, compare_steps);
	for (guint i = 0; i < steps->len; i++) {
		level += g_array_index(steps, struct step, i).change;
		peak = MAX(peak, level);
	}
	return (uint64_t)MIN(peak, 0x1p62);
}

static void add_memory(struct job_use *use, struct stay stay)
{
	const struct node_row *hardware = stay.members[0]->node->hardware;
	uint64_t limit = 0, all = hardware ? amount(hardware->memory_bytes) : 0,
		 peak = peak_of(stay);

	/* A step's limit lies within its job's. */
	for (guint i = 0; i < stay.count; i++) {
		const struct member *member = stay.members[i];

		limit = MAX(limit, member->allotment ? amount(member->allotment->memory_bytes) : 0);
		limit = MAX(limit, member->rank->memory.limit_bytes);
		peak = MAX(peak, member->rank->memory.total_rss_bytes);
	}
	limit = limit && all ? MIN(limit, all) : MAX(limit, all);

	struct cell used = percent_cell(peak, limit);

	if (peak && used.is_set && used.number >= use->memory_used.number) {
		use->memory_used = used;
		use->memory_limit = number_cell(limit);
	}
}

/* A GPU that nothing is known of is not called idle. */
static bool may_be_at_work(const struct device_share *share, uint64_t span_ns)
{
	struct cell load =
		share->device ? device_levels_of(share->device).load.mean : (struct cell){ 0 };

	if (load.is_set)
		return load.number >= IDLE_GPU_BELOW;
	return !share->has_busy_time || share->has_unseen_kernels ||
	       percent_cell(MAX(share->busy_ns, share->rank->gpu_ns), span_ns).number >=
		       IDLE_GPU_BELOW;
}

static void add_gpus(struct job_use *use, const struct profile *profile, struct stay stay)
{
	const struct member *first = stay.members[0];
	g_autoptr(GHashTable) held = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) at_work = g_hash_table_new(NULL, NULL);
	uint64_t count = 0;
	bool is_unclear = !first->node->device_count;

	for (guint i = 0; i < stay.count; i++)
		count = MAX(count, stay.members[i]->allotment
					   ? amount(stay.members[i]->allotment->gpus)
					   : 0);
	for (guint i = 0; i < profile->device_shares->entries->len; i++) {
		const struct device_share *share = profile->device_shares->entries->pdata[i];

		if (share->rank->job != first->rank->job ||
		    share->rank->application->node != first->node)
			continue;
		is_unclear |= !share->device;
		g_hash_table_add(held, (void *)share->device);
		if (may_be_at_work(share, stay.span_ns))
			g_hash_table_add(at_work, (void *)share->device);
	}
	if (!(count = MAX(count, g_hash_table_size(held))))
		return;
	use->gpus = number_cell(use->gpus.number + count);
	if (!is_unclear)
		use->idle_gpus =
			number_cell(use->idle_gpus.number + count - g_hash_table_size(at_work));
}

static struct cell imbalance_of(const GArray *verdicts, const struct job *job)
{
	struct cell worst = { 0 };

	for (guint i = 0; i < verdicts->len; i++) {
		const struct verdict *verdict = &g_array_index(verdicts, struct verdict, i);
		uint64_t saving =
			verdict->slow ? (uint64_t)(1e4 * CLAMP(verdict->saving, 0, 1)) : 0;

		if (verdict->world.ranks[0]->job == job &&
		    (verdict->slow || !verdict->is_too_short))
			worst = number_cell(MAX(worst.number, saving));
	}
	return worst;
}

struct job_use job_use_of(const struct profile *profile, const GArray *verdicts,
			  const struct job *job)
{
	const struct member *const *members = (const void *)job->members->pdata;
	struct job_use use = { .imbalance = imbalance_of(verdicts, job) };
	double cores = 0, offered_ns = 0, used_ns = 0;

	for (guint first = 0; first < job->members->len;) {
		struct stay stay = { members + first, 0, 0 };

		while (first + stay.count < job->members->len &&
		       stay.members[stay.count]->node == stay.members[0]->node)
			stay.count++;
		first += stay.count;
		stay.span_ns = span_of(profile, stay);

		double here = count_cores(stay);

		cores += here;
		offered_ns += here * (double)stay.span_ns;
		for (guint i = 0; here > 0 && i < stay.count; i++)
			used_ns += (double)stay.members[i]->cpu_ns;
		use.is_long |= stay.span_ns >= JUDGED_LIFE_MIN_NS;
		add_memory(&use, stay);
		add_gpus(&use, profile, stay);
	}
	use.cores = cell_if(cores > 0, (uint64_t)(cores + 0.5));
	use.cores_used =
		cell_if(offered_ns > 0, (uint64_t)MIN(1e4 * used_ns / MAX(offered_ns, 1), 0x1p62));
	return use;
}

char *job_use_flags(const struct job *job, const struct job_use *use)
{
	g_autoptr(GString) flags = g_string_new(NULL);
	bool was_killed = false;

	for (guint i = 0; i < job->members->len; i++)
		was_killed |=
			((const struct member *)job->members->pdata[i])->rank->memory.oom_victim !=
			NULL;
	if (use->is_long && use->idle_gpus.number && job->kind != JOB_OTHER)
		g_string_append(flags, " idle_gpus");
	if (use->is_long && use->cores_used.is_set && use->cores_used.number < IDLE_CORES_BELOW)
		g_string_append(flags, " idle_cores");
	if (use->imbalance.number >= IMBALANCE_FROM)
		g_string_append(flags, " imbalance");
	if (was_killed || use->memory_used.number >= MEMORY_NEAR_FROM)
		g_string_append(flags, " memory_near_limit");
	return flags->len ? g_strdup(flags->str + 1) : NULL;
}
