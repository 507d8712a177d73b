/*
 * hsa.h - what the files of the HSA tool share.
 *
 * Unlike with other runtimes, a few of ROCr's functions are called with the lock held: those that
 * make a signal and that convert times. They never call back, and a signal must not be reused
 * while it is read. Each forget function needs the lock, touches nothing of the runtime's, and
 * frees nothing: it is for the child of a fork too.
 */
#pragma once

#include "agent/agent.h"
#include "agent/hsa_table.h"
#include "binary/amd_kernel.h"

#define HSA_NOTE_SUBJECT "ROCm"
#define HSA_HIP_RUNTIME "HIP"
#define HSA_POOLS_MAX 8

struct hsa_device {
	uint64_t agent;
	char label[ROCR_AGENT_NAME_SIZE + 8], address[16];
	const struct amd_target *target; /* may be NULL */
	uint64_t pools[HSA_POOLS_MAX];
	unsigned pool_count;
};

/* Who gave work to which device. */
struct hsa_route {
	const char *runtime;
	const struct hsa_device *device;
};

/* hsa_devices.c. GPUs alone are devices; the others give NULL. */
bool hsa_devices_list(void);
const struct hsa_device *hsa_device_of_agent(uint64_t agent);
const struct hsa_device *hsa_device_of_pool(uint64_t pool);

/* hsa_clock.c. After the first, these need the lock. */
bool hsa_clock_start(void);
uint64_t hsa_clock_ns(uint64_t timestamp);
uint64_t hsa_clock_at(uint64_t monotonic_ns);

/* hsa_tool.c. The runtime that made a call; or NULL if the OpenCL layer reports its work. */
const char *hsa_runtime_of(const struct caller *caller);
/* Done as late as can be, so that at exit the agent comes before the runtimes' own handlers. */
void hsa_prepare_for_exit(void);

/* hsa_kernels.c */
#define HSA_NAMELESS_SIZE 32
void hsa_hook_kernels(struct hsa_functions *hooks);
/* Sets the name, the shape and the resources. Needs the lock; the name outlives it. */
void hsa_kernel_describe(const struct aql_packet *packet, const struct hsa_device *device,
			 char nameless[HSA_NAMELESS_SIZE], struct operation *operation);
bool hsa_kernels_were_loaded(void);
void hsa_kernels_forget(void);

void hsa_hook_signals(struct hsa_functions *hooks);
void hsa_hook_copies(struct hsa_functions *hooks);
void hsa_hook_memory(struct hsa_functions *hooks);
void hsa_memory_forget(void);
