/*
 * mapping_source.h - executable mappings, the starts of execs and throttling, from the buffers of
 * the CPU timers. They tell of every process on those CPUs; all but the job's are dropped unread.
 */
#pragma once

#include <limits.h>
#include <linux/perf_event.h>

#include "base/error.h"
#include "collect/cpu_timers.h"
#include "collect/source.h"

#define MMAP_RECORD_MAX_BYTES (PATH_MAX + 128)

struct mmap_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t start, length, file_offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
	char path[];
};

/* At its time on the timeline. */
void mapping_record_apply(struct recording *recording, const struct mmap_record *record);

int mapping_source_open(struct recording *recording, const struct cpu_timers *timers,
			struct source **opened, struct error *err);
