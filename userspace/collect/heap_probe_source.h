/* heap_probe_source.h - the heaps of attached processes, through uprobes on their allocators. */
#pragma once

#include "collect/source.h"

/* NULL unless it is attached with --heap. calls_fd is from memory_source_calls_fd(). */
struct source *heap_probe_source_open(const struct source_parts *parts, int calls_fd);
