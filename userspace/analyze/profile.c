#include "analyze/profile.h"

#include <string.h>

#include "analyze/application.h"
#include "analyze/gpu_activity.h"
#include "analyze/job.h"
#include "store/reader.h"
#include "store/table_reader.h"

static void release_rank(void *pointer)
{
	struct rank *rank = pointer;

	g_ptr_array_unref(rank->members);
	g_free(rank->totals);
	g_array_unref(rank->memory.uses);
}

static void release_node(void *node)
{
	store_file_free(((struct node *)node)->store);
}

static void release_job(void *job)
{
	g_ptr_array_unref(((struct job *)job)->members);
}

struct profile *profile_new(void)
{
	struct profile *profile = g_new(struct profile, 1);

	*profile = (struct profile){
		.nodes = g_ptr_array_new_with_free_func(release_node),
		.devices = g_ptr_array_new(),
		.users = g_ptr_array_new(),
		.stored_hosts = g_ptr_array_new(),
		.jobs = g_ptr_array_new_with_free_func(release_job),
		.device_shares = keyed_new(struct device_share, busy_ns),
		.ranks = g_ptr_array_new_with_free_func(release_rank),
		.gpu_activities = g_array_new(false, false, sizeof(struct gpu_activity)),
		.gaps = g_array_new(false, false, sizeof(struct gap)),
		.cuts = keyed_new(struct cut, samples),
		.losses = keyed_new(struct lost, count),
		.problems = keyed_new(struct module_problem, locations),
		.notes = keyed_new(struct note, nodes),
		.frames = keyed_new(struct frame, index),
		.paths = keyed_new(struct path, function),
		.leaves = keyed_new_sized(sizeof(struct leaf), sizeof(struct leaf)),
		.rank_index = keyed_new(struct rank, world_size),
		.job_index = keyed_new(struct job, serial),
		.world_index = keyed_new(struct world_entry, label),
		.texts = texts_new(),
		.owned = g_ptr_array_new_with_free_func(g_free),
	};
	return profile;
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	g_ptr_array_unref(profile->nodes);
	g_ptr_array_unref(profile->devices);
	g_ptr_array_unref(profile->users);
	g_ptr_array_unref(profile->stored_hosts);
	g_ptr_array_unref(profile->jobs);
	keyed_free(profile->device_shares);
	g_ptr_array_unref(profile->ranks);
	g_array_unref(profile->gpu_activities);
	g_array_unref(profile->gaps);
	keyed_free(profile->cuts);
	keyed_free(profile->losses);
	keyed_free(profile->problems);
	keyed_free(profile->notes);
	keyed_free(profile->frames);
	keyed_free(profile->paths);
	keyed_free(profile->leaves);
	keyed_free(profile->rank_index);
	keyed_free(profile->job_index);
	for (guint i = 0; i < profile->world_index->entries->len; i++)
		g_array_unref(
			((struct world_entry *)profile->world_index->entries->pdata[i])->numbers);
	keyed_free(profile->world_index);
	g_hash_table_unref(profile->texts);
	g_ptr_array_unref(profile->owned);
	g_free(profile);
}

const char *profile_text(struct profile *profile, const char *raw)
{
	return texts_keep(profile->texts, raw);
}

void *profile_allocate(struct profile *profile, size_t size)
{
	void *memory = g_malloc0(size);

	g_ptr_array_add(profile->owned, memory);
	return memory;
}

/* The outermost call counts, but a language binding gives way to the C call that it makes. */
static const struct frame *mpi_call_of(const struct frame *outer, const struct frame *frame)
{
	if (frame->kind != FRAME_MPI)
		return outer;
	if (!outer ||
	    (!g_str_has_prefix(outer->name, "MPI_") && g_str_has_prefix(frame->name, "MPI_")))
		return frame;
	return outer;
}

static bool is_mpi_start_up(const struct frame *call)
{
	static const char *const prefixes[] = { "MPI_Init", "MPI_Session_init" };

	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
		if (!g_ascii_strncasecmp(call->name, prefixes[i], strlen(prefixes[i])))
			return true;
	return false;
}

const struct path *profile_path(struct profile *profile, const struct path *parent,
				const struct frame *frame)
{
	struct path *path =
		keyed_get(profile->paths, &(struct path){ .parent = parent, .frame = frame });

	if (!path->depth) {
		path->depth = parent ? parent->depth + 1 : 1;
		path->function = parent && frame->kind == FRAME_INLINED ? parent->function : frame;
		path->mpi_call = mpi_call_of(parent ? parent->mpi_call : NULL, frame);
		path->is_waiting = path->mpi_call && !is_mpi_start_up(path->mpi_call);
	}
	return path;
}

struct rank *profile_rank(struct profile *profile, struct job *job, const char *world,
			  int64_t number)
{
	struct rank key = { .job = job, .world = world, .number = number };

	if (number == NO_RANK)
		key.serial = profile->ranks->len;

	struct rank *rank = keyed_get(profile->rank_index, &key);

	if (!rank->members) {
		rank->members = g_ptr_array_new();
		rank->memory.uses = g_array_new(false, false, sizeof(struct memory_use));
		g_ptr_array_add(profile->ranks, rank);
	}
	return rank;
}

static struct world_entry *world_entry(const struct profile *profile, const struct job *job,
				       const char *world)
{
	return keyed_get(profile->world_index, &(struct world_entry){ .job = job, .name = world });
}

const struct world_entry *profile_world(const struct profile *profile, const struct job *job,
					const char *world)
{
	return world_entry(profile, job, world);
}

