/* resident_sizes.h - each process's resident size over time, its peak, and its kill for it. */
#pragma once

#include "collect/recording.h"
#include "memory_events.h"

struct resident_sizes;

struct resident_sizes *resident_sizes_new(struct recording *recording);
void resident_sizes_free(struct resident_sizes *sizes);

void resident_sizes_add_event(struct resident_sizes *sizes, const struct process *process,
			      uint64_t time_ns, const struct memory_event *event);

/* Reads /proc for the processes that are due or, with is_last, for all and then no more. */
void resident_sizes_poll(struct resident_sizes *sizes, bool is_last);

/* For a new window. */
void resident_sizes_restate(struct resident_sizes *sizes, uint64_t time_ns);
