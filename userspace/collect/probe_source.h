/* probe_source.h - kernel launches in a running job, from uprobes. */
#pragma once

#include "collect/source.h"

/* NULL if there is nothing for it to do. It never fails a recording, and notes what goes unseen. */
struct source *probe_source_open(const struct source_parts *parts);
