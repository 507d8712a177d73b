#include "analyze/rank_groups.h"

#include <math.h>

/* Of the median rank's CPU or GPU time. Sampling noise widens it. */
#define TIME_GAP 0.05
#define NOISE_DEVIATIONS 1.5
#define MEMORY_GAP 0.1
#define MIN_MEMORY_GAP (16U << 20)
#define OUTLIER_SHARE 0.01

enum trait {
	TRAIT_PROGRAM,
	TRAIT_MEMORY,
	TRAIT_GPU,
	TRAIT_MPI,
	TRAIT_WORK,
	TRAIT_COUNT
};

struct point {
	const struct rank *rank;
	double value; /* of the trait that they were last sorted by */
};

struct division {
	double gaps[TRAIT_COUNT];
	GArray *groups;
	guint world_size;
};

static double value_of(const struct rank *rank, enum trait trait)
{
	switch (trait) {
	case TRAIT_PROGRAM:
		return (double)(uintptr_t)rank->application->name;
	case TRAIT_MEMORY:
		return (double)rank->memory.peak_rss_bytes;
	case TRAIT_GPU:
		return (double)rank->gpu_ns;
	case TRAIT_MPI:
		return (double)rank->mpi_ns;
	default:
		return (double)rank_work_ns(rank);
	}
}

static int compare_points(const void *a, const void *b)
{
	const struct point *first = a, *second = b;

	return COMPARE(first->value, second->value)
		       ?: COMPARE(first->rank->number, second->rank->number);
}

static void sort_by(struct point *points, size_t count, enum trait trait)
{
	for (size_t i = 0; i < count; i++)
		points[i].value = value_of(points[i].rank, trait);
	qsort(points, count, sizeof(*points), compare_points);
}

static const struct rank *median_by(struct point *points, size_t count, enum trait trait)
{
	sort_by(points, count, trait);
	return points[count / 2].rank;
}

static void find_gaps(double *gaps, struct point *points, size_t count)
{
	const struct rank *typical = median_by(points, count, TRAIT_WORK);
	double cpu_ns = (double)typical->cpu_ns;
	double gpu_ns = (double)median_by(points, count, TRAIT_GPU)->gpu_ns;
	double bytes = (double)median_by(points, count, TRAIT_MEMORY)->memory.peak_rss_bytes;
	double noise_ns = cpu_ns / sqrt((double)MAX(typical->samples, 1));

	gaps[TRAIT_PROGRAM] = 0;
	gaps[TRAIT_MEMORY] = MAX(MEMORY_GAP * bytes, MIN_MEMORY_GAP);
	gaps[TRAIT_GPU] = MAX(TIME_GAP * MAX(cpu_ns, gpu_ns), 1);
	gaps[TRAIT_MPI] = gaps[TRAIT_WORK] = MAX(gaps[TRAIT_GPU], NOISE_DEVIATIONS * noise_ns);
}

static int compare_numbers(const void *a, const void *b)
{
	return COMPARE((*(const struct rank *const *)a)->number,
		       (*(const struct rank *const *)b)->number);
}

/* The points are sorted by the last trait, which is their work. */
static void add_group(struct division *division, const struct point *points, size_t count)
{
	struct rank_group group = {
		.ranks = g_ptr_array_sized_new(count),
		.typical = points[count / 2].rank,
		.min_work_ns = rank_work_ns(points[0].rank),
		.max_work_ns = rank_work_ns(points[count - 1].rank),
		.is_outlier = count == 1 || (double)count < OUTLIER_SHARE * division->world_size,
	};

	for (size_t i = 0; i < count; i++)
		g_ptr_array_add(group.ranks, (void *)points[i].rank);
	g_ptr_array_sort(group.ranks, compare_numbers);
	g_array_append_val(division->groups, group);
}

static void divide(struct division *division, struct point *points, size_t count, enum trait trait)
{
	if (trait == TRAIT_COUNT) {
		add_group(division, points, count);
		return;
	}
	sort_by(points, count, trait);
	for (size_t first = 0, end = 1; first < count; first = end++) {
		while (end < count &&
		       points[end].value - points[end - 1].value <= division->gaps[trait])
			end++;
		divide(division, points + first, end - first, trait + 1);
	}
}

static int compare_sizes(const void *a, const void *b)
{
	const struct rank_group *first = a, *second = b;

	return COMPARE(second->ranks->len, first->ranks->len)
		       ?: COMPARE(first->typical->number, second->typical->number);
}

/* The sort is stable. */
static int compare_distances(const void *a, const void *b)
{
	const struct rank_group *first = a, *second = b;

	return COMPARE(first->is_outlier, second->is_outlier)
		       ?: (first->is_outlier ? COMPARE(second->distance, first->distance) : 0);
}

static void order_groups(const struct division *division)
{
	g_array_sort(division->groups, compare_sizes);

	struct rank_group *groups = (void *)division->groups->data;

	for (guint i = 1; i < division->groups->len; i++)
		for (enum trait trait = TRAIT_MEMORY; trait < TRAIT_COUNT; trait++)
			groups[i].distance =
				MAX(groups[i].distance, fabs(value_of(groups[i].typical, trait) -
							     value_of(groups[0].typical, trait)) /
								division->gaps[trait]);
	g_array_sort(division->groups, compare_distances);
}

/* Returns its size. */
static guint find_largest_world(const struct profile *profile, guint *start)
{
	guint size = 0;

	for (guint first = 0, end = 0; first < profile->ranked_count; first = end) {
		while (end < profile->ranked_count && in_same_world(profile_rank_at(profile, first),
								    profile_rank_at(profile, end)))
			end++;
		if (end - first > size) {
			size = end - first;
			*start = first;
		}
	}
	return size;
}

static void release_group(void *group)
{
	g_ptr_array_unref(((struct rank_group *)group)->ranks);
}

GArray *rank_groups_of(const struct profile *profile)
{
	guint start = 0, size = find_largest_world(profile, &start);
	struct division division = { .groups = g_array_new(false, false, sizeof(struct rank_group)),
				     .world_size = size };

	g_array_set_clear_func(division.groups, release_group);
	if (size < GROUPED_MIN_RANKS)
		return division.groups;

	g_autofree struct point *points = g_new(struct point, size);

	for (guint i = 0; i < size; i++)
		points[i].rank = profile_rank_at(profile, start + i);
	find_gaps(division.gaps, points, size);
	divide(&division, points, size, 0);
	order_groups(&division);
	return division.groups;
}
