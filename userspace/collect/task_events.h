/*
 * task_events.h - perf events on a command and all that it starts, as any user may have them.
 *
 * An inherited event needs a CPU to have a ring, so each command has two events on each CPU. The
 * rings belong to idle events of the collector's own, and all commands share them.
 */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* x86-64: rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, rip, and r8 to r15. */
#define SAMPLED_REGISTERS 0xff01ff
#define SAMPLED_REGISTER_COUNT 17
/* The most that the kernel takes. It copies a little less, so that the record fits in 64 KiB. */
#define STACK_COPY_BYTES 65528

enum task_ring {
	RING_OF_CHANGES, /* forks, execs and mappings, which wake the collector at once */
	RING_OF_SAMPLES,
	TASK_RING_COUNT,
};

struct cpu_rings {
	int cpu;
	int fds[TASK_RING_COUNT];
	struct perf_event_mmap_page *controls[TASK_RING_COUNT];
};

struct task_events {
	GArray *cpus;	     /* struct cpu_rings */
	GPtrArray *commands; /* an array of descriptors for each */
	uint64_t period_ns, ended_cpu_ns;
	size_t ring_bytes; /* of the next ring of samples */
	bool sees_system_time;
};

/* Makes the rings, for the CPUs that the caller may use. Call task_events_close() even on failure.
 */
int task_events_open(struct task_events *events, uint64_t period_ns, struct error *err);
/* Accepts events of zeros. */
void task_events_close(struct task_events *events);

/* Samples pid from its next exec on. A rank in a cpuset of its own adds rings for those CPUs. */
int task_events_add(struct task_events *events, pid_t pid, struct error *err);

/* Closes the events of commands of which nothing is left or, with all, of every command. */
void task_events_retire(struct task_events *events, bool all);
