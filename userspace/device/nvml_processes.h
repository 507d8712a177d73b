/* nvml_processes.h - what NVML tells of the processes on each of NVIDIA's GPUs. */
#pragma once

#include <sys/types.h>

#include "device/fdinfo.h"

struct nvml_processes;

/* gpus must outlive it. */
struct nvml_processes *nvml_processes_new(const GArray *gpus);
void nvml_processes_free(struct nvml_processes *processes);

/* From now on, the first question about a GPU has NVML asked again. */
void nvml_processes_begin_pass(struct nvml_processes *processes);

/*
 * pid is one of the initial PID namespace. The engines' time is an estimate, counted from when the
 * process was first seen. False if NVML does not list the process on that GPU.
 */
bool nvml_processes_find(struct nvml_processes *processes, int gpu, pid_t pid,
			 struct drm_client *client);
