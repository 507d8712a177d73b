/* allotment_source.h - the CPUs, memory and GPUs that a batch job's processes may use. */
#pragma once

#include "collect/source.h"

/* NULL if /proc shows another PID namespace. */
struct source *allotment_source_open(const struct source_parts *parts);
