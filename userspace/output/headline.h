/* headline.h - the phrases that introduce a profile, or one rank of it if rank is not NULL. */
#pragma once

#include "analyze/profile.h"

#define SEPARATOR " · "

/*
 * For g_free(): the ranks' command if they run one program, else the one that was recorded. Of
 * several jobs, how many there are.
 */
char *headline_command(const struct profile *profile, const struct rank *rank, size_t width);

/* For g_free(): "8 ranks on 2 nodes". An attached run's job and user go first. */
char *headline_scope(const struct profile *profile, const struct rank *rank);

/* For g_free(): "41.3 s", or "attached with --pid 4711 for 5.00 s". */
char *headline_duration(const struct profile *profile);

/* For g_free(): "65,712 samples, 0 lost, 99.9% complete stacks". */
char *headline_quality(const struct profile *profile, const struct rank *rank);

/* The first node whose recording did not finish, or NULL. */
const struct node *headline_interruption(const struct profile *profile);

/* For g_free(): "job 88 of alice", "world 12 of bob" or "processes of root". */
char *headline_job(const struct job *job);

/* For g_free(): "job 88 of alice", "world 12", or NULL if there is no other world or job. */
char *headline_world(const struct profile *profile, const struct rank *rank);

/* For g_free(): the span that was asked for, and what there is of it. NULL for a whole recording.
 */
char *headline_span(const struct profile *profile);
