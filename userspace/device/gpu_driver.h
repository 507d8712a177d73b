/* gpu_driver.h - what the file of each driver provides. Any of it may hang with the driver. */
#pragma once

#include "device/gpu.h"

struct gpu_access {
	const struct gpu *gpu;
	int node;      /* its render node, or -1 */
	void *library; /* the driver's own handle on that node */
};

/* What a driver leaves out stays NOT_MEASURED. */
struct gpu_sensors {
	struct gpu_reading reading;
	int64_t idle_ms, energy_uj; /* running totals, for drivers without a load or a power */
};

/* Summed over a GPU's own regions of memory. 0 if there is none, or no answer. */
struct gpu_memory {
	int64_t total, used;
};

static inline void gpu_memory_add(struct gpu_memory *memory, uint64_t total, uint64_t used)
{
	memory->total = measured_sum(memory->total, (int64_t)total);
	memory->used = measured_sum(memory->used, (int64_t)used);
}

struct gpu_driver {
	const char *name;
	bool has_render_node;
	bool reads_without_node; /* sysfs has all of its sensors too */

	/* Optional, after the node is opened and before it is closed. open() returns -errno. */
	int (*open)(struct gpu_access *access);
	void (*close)(struct gpu_access *access);
	/* Sets the name and the memory, or the problem. Must not wake the GPU, whose node is then
	 * not open. */
	void (*identify)(const struct gpu_access *access, struct gpu_identity *identity);
	/* Optional. Called only while the GPU is awake. */
	void (*read)(const struct gpu_access *access, struct gpu_sensors *sensors);
};

extern const struct gpu_driver amdgpu_driver, i915_driver, xe_driver, nvidia_driver;

/* An attribute of the GPU's hwmon device of that name. */
int64_t hwmon_number(const struct gpu *gpu, const char *hwmon_name, const char *attribute);
