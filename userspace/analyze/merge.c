#include "analyze/merge.h"

#include <string.h>

#include "analyze/gpu_activity.h"
#include "analyze/job.h"
#include "analyze/memory_merge.h"
#include "base/progress.h"
#include "store/causes.h"

#define TOTALS_PER_PROGRESS_REPORT 4096

struct merge {
	struct profile *profile;
	const struct node_rows *rows;
	struct selector *selector;
	struct node *node;
	/* By row. The rank of a process that is not selected is NULL. */
	struct member *members;
	struct thread *threads;
	struct device *devices;
	/* Stands in for whatever the store lacks the row of. */
	struct thread *orphan;
	struct thread *last_thread;
	int64_t last_thread_id;
	/* Of last_thread, and not yet its rank's. */
	GArray *totals, *cpu_sums;
};

static const char *known(struct merge *merge, const char *text)
{
	return text && *text ? text : profile_text(merge->profile, UNKNOWN_NAME);
}

static int64_t epoch_at(const struct anchor_row *anchor)
{
	return anchor->real_ns < 0 || anchor->monotonic_ns < 0
		       ? STORE_NONE
		       : anchor->real_ns - anchor->monotonic_ns;
}

/*
 * NTP slews both clocks alike, so one anchor ties them together: the first that is synchronised.
 * If the real clock was set, other anchors disagree with that one, which adds to the error.
 */
static void set_clock(struct node *node, const GArray *anchors)
{
	bool was_adrift = false;

	node->epoch_ns = node->clock_error_ns = STORE_NONE;
	for_each_row (const struct anchor_row, anchor, anchors) {
		int64_t epoch_ns = epoch_at(anchor);
		bool is_synchronised = anchor->ntp_error_ns >= 0;

		was_adrift |= !is_synchronised;
		if (epoch_ns == STORE_NONE)
			continue;
		if (node->epoch_ns == STORE_NONE || (is_synchronised && node->clock_error_ns < 0))
			node->epoch_ns = epoch_ns;
		if (!is_synchronised)
			continue;

		uint64_t error_ns = (uint64_t)MAX(epoch_ns, node->epoch_ns) -
				    (uint64_t)MIN(epoch_ns, node->epoch_ns);

		add_to(&error_ns, anchor->ntp_error_ns);
		node->clock_error_ns = MAX(node->clock_error_ns, (int64_t)MIN(error_ns, INT64_MAX));
	}
	if (was_adrift)
		node->clock_error_ns = STORE_NONE;
}

static bool has_lost_exits(const GArray *losses)
{
	for (guint i = 0; i < losses->len; i++) {
		const struct loss_row *row = &g_array_index(losses, struct loss_row, i);

		if (row->count > 0 &&
		    !g_strcmp0(row->cause, loss_cause(LOSS_PROCESS_EVENTS)->cause.name))
			return true;
	}
	return false;
}

/* A copy that lasts as long as the profile; NULL if there are no rows. */
static const void *keep_rows(struct merge *merge, GArray *rows)
{
	size_t size = (size_t)rows->len * g_array_get_element_size(rows);

	return size ? memcpy(profile_allocate(merge->profile, size), rows->data, size) : NULL;
}

static void add_real_span(struct profile *profile, const struct node *node,
			  const struct run_row *run)
{
	int64_t start_ns = node_real_time(node, run->start_ns);

	if (start_ns && (!profile->start_ns || start_ns < profile->start_ns))
		profile->start_ns = start_ns;
	profile->end_ns = MAX(profile->end_ns, node_real_time(node, run->end_ns));
}

static void merge_run(struct merge *merge, const char *host)
{
	struct profile *profile = merge->profile;
	const struct run_row *run = &g_array_index(merge->rows->run, struct run_row, 0);
	struct node *node = profile_allocate(profile, sizeof(*node));

	node->host = known(merge, run->host ?: profile_text(profile, host));
	node->start_ns = run->start_ns;
	node->duration_ns = time_between(run->start_ns, run->end_ns);
	node->peers = run->nodes;
	set_clock(node, merge->rows->anchors);
	node->has_lost_exits = has_lost_exits(merge->rows->losses);
	node->hardware = keep_rows(merge, merge->rows->node);
	if (g_strcmp0(run->state, "finished") != 0)
		node->interruption = run->reason ?: "its recording did not finish";
	g_ptr_array_add(profile->nodes, node);
	profile->duration_ns = MAX(profile->duration_ns, node->duration_ns);
	profile->resolution_ns = MAX(profile->resolution_ns, amount(run->resolution_ns));
	add_real_span(profile, node, run);
	profile->command = profile->command ?: run->command;
	profile->is_attached |= run->is_attached > 0;
	merge->node = node;
}

