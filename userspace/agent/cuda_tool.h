/*
 * cuda_tool.h - what the files of the CUPTI tool share.
 *
 * A call to the driver tells who made it. What it ran, and when, comes later in a record, and a
 * graph's call has many. So work is reported from its record, with the origin kept from its call.
 */
#pragma once

#include "agent/agent.h"
#include "agent/cupti.h"

#define CUDA_RUNTIME "CUDA"
#define CUDA_UNKNOWN "[unknown]"
#define CUDA_UNSEEN "Kernels and copies are unseen, since "

extern struct cupti_functions cupti;
extern struct cuda_driver_functions cuda_driver;

/* Fills in the two above, and returns libcupti. If it cannot, it says why in a note. */
void *cupti_load(void);

/* From then on, cuda_hand_over() is called before the job's own use of CUPTI. */
void cupti_watch_for_clients(void *library);
/* Returns once the agent has taken its last records and let go. */
void cuda_hand_over(const char *call);

void cuda_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Once off, always off. Any thread may switch, also in a callback. */
bool cuda_is_on(void);
void cuda_switch_off(void);

/* These return CUPTI's result. */
int cuda_follow_calls(void *subscriber);
int cuda_follow_records(void);
void cuda_leave_records(void);

cupti_callback cuda_on_call;
/* Whether this thread has called the driver, as neither ours nor CUPTI's does. */
bool cuda_is_jobs_thread(void);

/* What is kept of a call that may start work. */
struct cuda_origin {
	struct ticket ticket;
	const char *function;
};

/* A launch is owed a record, and counts as lost until it is settled. Both take the lock. */
void cuda_origin_keep(uint32_t correlation, const struct cuda_origin *origin, bool is_owed);
/* False if too many calls have come since. */
bool cuda_origin_settle(uint32_t correlation, struct cuda_origin *origin);

/* Of one multiprocessor. Zeros if they are not known. */
struct cuda_limits {
	int capability_major, warp_size;
	int threads, blocks, registers, shared_bytes;
	int block_reserved_bytes; /* of shared memory, that the driver takes */
};

struct cuda_device {
	char label[128]; /* "NAME #0" */
	char address[16];
	struct cuda_limits limits;
};

/* Asks the driver, the first time. Only at the entry of a call, where that holds no lock. */
void cuda_devices_describe(void);
/* Never NULL. */
const struct cuda_device *cuda_device_at(uint32_t number);
const struct cuda_device *cuda_device_of(void *context);

/* Of a multiprocessor's warps, in percent; 0 if it is not known. */
uint32_t cuda_occupancy(const struct cuda_limits *limits, uint32_t block_threads,
			uint32_t registers, uint32_t shared_bytes);

struct agent_shape cuda_shape(const struct cuda_sizes *sizes);

void cuda_memory_add(void *context, uint64_t address, uint64_t bytes, const struct caller *caller);
void cuda_memory_release(uint64_t address);
void cuda_memory_release_context(void *context);
