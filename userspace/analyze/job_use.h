/* job_use.h - how well a job used what it was given. */
#pragma once

#include "analyze/table.h"

struct job_use {
	struct cell cores, cores_used; /* the second as CELL_PERCENT */
	struct cell gpus, idle_gpus;
	struct cell imbalance; /* the share of its time that evening out could save */
	struct cell memory_limit, memory_used; /* on the node where it came closest */
	bool is_long;			       /* enough to call anything idle */
};

/* verdicts are the profile's. */
struct job_use job_use_of(const struct profile *profile, const GArray *verdicts,
			  const struct job *job);

/* For g_free(): the words for what looks wrong, with spaces between them; NULL if nothing does. */
char *job_use_flags(const struct job *job, const struct job_use *use);