static struct member *member_of(const struct merge *merge, int64_t id)
{
	gssize index = row_index(merge->rows->processes, id);

	return index == NO_ROW ? NULL : &merge->members[index];
}

static void merge_process(struct merge *merge, const struct process_row *row, struct job *job,
			  struct member *member)
{
	g_assert(member);

	const struct run_row *run = &g_array_index(merge->rows->run, struct run_row, 0);
	int64_t number = rank_number_of(row);
	const char *world = number == NO_RANK ? NULL : row->world;
	struct member *parent = member_of(merge, row->parent);

	if (!selector_accepts(merge->selector, job, world, number)) {
		merge->profile->is_partial = true;
		return;
	}
	/* A parent that has no rank yet comes later in the store, or is the process itself. */
	parent = parent && parent->rank ? parent : NULL;
	*member = (struct member){
		.rank = profile_rank(merge->profile, job, world, number),
		.node = merge->node,
		.parent = parent,
		.name = known(merge, row->name),
		.command = known(merge, row->command ?: row->name),
		.id = row->id,
		.pid = row->pid,
		.end_ns = row->end_ns,
		.lifetime_ns = time_between(MAX(row->start_ns, run->start_ns),
					    row->end_ns > 0 ? row->end_ns : run->end_ns),
	};
	g_ptr_array_add(member->rank->members, member);
	job_add_member(merge->profile, job, member);
	member->rank->world_size = MAX(member->rank->world_size, row->world_size);
}

static struct thread *orphan_thread(struct merge *merge)
{
	static const struct process_row unknown = { .pid = STORE_NONE, .rank = STORE_NONE };

	if (!merge->orphan) {
		merge->orphan = profile_allocate(merge->profile, sizeof(*merge->orphan));
		*merge->orphan = (struct thread){
			.process = profile_allocate(merge->profile, sizeof(struct member)),
			.name = known(merge, NULL),
			.tid = STORE_NONE,
		};
		merge_process(merge, &unknown, job_of_unknown_process(merge->profile),
			      merge->orphan->process);
	}
	return merge->orphan;
}

static void merge_processes_and_threads(struct merge *merge)
{
	const GArray *processes = merge->rows->processes, *threads = merge->rows->threads;
	g_autofree struct job **jobs = jobs_of_processes(merge->profile, merge->rows, merge->node);

	merge->members = profile_allocate(merge->profile, processes->len * sizeof(struct member));
	for (guint i = 0; i < processes->len; i++)
		merge_process(merge, &g_array_index(processes, struct process_row, i), jobs[i],
			      &merge->members[i]);

	merge->threads = profile_allocate(merge->profile, threads->len * sizeof(struct thread));
	for (guint i = 0; i < threads->len; i++) {
		const struct thread_row *row = &g_array_index(threads, struct thread_row, i);
		struct member *process =
			member_of(merge, row->process) ?: orphan_thread(merge)->process;

		merge->threads[i] = (struct thread){
			.process = process,
			.name = row->name && *row->name ? row->name : process->name,
			.tid = row->tid,
		};
	}
}

static void count_samples(struct thread *thread, const struct total *total, struct cut *cut)
{
	struct member *process = thread->process;
	struct rank *rank = process->rank;
	const struct frame *call = total->path->mpi_call;

	add_to(&process->cpu_ns, total->weight);
	add_to(&rank->cpu_ns, total->weight);
	add_to(&rank->samples, total->count);
	if (cut) {
		add_to(&cut->samples, total->count);
		add_to(&rank->cut_samples, total->count);
	}
	if (!call)
		return;
	process->uses_mpi_or_gpu = true;
	add_to(&rank->mpi_ns, total->weight);
	if (total->path->is_waiting)
		add_to(&thread->wait_ns, total->weight);
	rank->wait_ns = MAX(rank->wait_ns, thread->wait_ns);
}

static void count_gpu_work(struct member *process, const struct total *total)
{
	process->uses_mpi_or_gpu = true;
	process->rank->has_gpu_work = true;
	process->rank->has_launches |= counts_launches(total);
	process->has_runtime_launches |=
		counts_launches(total) && !is_timed_by(total, TIMING_DRIVER);
	process->has_device_time |=
		total->metric == METRIC_GPU && !is_timed_by(total, TIMING_DRIVER);
}

