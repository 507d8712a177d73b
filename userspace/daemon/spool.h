/*
 * spool.h - each batch job's part, as SPOOL/UID/JOB/HOST.RUN.db, in a directory that nodes share.
 *
 * A job has a part for each stretch of its life on a node. Each begins where the last one ended.
 */
#pragma once

#include "daemon/config.h"
#include "history/snapshot.h"

/* The jobs that snapshots have shown, whose latest windows may have no label yet. */
struct sightings;

struct sightings *sightings_new(void);
void sightings_free(struct sightings *sightings);

/* Returns whether a job has now been gone for long enough to be spooled. */
bool sightings_add(struct sightings *sightings, const struct snapshot *snapshot);

/* With is_last, running jobs get a part too. Complains by itself. */
bool spool_write(const struct config *config, const struct sightings *sightings, bool is_last);
