#include "analyze/verdict.h"

#include <math.h>

/* A lead below this share of the time is not worth a user's attention. */
#define MIN_LEAD 0.05
/* Standard deviations, on top of those that the largest of many ranks has by chance. */
#define MIN_DEVIATIONS 2.5
/* Work explains a lead if it covers this share of it. */
#define MIN_EXPLAINED (1.0 / 3)

struct scale {
	double span_ns;
	double period_ns;
	double threads; /* how many the busiest rank kept running, which turns CPU time into time */
	double deviations;
};

static struct scale scale_of(const struct profile *profile, struct world world)
{
	double span = 0, cpu = 0, max_cpu = 0, samples = 0;

	for (guint i = 0; i < world.size; i++) {
		const struct rank *rank = world.ranks[i];

		span = MAX(span, rank->application->lifetime_ns);
		span = MAX(span, rank->wait_ns);
		max_cpu = MAX(max_cpu, rank->cpu_ns);
		cpu += rank->cpu_ns;
		samples += rank->samples;
	}
	span = span > 0 ? span : MAX(profile->duration_ns, 1);
	return (struct scale){
		.span_ns = span,
		.period_ns = cpu / MAX(samples, 1),
		.threads = MAX(max_cpu / span, 1),
		.deviations = MIN_DEVIATIONS + sqrt(2 * log(world.size)),
	};
}

static double work_of(const struct scale *scale, const struct rank *rank)
{
	return (rank->cpu_ns - rank->mpi_ns) / scale->threads;
}

/*
 * How far chance can put one rank's time from the mean of the others. Counts of samples vary no
 * more than Poisson counts do, and a rank that is low by chance varies as much as the others.
 */
static double margin_of(const struct scale *scale, double own_ns, double mean_ns, double others)
{
	double variance = (MAX(own_ns, mean_ns) + mean_ns / others) * scale->period_ns;

	return MAX(scale->deviations * sqrt(variance), MIN_LEAD * scale->span_ns);
}

static const struct rank *find_slowest(const struct scale *scale, struct world world)
{
	const struct rank *slowest = world.ranks[0];

	for (guint i = 1; i < world.size; i++) {
		const struct rank *rank = world.ranks[i];

		if (work_of(scale, rank) - rank->wait_ns >
		    work_of(scale, slowest) - slowest->wait_ns)
			slowest = rank;
	}
	return slowest;
}

/* How far a rank is from the average of the others. */
struct lead {
	double work_ns, work_margin_ns;
	double wait_ns, wait_margin_ns;
	double gpu_ns;
};

static struct lead lead_of(const struct scale *scale, struct world world, const struct rank *slow)
{
	double others = world.size - 1, work = 0, wait = 0, gpu = 0;

	for (guint i = 0; i < world.size; i++) {
		if (world.ranks[i] == slow)
			continue;
		work += work_of(scale, world.ranks[i]) / others;
		wait += world.ranks[i]->wait_ns / others;
		gpu += world.ranks[i]->gpu_ns / others;
	}
	return (struct lead){
		.work_ns = work_of(scale, slow) - work,
		.work_margin_ns = margin_of(scale, work_of(scale, slow), work, others),
		.wait_ns = wait - slow->wait_ns,
		.wait_margin_ns = margin_of(scale, slow->wait_ns, wait, others),
		.gpu_ns = slow->gpu_ns - gpu,
	};
}

static void count_waiting(struct verdict *verdict, const struct scale *scale, bool saw_waits)
{
	const struct rank *slow = verdict->slow;
	double sum = 0;

	for (guint i = 0; i < verdict->world.size; i++) {
		const struct rank *rank = verdict->world.ranks[i];
		double wait = (double)rank->wait_ns - slow->wait_ns;
		double behind = saw_waits ? wait : work_of(scale, slow) - work_of(scale, rank);

		if (rank == slow)
			continue;
		if (behind < MIN(verdict->margin_ns, verdict->lead_ns / 4)) {
			verdict->as_slow_count++;
		} else if (saw_waits) {
			verdict->min_wait_ns =
				verdict->waiting_count++ ? MIN(verdict->min_wait_ns, wait) : wait;
			verdict->max_wait_ns = MAX(verdict->max_wait_ns, wait);
			verdict->first_waiting = verdict->first_waiting ?: rank;
			sum += wait;
		}
	}
	verdict->mean_wait_ns = sum / MAX(verdict->waiting_count, 1);
}

