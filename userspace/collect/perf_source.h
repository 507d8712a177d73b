/* perf_source.h - samples with copies of their stacks, forks, execs and mappings, from task events.
 */
#pragma once

#include "collect/source.h"
#include "collect/task_events.h"

/* events must outlive it, and the recording must have a watch. */
struct source *perf_source_open(struct recording *recording, struct task_events *events);
