/* device_source.h - the node's hardware, and its GPUs over time. */
#pragma once

#include "collect/source.h"

/* NULL if there is nothing for it to do. It never fails a recording, and notes what goes unseen. */
struct source *device_source_open(const struct source_parts *parts);