static void explain(struct verdict *verdict, const struct lead *lead)
{
	bool is_on_gpu = lead->gpu_ns >= 0.5 * verdict->lead_ns;

	if (is_on_gpu && verdict->slow->driver_ns > verdict->slow->gpu_ns / 2) {
		verdict->slowness = SLOW_ON_RING;
		verdict->causes = excess_gpu_rings(verdict->world, verdict->slow);
	} else if (is_on_gpu) {
		verdict->slowness = SLOW_ON_GPU;
		verdict->causes = excess_gpu_work(verdict->world, verdict->slow);
	} else if (lead->work_ns >= MIN_EXPLAINED * verdict->lead_ns) {
		verdict->slowness = SLOW_IN_CODE;
		verdict->causes = excess_code(verdict->world, verdict->slow);
	}
	if (!verdict->causes.first.name)
		verdict->slowness = SLOW_OFF_CPU;
}

static void judge_balanced(struct verdict *verdict, const struct scale *scale)
{
	double cpu = 0;

	for (guint i = 0; i < verdict->world.size; i++)
		cpu += verdict->world.ranks[i]->cpu_ns;
	verdict->calls = excess_waits(verdict->world, NULL);
	verdict->mpi_share = verdict->calls.sum_ns * verdict->world.size / MAX(cpu, 1);
	verdict->is_too_short = cpu == 0 || verdict->margin_ns > 0.25 * scale->span_ns;
}

static struct verdict judge(const struct profile *profile, struct world world)
{
	struct scale scale = scale_of(profile, world);
	const struct rank *slow = find_slowest(&scale, world);
	struct lead lead = lead_of(&scale, world, slow);
	bool saw_waits = lead.wait_ns > lead.wait_margin_ns;
	bool saw_work = lead.work_ns > lead.work_margin_ns;
	struct verdict verdict = {
		.world = world,
		.margin_ns = saw_waits ? lead.wait_margin_ns : lead.work_margin_ns,
	};

	if (!saw_waits && !saw_work) {
		verdict.margin_ns = MAX(lead.work_margin_ns, lead.wait_margin_ns);
		judge_balanced(&verdict, &scale);
		return verdict;
	}

	/* The launcher's own time belongs to the run, if the run is this launch and no more. */
	bool is_whole_run = !profile->has_several_worlds && !profile->is_attached;
	double run_ns = MAX(is_whole_run ? profile->duration_ns : 0, scale.span_ns);

	verdict.slow = slow;
	verdict.lead_ns = MAX(saw_waits ? lead.wait_ns : 0, saw_work ? lead.work_ns : 0);
	verdict.saving = verdict.lead_ns * (world.size - 1) / world.size / run_ns;
	verdict.calls = excess_waits(world, slow);
	count_waiting(&verdict, &scale, saw_waits && verdict.calls.first.name);
	explain(&verdict, &lead);
	return verdict;
}

static int compare_verdicts(const void *a, const void *b)
{
	const struct verdict *first = a, *second = b;

	return COMPARE(second->lead_ns, first->lead_ns);
}

GArray *verdicts_of(const struct profile *profile)
{
	GArray *verdicts = g_array_new(false, false, sizeof(struct verdict));
	const struct rank *const *ranks = (const void *)profile->ranks->pdata;

	for (guint start = 0, end = 0; start < profile->ranked_count; start = end) {
		while (end < profile->ranked_count && in_same_world(ranks[start], ranks[end]))
			end++;
		if (end - start < 2)
			continue;

		struct verdict verdict =
			judge(profile, (struct world){ ranks + start, end - start });

		g_array_append_val(verdicts, verdict);
	}
	g_array_sort(verdicts, compare_verdicts);
	return verdicts;
}
