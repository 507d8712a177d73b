#include "analyze/hot_spots.h"

static void add_rank(struct keyed *spots, const struct rank *rank, bool by_job)
{
	g_autoptr(GPtrArray) touched = g_ptr_array_new();

	for_each_total (total, rank) {
		if (total->metric != METRIC_CPU || !total->weight)
			continue;

		struct hot_spot key = { .frame = total->path->mpi_call ?: total->path->function,
					.job = by_job ? rank->job : NULL };
		struct hot_spot *spot = keyed_get(spots, &key);

		if (!spot->rank_ns)
			g_ptr_array_add(touched, spot);
		add_to(&spot->rank_ns, total->weight);
	}
	for (guint i = 0; i < touched->len; i++) {
		struct hot_spot *spot = touched->pdata[i];

		spread_add(&spot->time, rank, spot->rank_ns);
		spot->rank_ns = 0;
	}
}

static int compare_spots(const void *a, const void *b)
{
	const struct hot_spot *first = *(void *const *)a, *second = *(void *const *)b;

	return COMPARE(second->time.sum, first->time.sum);
}

struct keyed *hot_spots_collect(const struct profile *profile)
{
	struct keyed *spots = keyed_new(struct hot_spot, time);

	for (guint i = 0; i < profile->ranks->len; i++)
		add_rank(spots, profile_rank_at(profile, i), has_several_jobs(profile));
	g_ptr_array_sort(spots->entries, compare_spots);
	return spots;
}
