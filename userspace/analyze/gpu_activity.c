#include "analyze/gpu_activity.h"

#include <string.h>

#include "analyze/gpu_callers.h"
#include "base/clock.h"

/* Those of driver_job_* are of times alone, and so show as untimed calls. */
static bool is_loss_of_work(const struct loss_row *row)
{
	static const enum loss losses[] = { LOSS_GPU_CHANNEL_FULL, LOSS_GPU_CHANNEL_DAMAGED,
					    LOSS_GPU_NOT_WRITTEN,  LOSS_LAUNCH_EVENTS,
					    LOSS_DRIVER_EVENTS,	   LOSS_DRIVER_JOBS };

	for (size_t i = 0; i < G_N_ELEMENTS(losses); i++)
		if (row->count > 0 && !g_strcmp0(row->cause, loss_cause(losses[i])->cause.name))
			return true;
	return false;
}

static bool is_loss_of_samples(const struct loss_row *row)
{
	const struct loss_cause *cause = row->cause ? loss_cause_find(row->cause) : NULL;

	return row->count > 0 && cause && cause->is_samples;
}

static bool may_concern(const struct merged_node *merged, int64_t process, const struct rank *rank)
{
	gssize index = row_index(merged->rows->processes, process);

	return index == NO_ROW || merged->members[index].rank == rank;
}

static bool has_lost(const struct merged_node *merged, const struct rank *rank,
		     bool (*is_of_kind)(const struct loss_row *))
{
	for_each_row (const struct loss_row, loss, merged->rows->losses)
		if (is_of_kind(loss) && may_concern(merged, loss->process, rank))
			return true;
	return false;
}

static bool may_lack_work(const struct merged_node *merged, const struct gpu_activity_row *row,
			  const struct gpu_activity *activity)
{
	for_each_row (const struct gap_row, gap, merged->rows->gaps)
		if (gap->start_ns < row->last_ns &&
		    (gap->end_ns == STORE_NONE || gap->end_ns > row->first_ns))
			return true;
	for_each_row (const struct device_use_row, use, merged->rows->device_uses) {
		const struct device_row *device = row_find(merged->rows->devices, use->device);

		if (use->has_unseen_kernels > 0 &&
		    may_concern(merged, use->process, activity->rank) &&
		    (!device || !activity->device || device->address == activity->address))
			return true;
	}
	return has_lost(merged, activity->rank, is_loss_of_work);
}

static int compare_code(const void *a, const void *b)
{
	const struct host_code *first = *(void *const *)a, *second = *(void *const *)b;

	return COMPARE(second->time_ns, first->time_ns)
		       ?: strcmp(first->function->name, second->function->name);
}

static int compare_gaps(const void *a, const void *b)
{
	const struct idle_gaps *first = *(void *const *)a, *second = *(void *const *)b;

	return COMPARE(second->total_ns, first->total_ns)
		       ?: strcmp(first->operation->name, second->operation->name);
}

static void *keep_sorted(struct profile *profile, struct keyed *set, GCompareFunc compare,
			 guint *count)
{
	char *kept = profile_allocate(profile, set->entries->len * set->entry_size);

	g_ptr_array_sort(set->entries, compare);
	for (guint i = 0; i < set->entries->len; i++)
		memcpy(kept + i * set->entry_size, set->entries->pdata[i], set->entry_size);
	*count = set->entries->len;
	return kept;
}

/* A sample stands for a whole period, so those that hit the gaps can add up to more than these. */
static void fit_code(struct gpu_activity *activity, struct host_code *code)
{
	uint64_t sampled_ns = 0;

	for (guint i = 0; i < activity->code_count; i++)
		add_to(&sampled_ns, code[i].time_ns);
	for (guint i = 0; i < activity->code_count && sampled_ns > activity->idle_ns; i++)
		code[i].time_ns =
			(unsigned __int128)code[i].time_ns * activity->idle_ns / sampled_ns;
	activity->unsampled_ns = activity->idle_ns - MIN(sampled_ns, activity->idle_ns);
	activity->code = code;
}

static void add_idle_rows(const struct merged_node *merged, int64_t id,
			  struct gpu_activity *activity)
{
	g_autoptr(keyed_set) code = keyed_new(struct host_code, samples);
	g_autoptr(keyed_set) gaps = keyed_new(struct idle_gaps, count);
	GArray *rows = merged->rows->gpu_idle;

