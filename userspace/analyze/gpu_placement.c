#include "analyze/gpu_placement.h"

#include "analyze/device_levels.h"
#include "analyze/gpu_activity.h"

/* In hundredths of a percent. */
#define IDLE_LOAD_BELOW 500

static void add_user(GHashTable *users, const struct device *device, const struct rank *rank)
{
	GPtrArray *ranks = g_hash_table_lookup(users, device);

	if (!ranks)
		g_hash_table_insert(users, (void *)device, ranks = g_ptr_array_new());
	if (!g_ptr_array_find(ranks, rank, NULL))
		g_ptr_array_add(ranks, (void *)rank);
}

/* To hold a GPU is not to use it: runtimes open all that they can see. */
static GHashTable *list_users(const struct profile *profile)
{
	GHashTable *users =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);

	for_each_row (const struct gpu_activity, activity, profile->gpu_activities)
		if (activity->device)
			add_user(users, activity->device, activity->rank);
	for (guint i = 0; i < profile->device_shares->entries->len; i++) {
		const struct device_share *share = profile->device_shares->entries->pdata[i];

		if (share->device && is_notable_busy_time(share->device->node, share->busy_ns))
			add_user(users, share->device, share->rank);
	}
	return users;
}

/* Without a load, it is idle only as far as the recorded processes go. */
static enum gpu_state state_of_unused(const struct profile *profile, const struct device *device)
{
	struct cell load = device_levels_of(device).load.mean;
	bool may_lack_ranks = profile->has_chosen_ranks || profile->is_attached;

	if (device->has_work)
		return GPU_IN_DOUBT;
	if (load.is_set)
		return load.number < IDLE_LOAD_BELOW ? GPU_IDLE : GPU_IN_DOUBT;
	return device->may_have_work || may_lack_ranks ? GPU_IN_DOUBT : GPU_IDLE;
}

static void add_device(GArray *placements, const struct profile *profile,
		       const struct device *device, GPtrArray *ranks)
{
	struct gpu_placement *last = NULL;

	if (!ranks) {
		struct gpu_placement nobody = { .device = device,
						.state = state_of_unused(profile, device),
						.ranks = g_ptr_array_new() };

		g_array_append_val(placements, nobody);
		return;
	}
	g_ptr_array_sort(ranks, compare_ranks);
	for (guint i = 0; i < ranks->len; i++) {
		const struct rank *rank = ranks->pdata[i];

		if (last && rank->number != NO_RANK && in_same_world(last->ranks->pdata[0], rank)) {
			last->state = GPU_SHARED;
		} else {
			struct gpu_placement first = { .device = device,
						       .ranks = g_ptr_array_new() };

			g_array_append_val(placements, first);
			last = &g_array_index(placements, struct gpu_placement,
					      placements->len - 1);
		}
		g_ptr_array_add(last->ranks, (void *)rank);
	}
}

/* first up to end are the placements of its node. */
static void find_spares(struct gpu_placement *shared, const struct gpu_placement *first,
			const struct gpu_placement *end)
{
	const struct rank *rank = shared->ranks->pdata[0];
	const struct allotment_row *allotment = rank->application->allotment;
	const struct device *counted = NULL;
	int64_t used = 0;

	for (const struct gpu_placement *other = first; other < end; other++) {
		const struct rank *user = other->ranks->len ? other->ranks->pdata[0] : NULL;

		if (user && user->job == rank->job && other->device != counted) {
			counted = other->device;
			used++;
		}
		if (other->state == GPU_IDLE && other->device->name == shared->device->name &&
		    other->device->driver == shared->device->driver && !shared->spare_count++)
			shared->spare = other->device;
	}
	if (allotment && allotment->gpus > 0)
		shared->spare_count = CLAMP(allotment->gpus - used, 0, shared->spare_count);
}

static void release_placement(void *placement)
{
	g_ptr_array_unref(((struct gpu_placement *)placement)->ranks);
}

GArray *gpu_placements_of(const struct profile *profile)
{
	g_autoptr(GHashTable) users = list_users(profile);
	GArray *placements = g_array_new(false, false, sizeof(struct gpu_placement));

	g_array_set_clear_func(placements, release_placement);
	for (guint i = 0; i < profile->devices->len; i++)
		add_device(placements, profile, profile->devices->pdata[i],
			   g_hash_table_lookup(users, profile->devices->pdata[i]));

	struct gpu_placement *all = (void *)placements->data;

	for (guint first = 0, end = 0; first < placements->len; first = end) {
		while (end < placements->len && all[end].device->node == all[first].device->node)
			end++;
		for (guint i = first; i < end; i++)
			if (all[i].state == GPU_SHARED)
				find_spares(&all[i], &all[first], &all[end]);
	}
	return placements;
}
