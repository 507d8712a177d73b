/*
 * cpu_timers.h - a perf event on each CPU that the job may use. It runs the sampler, and its
 * buffer reports mappings. Events on tasks would see almost nothing of short-lived threads.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "base/error.h"

struct cpu_timer {
	int cpu, fd;
};

/* Lets the caller run on every CPU of its cpuset, and opens a stopped timer on each of them. */
int cpu_timers_open(uint64_t period_ns, GArray **timers, struct error *err);
void cpu_timers_start(const GArray *timers);
void cpu_timers_stop(const GArray *timers);

static inline const struct cpu_timer *cpu_timer_at(const GArray *timers, size_t index)
{
	return &g_array_index(timers, struct cpu_timer, index);
}