/* Each rank gets just the room that it needs. */
static void flush_totals(struct merge *merge)
{
	size_t count = merge->totals->len;

	if (!count)
		return;

	struct rank *rank = merge->last_thread->process->rank;

	rank->totals = g_renew(struct total, rank->totals, rank->total_count + count);
	memcpy(rank->totals + rank->total_count, merge->totals->data, count * sizeof(struct total));
	rank->total_count += count;
	g_array_set_size(merge->totals, 0);
}

static void flush_cpu_sums(struct merge *merge)
{
	size_t count = merge->cpu_sums->len, size = count * sizeof(struct cpu_sum);

	if (!count)
		return;

	struct rank *rank = merge->last_thread->process->rank;
	struct cpu_sums *kept = profile_allocate(merge->profile, sizeof(*kept) + size);

	*kept = (struct cpu_sums){ rank->cpu_sums, merge->last_thread, count };
	memcpy(kept->sums, merge->cpu_sums->data, size);
	rank->cpu_sums = kept;
	g_array_set_size(merge->cpu_sums, 0);
}

static void end_thread(struct merge *merge)
{
	if (!merge->last_thread)
		return;
	flush_totals(merge);
	flush_cpu_sums(merge);
}

/* Stacks that differ only in their instructions have one path, and so one sum. */
static void add_to_cpu_sum(GArray *sums, const struct total *total)
{
	struct path *path = (struct path *)total->path;

	if (path->sum_position >= sums->len ||
	    g_array_index(sums, struct cpu_sum, path->sum_position).path != path) {
		struct cpu_sum sum = { path, 0 };

		path->sum_position = sums->len;
		g_array_append_val(sums, sum);
	}
	add_to(&g_array_index(sums, struct cpu_sum, path->sum_position).weight, total->weight);
}

static void keep_total(struct merge *merge, const struct total *total)
{
	if (merge->profile->is_overview && total->metric == METRIC_CPU)
		add_to_cpu_sum(merge->cpu_sums, total);
	else
		g_array_append_vals(merge->totals, total, 1);
}

static struct thread *thread_of(struct merge *merge, int64_t id)
{
	if (!merge->last_thread || id != merge->last_thread_id) {
		gssize index = row_index(merge->rows->threads, id);

		end_thread(merge);
		merge->last_thread =
			index == NO_ROW ? orphan_thread(merge) : &merge->threads[index];
		merge->last_thread_id = id;
	}
	return merge->last_thread;
}

static void merge_total(struct merge *merge, struct stack_names *names, const struct total_row *row)
{
	/* Memory is read from its records, and a later release may record more than this one shows.
	 */
	if (row->metric < METRIC_CPU || row->metric > METRIC_GPU_WAIT)
		return;

	struct thread *thread = thread_of(merge, row->thread);

	if (!thread->process->rank)
		return;

	struct named_stack stack = stack_names_get(names, row->stack);
	struct total total = {
		.thread = thread,
		.path = stack.path,
		.leaf = stack.leaf,
		.metric = row->metric,
		.count = amount(row->count),
		.weight = amount(row->weight),
		.min_weight = row->min_weight < 0 ? UINT64_MAX : (uint64_t)row->min_weight,
		.max_weight = amount(row->max_weight),
	};

	keep_total(merge, &total);
	if (total.metric == METRIC_CPU)
		count_samples(thread, &total, stack.cut);
	else
		count_gpu_work(thread->process, &total);
}

static void merge_stacks(struct merge *merge)
{
	const GArray *totals = merge->rows->totals;
	struct stack_names *names = stack_names_new(merge->profile, merge->rows);

	merge->totals = g_array_new(false, false, sizeof(struct total));
	merge->cpu_sums = g_array_new(false, false, sizeof(struct cpu_sum));
	for (guint i = 0; i < totals->len; i++) {
		if (i && i % TOTALS_PER_PROGRESS_REPORT == 0)
			progress_report("naming stacks", i, totals->len);
		merge_total(merge, names, &g_array_index(totals, struct total_row, i));
	}
	end_thread(merge);
	g_array_unref(merge->totals);
	g_array_unref(merge->cpu_sums);

	struct merged_node merged = { merge->profile, merge->rows,    merge->node,
				      names,	      merge->members, merge->threads };

	merge_resident_sizes(&merged);
	merge_memory_records(&merged);
	merge_gpu_activity(&merged, merge->devices);
	stack_names_free(names);
}