	for (gssize at = row_index(rows, id); at != NO_ROW && at < rows->len; at++) {
		const struct gpu_idle_row *row = &g_array_index(rows, struct gpu_idle_row, at);

		if (row->activity != id)
			break;

		struct named_stack stack = stack_names_get(merged->names, row->stack);
		const struct path *path = stack.path;

		if (row->metric == METRIC_CPU) {
			struct host_code *sum = keyed_get(
				code, &(struct host_code){ .function = host_function_of(path) });

			add_to(&sum->samples, amount(row->count));
			add_to(&sum->time_ns, amount(row->weight));
		} else if (row->metric == METRIC_GPU) {
			const struct gpu_operation_row *operation = stack.leaf->operation;
			bool is_transfer = operation && operation->direction;
			struct idle_gaps key = { .operation = is_transfer ? gpu_call_of(path)
									  : path->frame,
						 .caller = gpu_caller_of(path) };
			struct idle_gaps *sum = keyed_get(gaps, &key);

			add_to(&sum->count, amount(row->count));
			add_to(&sum->total_ns, amount(row->weight));
			sum->max_ns = MAX(sum->max_ns, amount(row->max_weight));
		}
	}
	activity->gaps = keep_sorted(merged->profile, gaps, compare_gaps, &activity->gaps_count);
	fit_code(activity, keep_sorted(merged->profile, code, compare_code, &activity->code_count));
}

static void add_times(const struct merged_node *merged, const struct gpu_activity_row *row,
		      struct gpu_activity *activity)
{
	int64_t frequency_hz = g_array_index(merged->rows->run, struct run_row, 0).frequency_hz;

	activity->has_times = true;
	activity->span_ns = time_between(row->first_ns, row->last_ns);
	activity->busy_ns = MIN(amount(row->busy_ns), activity->span_ns);
	activity->kernel_ns = MIN(amount(row->kernel_ns), activity->busy_ns);
	if (frequency_hz > 0 && !has_lost(merged, activity->rank, is_loss_of_samples))
		activity->period_ns = NS_PER_S / frequency_hz;
	if (may_lack_work(merged, row, activity))
		return;
	activity->idle_ns = MIN(amount(row->idle_ns), activity->span_ns - activity->busy_ns);
	add_idle_rows(merged, row->id, activity);
}

/* The driver's name for a device is its address. */
static struct device *device_of(const struct merged_node *merged, struct device *devices,
				const struct gpu_activity_row *row)
{
	const char *address = row->address ?: row->device;

	for (guint i = 0; address && i < merged->node->device_count; i++)
		if (devices[i].address && !g_ascii_strcasecmp(devices[i].address, address))
			return &devices[i];
	return NULL;
}

/* Whatever is selected: a GPU is not idle because its ranks are left out of a report. */
static void mark_uses(const struct merged_node *merged, struct device *devices)
{
	bool is_some_unplaced = false;

	for_each_row (const struct gpu_activity_row, row, merged->rows->gpu_activity) {
		struct device *device = device_of(merged, devices, row);

		if (device)
			device->has_work = true;
		is_some_unplaced |= !device;
	}
	for_each_row (const struct device_use_row, use, merged->rows->device_uses) {
		gssize index = row_index(merged->rows->devices, use->device);
		bool may_work = use->has_unseen_kernels > 0 ||
				is_notable_busy_time(merged->node, amount(use->busy_ns));

		if (index != NO_ROW)
			devices[index].may_have_work |= may_work;
		is_some_unplaced |= index == NO_ROW && may_work;
	}
	for (guint i = 0; i < merged->node->device_count; i++)
		devices[i].may_have_work |= is_some_unplaced;
}

void merge_gpu_activity(const struct merged_node *merged, struct device *devices)
{
	mark_uses(merged, devices);
	for_each_row (const struct gpu_activity_row, row, merged->rows->gpu_activity) {
		gssize process = row_index(merged->rows->processes, row->process);

		if (process == NO_ROW || !merged->members[process].rank)
			continue;

		const struct device *device = device_of(merged, devices, row);
		struct gpu_activity activity = { .rank = merged->members[process].rank,
						 .process = &merged->members[process],
						 .device = device,
						 .name = row->device,
						 .address = device ? device->address : row->address,
						 .timing = row->timing,
						 .untimed_calls = amount(row->untimed_calls) };

		merged->profile->has_lost_gpu_work |=
			has_lost(merged, activity.rank, is_loss_of_work);
		if (row->busy_ns >= 0)
			add_times(merged, row, &activity);
		g_array_append_val(merged->profile->gpu_activities, activity);
	}
}

bool gpu_activity_covers(const struct gpu_activity *activity, const struct total *total)
{
	const struct gpu_operation_row *operation = total->leaf->operation;

	if (!operation)
		return false;
	if (operation->address && activity->address)
		return !g_ascii_strcasecmp(operation->address, activity->address);
	return !operation->device || !*operation->device || operation->device == activity->name;
}

bool gpu_activity_blocked(const struct gpu_activity *activity, uint64_t *blocked_ns)
{
	const struct thread *thread = NULL;
	uint64_t thread_ns = 0;

	*blocked_ns = 0;
	/* A thread's totals lie together. */
	for_each_total (total, activity->rank) {
		if (total->metric != METRIC_GPU_WAIT || !gpu_activity_covers(activity, total))
			continue;
		thread_ns = total->thread == thread ? thread_ns : 0;
		thread = total->thread;
		add_to(&thread_ns, total->weight);
		*blocked_ns = MAX(*blocked_ns, thread_ns);
	}
	return thread;
}
