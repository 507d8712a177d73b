/* gpu_sweep.h - follow one rank's work on one device through time: when it ran, and the gaps. */
#pragma once

#include <glib.h>

#include "store/schema.h"

/* Starts zeroed, but for the row's description and its untimed_calls. */
struct gpu_sweep {
	struct gpu_activity_row row;
	bool has_run, is_summed_up;
	uint64_t now_ns, busy_until_ns, kernel_until_ns;
	uint64_t waiting_calls; /* that have not begun to run */
	uint64_t gap_ns;	/* of the present gap, as far as nothing can have run in it */
	GHashTable *gap_samples, *sums;
};

/* These take records in order of time. A sample may be of any thread. */
void gpu_sweep_call(struct gpu_sweep *sweep, const struct record *record);
void gpu_sweep_run(struct gpu_sweep *sweep, const struct record *record, bool is_kernel);
void gpu_sweep_sample(struct gpu_sweep *sweep, const struct record *record);

/* Completes the row, and returns its struct gpu_idle_row, for g_array_unref(). */
GArray *gpu_sweep_finish(struct gpu_sweep *sweep);
void gpu_sweep_release(struct gpu_sweep *sweep);
