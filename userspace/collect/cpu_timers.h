/*
 * cpu_timers.h - a perf event on each CPU that the job may use. It runs the sampler, and its
 * buffer reports mappings. Events on tasks would see almost nothing of short-lived threads.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct cpu_timer {
	int cpu;
	int fd;		   /* -1 once its CPU has been offline, which ends a timer for good */
	uint64_t cpu_life; /* changes each time that the CPU comes online */
};

struct cpu_timers {
	GArray *list; /* it only grows, so a source can tell which timers are new to it */
	uint64_t period_ns;
	bool is_node_wide;
};

/* Lets the caller run on every CPU of its cpuset, as the job may. Returns a negative errno. */
int cpu_timers_unbind(void);

/*
 * Lets the caller run on every CPU of its cpuset, and opens a stopped timer on each of them, or
 * on each of the node's. Call cpu_timers_close() even on failure.
 */
int cpu_timers_open(struct cpu_timers *timers, uint64_t period_ns, bool is_node_wide,
		    struct error *err);
void cpu_timers_close(struct cpu_timers *timers);

void cpu_timers_start(const struct cpu_timers *timers);
void cpu_timers_stop(const struct cpu_timers *timers);

/* Adds a running timer for each CPU that has come online. Returns how many, or a negative errno. */
int cpu_timers_follow_hotplug(struct cpu_timers *timers, struct error *err);

static inline struct cpu_timer *cpu_timer_at(const struct cpu_timers *timers, size_t index)
{
	return &g_array_index(timers->list, struct cpu_timer, index);
}
