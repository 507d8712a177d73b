#include "analyze/gpu_waits.h"

#include "analyze/gpu_callers.h"

static int compare_waits(const void *a, const void *b)
{
	const struct gpu_wait *first = *(void *const *)a, *second = *(void *const *)b;

	return COMPARE(second->total_ns, first->total_ns);
}

struct keyed *gpu_waits_collect(const struct rank *rank, const struct gpu_activity *activity)
{
	struct keyed *waits = keyed_new(struct gpu_wait, calls);

	for_each_total (total, rank) {
		if (total->metric != METRIC_GPU_WAIT ||
		    (activity && !gpu_activity_covers(activity, total)))
			continue;

		const char *device = total->leaf->operation ? total->leaf->operation->device : NULL;
		struct gpu_wait key = { .device = device && *device ? device : NULL,
					.call = gpu_call_of(total->path),
					.caller = gpu_caller_of(total->path) };
		struct gpu_wait *wait = keyed_get(waits, &key);

		add_to(&wait->calls, total->count);
		add_to(&wait->total_ns, total->weight);
		wait->max_ns = MAX(wait->max_ns, total->max_weight);
	}
	g_ptr_array_sort(waits->entries, compare_waits);
	return waits;
}

bool has_gpu_waits(const struct profile *profile)
{
	for (guint i = 0; i < profile->ranks->len; i++)
		for_each_total (total, profile_rank_at(profile, i))
			if (total->metric == METRIC_GPU_WAIT)
				return true;
	return false;
}
