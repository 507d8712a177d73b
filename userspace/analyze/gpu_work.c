#include "analyze/gpu_work.h"

#include "base/clock.h"

/* Launches of one shape can differ, since LDS can be asked for at the launch. */
static bool takes_more(const struct gpu_operation_row *a, const struct gpu_operation_row *b)
{
	return (COMPARE(b->occupancy_pct, a->occupancy_pct)		    ?:
			COMPARE(a->lds_bytes, b->lds_bytes)		    ?:
			COMPARE(a->vector_registers, b->vector_registers) ?:
			COMPARE(a->scratch_bytes, b->scratch_bytes)) > 0;
}

static struct gpu_work *work_of(struct keyed *set, const struct total *total,
				const struct gpu_operation_row *operation, const struct job *job)
{
	struct gpu_work key = {
		.device = operation->device,
		.direction = operation->direction,
		.timing = operation->timing,
		.job = job,
	};

	if (!operation->direction) {
		key.kernel = total->path->frame->name;
		key.global_items = operation->global_items;
		key.group_items = operation->group_items;
		key.range_items = operation->range_items;
	}

	struct gpu_work *work = keyed_get(set, &key);

	if (operation->wave_size > 0 &&
	    (!work->resources || takes_more(operation, work->resources)))
		work->resources = operation;
	return work;
}

static void add_total(struct gpu_work *work, const struct total *total)
{
	switch (total->metric) {
	case METRIC_GPU_CALL:
		add_to(&work->calls, total->count);
		add_to(&work->bytes, total->weight);
		break;
	case METRIC_GPU_FAILED:
		add_to(&work->failed_calls, total->count);
		break;
	case METRIC_GPU:
		work->min_ns = work->timed_calls ? MIN(work->min_ns, total->min_weight)
						 : total->min_weight;
		work->max_ns = MAX(work->max_ns, total->max_weight);
		add_to(&work->timed_calls, total->count);
		add_to(&work->total_ns, total->weight);
		work->repeats_device_time |= repeats_device_time(total);
		break;
	case METRIC_GPU_QUEUED:
		add_to(&work->queued_calls, total->count);
		add_to(&work->queued_ns, total->weight);
		break;
	default:
		break;
	}
}

static void add_rank(struct keyed *set, const struct profile *profile, const struct rank *rank,
		     enum gpu_work_kind kind)
{
	static const struct gpu_operation_row undescribed;
	const struct job *job = has_several_jobs(profile) ? rank->job : NULL;

	if (!rank->has_gpu_work)
		return;
	for_each_total (total, rank) {
		const struct gpu_operation_row *operation = total->leaf->operation ?: &undescribed;

		if (total->metric != METRIC_CPU && total->metric != METRIC_GPU_WAIT &&
		    (kind == GPU_KERNELS) == !operation->direction)
			add_total(work_of(set, total, operation, job), total);
	}
}

static int compare_work(const void *a, const void *b)
{
	const struct gpu_work *first = *(void *const *)a, *second = *(void *const *)b;

	return COMPARE(second->total_ns, first->total_ns) ?: COMPARE(second->calls, first->calls);
}

struct keyed *gpu_work_collect(const struct profile *profile, const struct rank *rank,
			       enum gpu_work_kind kind)
{
	struct keyed *set = keyed_new(struct gpu_work, calls);

	if (rank)
		add_rank(set, profile, rank, kind);
	for (guint i = 0; !rank && i < profile->ranks->len; i++)
		add_rank(set, profile, profile_rank_at(profile, i), kind);
	for (guint i = 0; i < set->entries->len; i++) {
		struct gpu_work *work = set->entries->pdata[i];

		/* What ran was called, even if the record of the call was lost. */
		work->has_lost_calls = work->calls < work->timed_calls;
		work->calls = MAX(work->calls, work->timed_calls);
	}
	g_ptr_array_sort(set->entries, compare_work);
	return set;
}

const char *gpu_work_group_items(const struct gpu_work *work)
{
	return work->group_items || !work->global_items ? work->group_items : "runtime's choice";
}

struct cell gpu_work_rate(const struct gpu_work *work)
{
	double rate = (double)work->bytes * NS_PER_S / (double)MAX(work->total_ns, 1);

	return cell_if(work->total_ns && work->bytes && work->timed_calls == work->calls &&
			       !work->has_lost_calls,
		       (uint64_t)MIN(rate, 0x1p63));
}

bool gpu_work_has_time(const struct gpu_work *work)
{
	return work->timed_calls && (work->total_ns || g_strcmp0(work->timing, TIMING_SAMPLED));
}

bool gpu_work_has_extremes(const struct gpu_work *work)
{
	return work->timed_calls && work->min_ns <= work->max_ns &&
	       g_strcmp0(work->timing, TIMING_SAMPLED);
}

const char *gpu_work_timing(const struct gpu_work *work)
{
	return work->timed_calls ? work->timing : TIMING_NONE;
}

bool gpu_work_sees_failures(const struct gpu_work *work)
{
	return work->failed_calls || !g_strcmp0(work->timing, TIMING_DEVICE);
}
