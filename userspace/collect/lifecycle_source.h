/* lifecycle_source.h - the job's forks, execs and exits, from BPF. */
#pragma once

#include "base/error.h"
#include "collect/source.h"

int lifecycle_source_open(struct recording *recording, int targets_fd, struct source **opened,
			  struct error *err);

/* Makes pid and all that it starts part of the job, from its next exec on. */
int lifecycle_source_invite(struct source *base, pid_t pid, struct error *err);