void profile_add_to_world(struct profile *profile, struct job *job, const struct process_row *row)
{
	struct world_entry *entry = world_entry(profile, job, row->world);

	if (!entry->label) {
		entry->label = row->world ?: job->id ?: profile_text(profile, "unnamed");
		entry->numbers = g_array_new(false, false, sizeof(int64_t));
		if (!job->world_count++)
			job->first_world = row->world;
		profile->has_several_worlds = profile->world_index->entries->len > 1;
	}
	entry->size = MAX(entry->size, row->world_size);
	g_array_append_val(entry->numbers, row->rank);
}

/* Launchers that name a world after a port or a constant give two jobs the same name. */
static void tell_worlds_apart(struct profile *profile)
{
	struct use {
		const char *label;
		guint count;
	};
	g_autoptr(keyed_set) uses = keyed_new(struct use, count);
	const GPtrArray *worlds = profile->world_index->entries;

	for (guint i = 0; i < worlds->len; i++) {
		const struct world_entry *world = worlds->pdata[i];

		((struct use *)keyed_get(uses, &(struct use){ .label = world->label }))->count++;
	}
	for (guint i = 0; i < worlds->len; i++) {
		struct world_entry *world = worlds->pdata[i];
		const struct use *use = keyed_get(uses, &(struct use){ .label = world->label });

		if (use->count == 1)
			continue;

		g_autofree char *label =
			g_strjoin("@", world->label, user_name(world->job) ?: UNKNOWN_NAME,
				  world->job->id, NULL);

		world->label = profile_text(profile, label);
	}
}

static int compare_frames(const void *a, const void *b)
{
	const struct frame *first = *(void *const *)a, *second = *(void *const *)b;

	return strcmp(first->name, second->name)	  ?:
	       COMPARE(first->kind, second->kind) ?:
						    g_strcmp0(first->module, second->module);
}

int compare_ranks(const void *a, const void *b)
{
	const struct rank *first = *(void *const *)a, *second = *(void *const *)b;

	if (first->number == NO_RANK || second->number == NO_RANK)
		return COMPARE(first->number == NO_RANK, second->number == NO_RANK)
			       ?: COMPARE(first->serial, second->serial);
	if (first->job != second->job)
		return job_compare(first->job, second->job);
	if (first->world != second->world)
		return g_strcmp0(first->world, second->world);
	return COMPARE(first->number, second->number);
}

static int compare_shares(const void *a, const void *b)
{
	const struct device_share *first = *(void *const *)a, *second = *(void *const *)b;

	return compare_ranks(&first->rank, &second->rank);
}

static int compare_activities(const void *a, const void *b)
{
	const struct gpu_activity *first = a, *second = b;

	return first->rank->job != second->rank->job
		       ? job_compare(first->rank->job, second->rank->job)
		       : compare_ranks(&first->rank, &second->rank);
}

static void sum_gpu_time(struct rank *rank)
{
	if (!rank->has_gpu_work)
		return;
	for_each_total (total, rank) {
		if (total->metric != METRIC_GPU || repeats_device_time(total))
			continue;
		add_to(&rank->gpu_ns, total->weight);
		if (is_timed_by(total, TIMING_DRIVER)) {
			add_to(&rank->driver_ns, total->weight);
			rank->has_driver_time = true;
		} else {
			rank->has_device_time = true;
		}
		rank->has_sampled_time |= is_timed_by(total, TIMING_SAMPLED);
		rank->has_gpu_time = true;
	}
}

static void align_nodes(struct profile *profile)
{
	for (guint i = 0; i < profile->nodes->len; i++) {
		struct node *node = profile->nodes->pdata[i];

		node->lag_ns =
			time_between(profile->start_ns, node_real_time(node, node->start_ns));
	}
}

void profile_finish(struct profile *profile)
{
	GPtrArray *frames = profile->frames->entries;

	g_ptr_array_sort(frames, compare_frames);
	for (guint i = 0; i < frames->len; i++)
		((struct frame *)frames->pdata[i])->index = i;

	align_nodes(profile);
	tell_worlds_apart(profile);
	g_ptr_array_sort(profile->ranks, compare_ranks);
	g_ptr_array_sort(profile->device_shares->entries, compare_shares);
	g_array_sort(profile->gpu_activities, compare_activities);
	for (guint i = 0; i < profile->ranks->len; i++) {
		struct rank *rank = profile->ranks->pdata[i];

		rank->application = application_of(rank->members);
		if (rank->number != NO_RANK)
			rank->world_label = profile_world(profile, rank->job, rank->world)->label;
		sum_gpu_time(rank);
		profile->ranked_count += rank->number != NO_RANK;
		add_to(&profile->cpu_ns, rank->cpu_ns);
		add_to(&profile->samples, rank->samples);
		add_to(&profile->cut_samples, rank->cut_samples);
		profile->has_gpu_work |= rank->has_gpu_work;
		profile->has_gpu_time |= rank->has_gpu_time;
		profile->has_memory |= rank->memory.uses->len > 0;
		profile->has_skipped_memory |= rank->memory.is_skipped;
		profile->has_heap |= rank->memory.has_heap;
		profile->has_buffers |= rank_buffer_peak(rank) > 0;
		profile->has_launches |= rank->has_launches;
		profile->has_device_time |= rank->has_device_time;
		profile->has_sampled_time |= rank->has_sampled_time;
		profile->has_driver_time |= rank->has_driver_time;
	}
	jobs_finish(profile);
}
