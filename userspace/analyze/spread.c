#include "analyze/spread.h"

static bool is_of_ranks(const struct spread *spread)
{
	return spread->slowest && spread->slowest->number != NO_RANK;
}

void spread_add(struct spread *spread, const struct rank *rank, uint64_t value)
{
	add_to(&spread->sum, value);
	if (!value || (rank->number == NO_RANK && is_of_ranks(spread)))
		return;
	add_to(&spread->compared_sum, value);
	spread->min = spread->sharers++ ? MIN(spread->min, value) : value;
	if (value > spread->max) {
		spread->max = value;
		spread->slowest = rank;
	}
}

struct population population_of(const struct profile *profile)
{
	struct population population = { .ranks = profile->ranked_count };

	for (guint i = profile->ranked_count; i < profile->ranks->len; i++)
		population.others += profile_rank_at(profile, i)->cpu_ns > 0;
	return population;
}

static guint compared_count(const struct spread *spread, struct population population)
{
	return MAX(is_of_ranks(spread) ? population.ranks : population.others, 1);
}

uint64_t spread_min(const struct spread *spread, struct population population)
{
	return spread->sharers < compared_count(spread, population) ? 0 : spread->min;
}

uint64_t spread_mean(const struct spread *spread, struct population population)
{
	return spread->compared_sum / compared_count(spread, population);
}
