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
	spread->spans_jobs |= spread->slowest && spread->slowest->job != rank->job;
	add_to(&spread->compared_sum, value);
	spread->min = spread->sharers++ ? MIN(spread->min, value) : value;
	if (value > spread->max) {
		spread->max = value;
		spread->slowest = rank;
	}
}

static guint compared_count(const struct spread *spread)
{
	if (!spread->slowest)
		return 1;

	const struct job *job = spread->slowest->job;

	return MAX(is_of_ranks(spread) ? job->ranked_count : job->busy_unranked_count, 1);
}

uint64_t spread_min(const struct spread *spread)
{
	return spread->sharers < compared_count(spread) ? 0 : spread->min;
}

uint64_t spread_mean(const struct spread *spread)
{
	return spread->compared_sum / compared_count(spread);
}
