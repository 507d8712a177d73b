/*
 * nvml.h - NVIDIA's management library, which comes with its driver. Any call may hang with that.
 *
 * tests/workloads/cuda/declarations.c checks these declarations against NVIDIA's header.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum {
	NVML_NO_SAMPLES = 6,
	NVML_NEEDS_ROOM = 7,
	NVML_MULTIPROCESSOR_CLOCK = 1,
};

struct nvml_memory {
	uint64_t total, free, used;
};

struct nvml_load {
	uint32_t kernels_pct, unused_memory_pct;
};

struct nvml_process {
	uint32_t pid;
	uint64_t memory_bytes; /* all ones if it is not known */
	uint32_t unused_instances[2];
};

struct nvml_sample {
	uint32_t pid;
	uint64_t time_us; /* of CLOCK_REALTIME */
	uint32_t kernels_pct, unused_pcts[3];
};

/* Each returns 0 if all is well. */
#define NVML_FUNCTIONS(F)                                                             \
	F(nvmlInit_v2, void)                                                          \
	F(nvmlShutdown, void)                                                         \
	F(nvmlDeviceGetHandleByPciBusId_v2, const char *address, void **device)       \
	F(nvmlDeviceGetName, void *device, char *name, uint32_t size)                 \
	F(nvmlDeviceGetMemoryInfo, void *device, struct nvml_memory *memory)          \
	F(nvmlDeviceGetUtilizationRates, void *device, struct nvml_load *load)        \
	F(nvmlDeviceGetClockInfo, void *device, uint32_t clock, uint32_t *mhz)        \
	F(nvmlDeviceGetPowerUsage, void *device, uint32_t *mw)                        \
	F(nvmlDeviceGetComputeRunningProcesses_v3, void *device, uint32_t *count,     \
	  struct nvml_process *processes)                                             \
	F(nvmlDeviceGetProcessUtilization, void *device, struct nvml_sample *samples, \
	  uint32_t *count, uint64_t since_us)

#define NVML_POINTER(name, ...) int (*name)(__VA_ARGS__);

struct nvml_functions {
	NVML_FUNCTIONS(NVML_POINTER)
	const char *(*nvmlErrorString)(int result);
};

/* Valid while a device is open. */
extern struct nvml_functions nvml;

struct gpu;

/* Any thread may call these, but not for a GPU that is asleep. NULL if it fails; err may be NULL.
 */
void *nvml_device_open(const struct gpu *gpu, struct error *err);
void nvml_device_close(void **device);
