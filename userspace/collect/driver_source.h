/* driver_source.h - GPU jobs, from the drivers' tracepoints. */
#pragma once

#include "collect/source.h"

/* NULL if there is nothing for it to do. It never fails a recording, and notes what goes unseen. */
struct source *driver_source_open(const struct source_parts *parts);
