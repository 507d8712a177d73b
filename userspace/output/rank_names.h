/* rank_names.h - name some ranks in a sentence. */
#pragma once

#include "analyze/profile.h"

/*
 * For g_free(): "ranks 0-3,7 in job 88 of alice", or "process 12 (python) and 2 others". The
 * ranks are of one world and in order, or all are processes without a rank. There must be one.
 */
char *rank_names(const struct profile *profile, const GPtrArray *ranks);
char *rank_name(const struct profile *profile, const struct rank *rank);
