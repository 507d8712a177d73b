#include "analyze/notable_ranks.h"

#include "analyze/rank_groups.h"
#include "analyze/verdict.h"

#define MAX_OF_A_KIND 12

static void add_extremes(GHashTable *chosen, const struct profile *profile)
{
	const struct rank *first = profile_rank_at(profile, 0);
	const struct rank *busiest = first, *idlest = first, *largest = first;
	guint victims = 0;

	g_hash_table_add(chosen, (void *)first);
	for (guint i = 0; i < profile->ranked_count; i++) {
		const struct rank *rank = profile_rank_at(profile, i);

		busiest = rank_work_ns(rank) > rank_work_ns(busiest) ? rank : busiest;
		idlest = rank_work_ns(rank) < rank_work_ns(idlest) ? rank : idlest;
		largest = rank_resident_peak(rank) > rank_resident_peak(largest) ? rank : largest;
		if (rank->memory.oom_victim && victims++ < MAX_OF_A_KIND)
			g_hash_table_add(chosen, (void *)rank);
	}
	g_hash_table_add(chosen, (void *)busiest);
	g_hash_table_add(chosen, (void *)idlest);
	g_hash_table_add(chosen, (void *)largest);
}

static void add_slow_ranks(GHashTable *chosen, const struct profile *profile)
{
	g_autoptr(GArray) verdicts = verdicts_of(profile);

	for (guint i = 0; i < MIN(verdicts->len, MAX_OF_A_KIND); i++) {
		const struct rank *slow = g_array_index(verdicts, struct verdict, i).slow;

		if (slow)
			g_hash_table_add(chosen, (void *)slow);
	}
}

static void add_groups(GHashTable *chosen, const struct profile *profile)
{
	g_autoptr(GArray) groups = rank_groups_of(profile);
	guint taken[2] = { 0 };

	for (guint i = 0; i < groups->len; i++) {
		const struct rank_group *group = &g_array_index(groups, struct rank_group, i);

		if (taken[group->is_outlier]++ < MAX_OF_A_KIND)
			g_hash_table_add(chosen, (void *)group->typical);
	}
}

G_STATIC_ASSERT(4 + 4 * MAX_OF_A_KIND < NOTABLE_RANKS);

GHashTable *notable_ranks_of(const struct profile *profile)
{
	GHashTable *chosen = g_hash_table_new(NULL, NULL);
	uint64_t count = profile->ranked_count, steps = count;

	if (count > NOTABLE_ALL_UP_TO) {
		add_extremes(chosen, profile);
		add_slow_ranks(chosen, profile);
		add_groups(chosen, profile);
		steps = NOTABLE_RANKS - g_hash_table_size(chosen);
	}
	for (uint64_t step = 1; step <= steps; step++)
		g_hash_table_add(chosen,
				 (void *)profile_rank_at(profile, step * count / steps - 1));
	return chosen;
}