static void merge_loss(struct merge *merge, const struct loss_row *row)
{
	struct member *process = member_of(merge, row->process);

	if (row->count <= 0 || (process && !process->rank))
		return;

	struct lost *lost = keyed_get(merge->profile->losses,
				      &(struct lost){ .cause = known(merge, row->cause) });
	const struct loss_cause *cause = loss_cause_find(lost->cause);

	add_to(&lost->count, row->count);
	if (!cause || !cause->is_samples)
		return;
	add_to(&merge->profile->lost_samples, row->count);
	if (process)
		add_to(&process->rank->lost_samples, row->count);
}

static void merge_gap(struct merge *merge, const struct gap_row *row)
{
	struct gap gap = {
		.node = merge->node,
		.start_ns = time_between(merge->node->start_ns, row->start_ns),
		.end_ns = time_between(merge->node->start_ns, row->end_ns),
		.is_open = row->end_ns == STORE_NONE,
		.reason = row->reason,
	};

	g_array_append_val(merge->profile->gaps, gap);
}

static void merge_note(struct merge *merge, const struct note_row *row)
{
	if (!row->text)
		return;
	((struct note *)keyed_get(merge->profile->notes, &(struct note){ .text = row->text }))
		->nodes++;
	merge->profile->has_chosen_ranks |= g_str_has_prefix(row->text, NOTE_OF_CHOSEN_RANKS);
}

static void merge_devices(struct merge *merge)
{
	GArray *rows = merge->rows->devices, *readings = merge->rows->device_readings;
	const struct device_reading_row *kept = keep_rows(merge, readings);

	merge->devices = profile_allocate(merge->profile, rows->len * sizeof(struct device));
	merge->node->device_count = rows->len;
	for (guint i = 0; i < rows->len; i++) {
		const struct device_row *row = &g_array_index(rows, struct device_row, i);
		struct device *device = &merge->devices[i];
		gssize first = row_index(readings, row->id);

		*device = (struct device){
			.node = merge->node,
			.name = row->name,
			.address = row->address,
			.driver = row->driver,
			.memory_bytes = row->memory_bytes,
			.readings = first == NO_ROW ? NULL : &kept[first],
		};
		for (gssize at = first;
		     at != NO_ROW && at < readings->len && kept[at].device == row->id; at++)
			device->reading_count++;
		g_ptr_array_add(merge->profile->devices, device);
	}
}

static void merge_device_use(struct merge *merge, const struct device_use_row *row)
{
	struct member *process = member_of(merge, row->process) ?: orphan_thread(merge)->process;
	gssize index = row_index(merge->rows->devices, row->device);
	struct device_share key = { .rank = process->rank,
				    .device = index == NO_ROW ? NULL : &merge->devices[index] };

	if (!key.rank)
		return;

	struct device_share *share = keyed_get(merge->profile->device_shares, &key);

	add_to(&share->busy_ns, amount(row->busy_ns));
	add_to(&share->peak_memory_bytes, amount(row->peak_memory_bytes));
	share->has_busy_time |= row->busy_ns >= 0;
	share->has_memory |= row->peak_memory_bytes >= 0;
	share->has_unseen_kernels |= row->has_unseen_kernels > 0;
	process->uses_mpi_or_gpu |= row->busy_ns > 0 || row->has_unseen_kernels > 0;
}

static void merge_allotments(struct merge *merge)
{
	const struct allotment_row *kept = keep_rows(merge, merge->rows->allotments);

	for (guint i = 0; kept && i < merge->rows->allotments->len; i++) {
		struct member *process = member_of(merge, kept[i].process);

		if (process)
			process->allotment = &kept[i];
	}
}

void profile_merge(struct profile *profile, const struct node_rows *rows, const char *host,
		   struct selector *selector)
{
	struct merge merge = { .profile = profile, .rows = rows, .selector = selector };

	merge_run(&merge, host);
	merge_processes_and_threads(&merge);
	merge_devices(&merge);
	merge_stacks(&merge);
	merge_allotments(&merge);
	for (guint i = 0; i < rows->device_uses->len; i++)
		merge_device_use(&merge,
				 &g_array_index(rows->device_uses, struct device_use_row, i));
	for (guint i = 0; i < rows->losses->len; i++)
		merge_loss(&merge, &g_array_index(rows->losses, struct loss_row, i));
	for (guint i = 0; i < rows->gaps->len; i++)
		merge_gap(&merge, &g_array_index(rows->gaps, struct gap_row, i));
	for (guint i = 0; i < rows->notes->len; i++)
		merge_note(&merge, &g_array_index(rows->notes, struct note_row, i));
}
