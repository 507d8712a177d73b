/* process.h - the job's processes and threads, followed through fork, exec and exit. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "unwind_table.h"

struct process {
	uint32_t id; /* in the store */
	pid_t pid;   /* in the collector's PID namespace */
	/* Its mappings in the unwind pool, for its walkers. */
	union unwind_space published;
	bool has_agent;
};

struct processes;

/* NULL if pid is not the job's. A process is still found for a moment after its exit. */
struct process *process_find(struct processes *processes, pid_t pid);

/* The thread's id in the store. name may be NULL if it is not known. */
uint32_t process_thread(struct processes *processes, struct process *process, pid_t tid,
			const char *name);
