#include "analyze/gpu_finding.h"

#include "base/clock.h"

#define NOTABLE_FROM_NS (100 * NS_PER_MS)
#define NOTABLE_SHARE_OF_LIFE 0.1
#define NOTABLE_SHARE_OF_SPAN 0.25

/* The time for which all of a job's ranks together kept one GPU busy, at most. */
struct load {
	const struct node *node;
	const char *address;
	uint64_t busy_ns;
};

static struct load *load_of(struct keyed *loads, const struct gpu_activity *activity)
{
	return keyed_get(loads, &(struct load){ activity->process->node, activity->address, 0 });
}

static uint64_t less(uint64_t time_ns, uint64_t part_ns)
{
	return time_ns - MIN(time_ns, part_ns);
}

/*
 * Other ranks may have filled the gaps. A thread that is blocked during a transfer or a gap is
 * told of as that.
 */
static uint64_t weigh(struct keyed *loads, const struct gpu_activity *activity, enum gpu_cost cost)
{
	uint64_t blocked_ns;

	if (cost == GPU_COST_TRANSFERS)
		return gpu_activity_transfer_ns(activity);
	if (cost == GPU_COST_IDLE)
		return less(activity->idle_ns,
			    activity->address
				    ? less(load_of(loads, activity)->busy_ns, activity->busy_ns)
				    : 0);
	gpu_activity_blocked(activity, &blocked_ns);
	return MIN(less(blocked_ns, gpu_activity_transfer_ns(activity)), activity->kernel_ns);
}

static bool is_notable(const struct gpu_activity *activity, uint64_t time_ns)
{
	return time_ns >= NOTABLE_FROM_NS && time_ns >= NOTABLE_SHARE_OF_SPAN * activity->span_ns &&
	       time_ns >= NOTABLE_SHARE_OF_LIFE * activity->rank->application->lifetime_ns;
}

struct gpu_finding gpu_finding_of(const struct gpu_activity *first, const struct gpu_activity *end)
{
	g_autoptr(keyed_set) loads = keyed_new(struct load, busy_ns);
	struct gpu_finding largest = { 0 };

	for (const struct gpu_activity *activity = first; activity < end; activity++)
		add_to(&load_of(loads, activity)->busy_ns, activity->busy_ns);
	for (enum gpu_cost cost = 0; cost < GPU_COST_COUNT; cost++) {
		struct gpu_finding worst = { .cost = cost };
		const struct rank *counted = NULL;

		for (const struct gpu_activity *activity = first; activity < end; activity++) {
			uint64_t time_ns = weigh(loads, activity, cost);

			if (!is_notable(activity, time_ns))
				continue;
			worst.other_ranks += counted && counted != activity->rank;
			counted = activity->rank;
			if (time_ns > worst.time_ns) {
				worst.activity = activity;
				worst.time_ns = time_ns;
			}
		}
		if (worst.time_ns > largest.time_ns)
			largest = worst;
	}
	return largest;
}
