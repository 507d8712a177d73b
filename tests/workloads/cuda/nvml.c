/*
 * nvml.c - a stand-in for libnvidia-ml.so.1. A GPU's answers are planted under its answers/nvml_*,
 * as plants.h tells; a failure's number is NVML's, and one that is missing is not supported.
 *
 *   handle, name, load_percent, clock_mhz, power_mw
 *   memory       total and used bytes
 *   processes    for each, its pid, bytes, and the percentage of the time in which it runs kernels
 */
#include <errno.h>
#include <nvml.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "devices/plants.h"

#define SAMPLE_PERIOD_US 166667
#define PROCESSES_MAX 128

struct process {
	unsigned long long pid, bytes, percent;
};

static atomic_int users;

static nvmlReturn_t ask(nvmlDevice_t device, const char *question, char answer[PLANT_BYTES])
{
	char path[PLANT_BYTES];

	if (users < 1)
		return NVML_ERROR_UNINITIALIZED;
	snprintf(path, sizeof(path), "%s/devices/%s/answers/nvml_%s", getenv("GPU_STAND_IN"),
		 (const char *)device, question);

	int code = plant_read(path, answer);

	return code >= 0 ? NVML_SUCCESS : code == -ENOENT ? NVML_ERROR_NOT_SUPPORTED : -code;
}

static nvmlReturn_t ask_number(nvmlDevice_t device, const char *question, unsigned int *number)
{
	char answer[PLANT_BYTES] = "";
	nvmlReturn_t result = ask(device, question, answer);

	*number = strtoul(answer, NULL, 10);
	return result;
}

static nvmlReturn_t ask_processes(nvmlDevice_t device, const char *question,
				  struct process *processes, unsigned int *count)
{
	char answer[PLANT_BYTES] = "", *next = answer;
	nvmlReturn_t result = ask(device, question, answer);

	for (*count = 0;
	     *count < PROCESSES_MAX && (processes[*count].pid = strtoull(next, &next, 10));
	     ++*count) {
		processes[*count].bytes = strtoull(next, &next, 10);
		processes[*count].percent = strtoull(next, &next, 10);
	}
	return result;
}

nvmlReturn_t nvmlInit_v2(void)
{
	users++;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void)
{
	if (users-- < 1)
		abort();
	return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t result)
{
	return result == NVML_ERROR_NO_PERMISSION ? "Insufficient Permissions" : "Unknown Error";
}

/* The caller's text is the handle, and lasts as long. */
nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *pciBusId, nvmlDevice_t *device)
{
	*device = (nvmlDevice_t)pciBusId;
	return ask_number(*device, "handle", &(unsigned int){ 0 });
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned int length)
{
	char answer[PLANT_BYTES] = "";
	nvmlReturn_t result = ask(device, "name", answer);

	snprintf(name, length, "%s", answer);
	return result;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
	char answer[PLANT_BYTES] = "", *next;
	nvmlReturn_t result = ask(device, "memory", answer);

	memory->total = strtoull(answer, &next, 10);
	memory->used = strtoull(next, NULL, 10);
	memory->free = memory->total - memory->used;
	return result;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization)
{
	utilization->memory = 1;
	return ask_number(device, "load_percent", &utilization->gpu);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned int *clock)
{
	return ask_number(device, type == NVML_CLOCK_SM ? "clock_mhz" : "other_clock", clock);
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned int *power)
{
	return ask_number(device, "power_mw", power);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned int *infoCount,
						     nvmlProcessInfo_t *infos)
{
	struct process processes[PROCESSES_MAX];
	unsigned int room = *infoCount;
	nvmlReturn_t result = ask_processes(device, "processes", processes, infoCount);

	if (*infoCount > room)
		return NVML_ERROR_INSUFFICIENT_SIZE;
	for (unsigned int i = 0; i < *infoCount; i++)
		infos[i] = (nvmlProcessInfo_t){ processes[i].pid, processes[i].bytes, ~0U, ~0U };
	return result;
}

/* One sample for each busy process, of all the time since the last that the caller saw. */
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device,
					     nvmlProcessUtilizationSample_t *utilization,
					     unsigned int *processSamplesCount,
					     unsigned long long lastSeenTimeStamp)
{
	struct process processes[PROCESSES_MAX];
	unsigned int room = *processSamplesCount, count;
	nvmlReturn_t result = ask_number(device, "has_samples", &count)
				      ?: ask_processes(device, "processes", processes, &count);
	struct timespec now;

	if (result)
		return result;
	clock_gettime(CLOCK_REALTIME, &now);

	unsigned long long time_us = now.tv_sec * 1000000ULL + now.tv_nsec / 1000;

	time_us -= time_us % SAMPLE_PERIOD_US;
	*processSamplesCount = 0;
	for (unsigned int i = 0; i < count && time_us > lastSeenTimeStamp; i++) {
		if (!processes[i].percent)
			continue;
		if (*processSamplesCount == room)
			return NVML_ERROR_INSUFFICIENT_SIZE;
		utilization[(*processSamplesCount)++] =
			(nvmlProcessUtilizationSample_t){ .pid = processes[i].pid,
							  .timeStamp = time_us,
							  .smUtil = processes[i].percent };
	}
	return *processSamplesCount ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}
