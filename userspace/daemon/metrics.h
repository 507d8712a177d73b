/* metrics.h - the snapshots as counters, by job and rank, in Prometheus's text format. */
#pragma once

#include "history/snapshot.h"

/* What the daemon counts of itself. */
struct health {
	int64_t is_recording, is_writing;
	int64_t samples, lost_samples;
	int64_t own_cpu_ns, own_bytes, history_bytes;
	int64_t collector_starts, requests_refused;
	int64_t history_failures, spool_failures, pushes, pushes_dropped;
};

struct metrics;

struct metrics *metrics_new(void);
void metrics_free(struct metrics *metrics);

/* Past max_series sets of labels, the rest share one. */
void metrics_add(struct metrics *metrics, const struct snapshot *snapshot, size_t max_series);

/* For g_free(). */
char *metrics_format(const struct metrics *metrics, const struct health *health);
