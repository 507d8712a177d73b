/*
 * mapping_source.h - executable mappings, the starts of execs and throttling, from the buffers of
 * the CPU timers. They tell of every process on those CPUs; all but the job's are dropped unread.
 */
#pragma once

#include "base/error.h"
#include "collect/cpu_timers.h"
#include "collect/source.h"

int mapping_source_open(struct recording *recording, const struct cpu_timers *timers,
			struct source **opened, struct error *err);
