/* lifecycle_source.h - the job's forks, execs and exits, from BPF. */
#pragma once

#include "base/error.h"
#include "collect/source.h"
#include "process/scope.h"

/* A process that enters the scope with an exec is part of the job from then on. */
int lifecycle_source_open(struct recording *recording, int targets_fd, const struct scope *scope,
			  struct source **opened, struct error *err);

/* Makes pid and all that it starts part of the job, from its next exec on. */
int lifecycle_source_invite(struct source *base, pid_t pid, struct error *err);

/*
 * Makes running processes, and all that they start from now on, part of the job. Each of epochs
 * is set to that of a new target, or to 0 if the process is gone or was one already.
 */
int lifecycle_source_adopt(struct source *base, const GArray *pids, uint64_t *epochs,
			   struct error *err);
