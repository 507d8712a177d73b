/* causes.h - why a stack was cut or something was lost: the stored word, and what it means. */
#pragma once

#include <stdbool.h>

#include "stack.h"

struct cause {
	const char *name;
	const char *meaning; /* a phrase that can follow "because" */
	const char *remedy;  /* a phrase in the imperative, or NULL */
};

enum loss {
	LOSS_SAMPLE_RING_FULL,
	LOSS_SAMPLE_UNKNOWN_PROCESS,
	LOSS_SAMPLE_NOT_WRITTEN,
	LOSS_THROTTLED,
	LOSS_PROCESS_EVENTS,
	LOSS_MAPPING_EVENTS,
	LOSS_TOO_MANY_PROCESSES,
	LOSS_GPU_CHANNEL_FULL,
	LOSS_GPU_CHANNEL_DAMAGED,
	LOSS_GPU_NOT_WRITTEN,
	LOSS_GPU_UNREPORTED,
	LOSS_LAUNCH_EVENTS,
	LOSS_UNREADABLE_PACKETS,
	LOSS_DRIVER_EVENTS,
	LOSS_DRIVER_JOBS,
	LOSS_DRIVER_JOB_IN_DOUBT,
	LOSS_DRIVER_JOB_FAILED,
	LOSS_DRIVER_JOB_UNFINISHED,
	LOSS_MEMORY_EVENTS,
	LOSS_MEMORY_UNTRACKED,
	LOSS_MEMORY_NOT_WRITTEN,
	LOSS_SYSTEM_TIME,
	LOSS_SHORT_THREADS,
	LOSS_UNTIMED,
	LOSS_COUNT,
};

struct loss_cause {
	struct cause cause;
	const char *unit; /* what is counted, in the plural */
	bool is_samples;
};

#define LOST_CPU_TIME "ms of CPU time"

/* The cause of a cut where a store lacks part of a stack, or has it in a loop. */
#define CUT_NOT_STORED "not_stored"

/* NULL for a stack that is whole. */
const struct cause *cut_cause(enum stack_end end);
const struct loss_cause *loss_cause(enum loss loss);

/* NULL for a word that only a later release knows. */
const struct cause *cut_cause_find(const char *name);
const struct loss_cause *loss_cause_find(const char *name);
