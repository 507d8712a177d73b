/*
 * driver_probes.h - keep BPF programs on the tracepoints of the GPU drivers that are in use.
 *
 * With no such driver nothing is loaded. A driver without a device or a user is let go, so that it
 * can be unloaded.
 */
#pragma once

#include "collect/driver_sysfs.h"
#include "collect/ring.h"
#include "collect/source.h"
#include "driver_events.h"

struct driver_probes;

/* wake_fd, an epoll descriptor, becomes readable when events pile up. */
struct driver_probes *driver_probes_new(const struct source_parts *parts, int wake_fd);
/* Returns once the kernel has let go of everything. */
void driver_probes_free(struct driver_probes *probes);

/* Follows the drivers that have come or gone. What cannot be followed is noted in the recording. */
void driver_probes_update(struct driver_probes *probes);
/* Begins to detach, which goes on in the background. No update may follow. */
void driver_probes_stop(struct driver_probes *probes);

bool driver_probes_follow_i915(const struct driver_probes *probes);

/* Each record is a struct driver_event. Submissions come with the samples instead. */
void driver_probes_drain(struct driver_probes *probes, ring_reader *reader, void *context);
/* Running totals. */
struct driver_losses driver_probes_losses(const struct driver_probes *probes);
