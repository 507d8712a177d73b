/* memory_source.h - mappings, page faults and resident sizes, from BPF. */
#pragma once

#include "collect/source.h"

/* NULL if memory is not to be recorded, or cannot be. */
struct source *memory_source_open(const struct source_parts *parts);

/* The map of bpf/allocator_calls.h, or -1 if source is NULL. */
int memory_source_calls_fd(const struct source *base);
