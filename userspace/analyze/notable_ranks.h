/* notable_ranks.h - a bounded choice of ranks, for whatever cannot be done for all. */
#pragma once

#include "analyze/profile.h"

#define NOTABLE_ALL_UP_TO 256
#define NOTABLE_RANKS 64

/*
 * A set of struct rank, for g_hash_table_unref(): all that have a number if they are few. Else the
 * first, those killed for memory, the slow ones, the extremes, a typical one of each group and
 * outlier, and others at even steps.
 */
GHashTable *notable_ranks_of(const struct profile *profile);
