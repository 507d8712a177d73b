/* tracefs.h - find the kernel's trace events, and run BPF programs on them. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#include "base/error.h"

/* Its root, or a negative errno. Without a writable mount, it gets one that nobody else sees. */
int tracefs_open(struct error *err);

/* The event's format file, for g_free(), or NULL with errno set. */
char *tracefs_read_format(int tracefs, const char *system, const char *event);

/*
 * Runs the program, on all CPUs, until the returned descriptor is closed. Until then the event's
 * module cannot be unloaded. Closing waits for RCU. Returns a negative errno on failure.
 */
int trace_event_attach(uint32_t id, int program_fd);
/* The same for any kind of probe. */
int perf_event_attach(struct perf_event_attr attributes, int program_fd);
