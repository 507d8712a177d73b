/* gpu_placement.h - which ranks work on which of a node's GPUs, and which GPUs stand idle. */
#pragma once

#include "analyze/profile.h"

enum gpu_state {
	GPU_USED,
	GPU_SHARED, /* by several ranks of one world */
	GPU_IDLE,
	GPU_IN_DOUBT, /* no selected process is known to work there, but something may */
};

/* The ranks of one world on one device; or a process without a rank; or nobody. */
struct gpu_placement {
	const struct device *device;
	enum gpu_state state;
	GPtrArray *ranks; /* in order */
	/* If shared: the node's idle GPUs of the same model, unless the job was given no more. */
	guint spare_count;
	const struct device *spare;
};

/* For g_array_unref(). Every device is in it, in the profile's order. */
GArray *gpu_placements_of(const struct profile *profile);
