/*
 * cupti.h - the little of CUPTI's and the CUDA driver's interfaces that the agent uses.
 *
 * Each version of a record has only added to the end of the last, so these are just the starts.
 * tests/workloads/cuda/declarations.c checks all of it against NVIDIA's headers.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* What cuptiGetVersion() says from CUDA 11.8 to 12.9, and throughout CUDA 13. */
#define CUPTI_OLDEST 18
#define CUPTI_LAST_OF_12 28
#define CUPTI_FIRST_OF_13 130000
#define CUPTI_LAST_OF_13 139999

enum {
	CUPTI_NO_MORE_RECORDS = 12,
	CUPTI_HAS_SUBSCRIBER = 39,
	CUDA_BAD_HANDLE = 400,

	CUPTI_OF_DRIVER = 1,
	CUPTI_OF_RESOURCES = 3,
	CUPTI_CONTEXT_ENDS = 2,
	CUPTI_AT_ENTRY = 0,
	CUPTI_FLUSH_ALL = 1,
};

enum cupti_record_kind {
	CUPTI_COPY = 1,
	CUPTI_FILL = 2,
	CUPTI_KERNEL = 10,
	CUPTI_CHILD_KERNEL = 18, /* comes unasked, with CUPTI_KERNEL */
	CUPTI_PEER_COPY = 22,
};

/* An array lies on the device. */
enum cupti_copy_kind {
	CUPTI_HOST_TO_DEVICE = 1,
	CUPTI_DEVICE_TO_HOST,
	CUPTI_HOST_TO_ARRAY,
	CUPTI_ARRAY_TO_HOST,
	CUPTI_ARRAY_TO_ARRAY,
	CUPTI_ARRAY_TO_DEVICE,
	CUPTI_DEVICE_TO_ARRAY,
	CUPTI_DEVICE_TO_DEVICE,
	CUPTI_HOST_TO_HOST,
	CUPTI_PEER_TO_PEER,
};

enum cuda_attribute {
	CUDA_WARP_SIZE = 10,
	CUDA_UNIT_THREADS = 39,
	CUDA_CAPABILITY_MAJOR = 75,
	CUDA_UNIT_SHARED_BYTES = 81,
	CUDA_UNIT_REGISTERS = 82,
	CUDA_UNIT_BLOCKS = 106,
	CUDA_BLOCK_RESERVED_BYTES = 111,
};

struct cupti_kernel {
	uint32_t kind;
	uint16_t unused_caches, registers;
	uint32_t unused_partitions[2];
	uint64_t start, end, unused_completed;
	uint32_t device, context, stream;
	int32_t grid[3], block[3];
	int32_t static_shared_bytes, dynamic_shared_bytes;
	uint32_t local_bytes, unused_local_total;
	uint32_t correlation;
	int64_t unused_grid_id;
	const char *name;
};

/* Of a copy or a fill. */
struct cupti_transfer {
	uint32_t kind;
	uint8_t copy_kind, unused[3];
	uint64_t bytes, start, end;
	uint32_t device, context, stream;
	uint32_t correlation;
};

struct cupti_peer_copy {
	uint8_t as_a_transfer[offsetof(struct cupti_transfer, correlation)];
	uint32_t unused_ends[4];
	uint32_t correlation;
};

struct cupti_call {
	uint32_t site;
	const char *function;
	const void *parameters;
	const int *result;  /* only at its exit */
	const char *kernel; /* only of a launch */
	void *context;
	uint32_t unused_context_id;
	uint64_t *own_word; /* lasts from the entry to the exit */
	uint32_t correlation;
};

struct cupti_resource {
	void *context;
};

/* The parameters of calls. */
struct cuda_sizes {
	uint32_t grid[3], block[3];
};

struct cuda_launch {
	void *function;
	struct cuda_sizes sizes;
};

struct cuda_configured_launch {
	const struct cuda_sizes *sizes;
};

struct cuda_allocation {
	const uint64_t *address;
	size_t bytes;
};

struct cuda_pitched_allocation {
	const uint64_t *address;
	const size_t *pitch;
	size_t width, height;
};

struct cuda_release {
	uint64_t address;
};

typedef void cupti_callback(void *data, uint32_t domain, uint32_t id, const void *details);
typedef void cupti_buffer_request(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void cupti_buffer_return(void *context, uint32_t stream, uint8_t *buffer, size_t size,
				 size_t used);

/* Each returns 0 if all is well. */
#define CUPTI_FUNCTIONS(F)                                                                       \
	F(cuptiGetVersion, uint32_t *version)                                                    \
	F(cuptiGetResultString, int result, const char **text)                                   \
	F(cuptiGetTimestamp, uint64_t *time_ns)                                                  \
	F(cuptiGetDeviceId, void *context, uint32_t *device)                                     \
	F(cuptiGetCallbackName, uint32_t domain, uint32_t id, const char **name)                 \
	F(cuptiSubscribe, void **subscriber, cupti_callback *callback, void *data)               \
	F(cuptiUnsubscribe, void *subscriber)                                                    \
	F(cuptiEnableCallback, uint32_t is_on, void *subscriber, uint32_t domain, uint32_t id)   \
	F(cuptiActivityRegisterCallbacks, cupti_buffer_request *lend, cupti_buffer_return *take) \
	F(cuptiActivityEnable, uint32_t kind)                                                    \
	F(cuptiActivityDisable, uint32_t kind)                                                   \
	F(cuptiActivityFlushAll, uint32_t flags)                                                 \
	F(cuptiActivityGetNextRecord, uint8_t *buffer, size_t used, void **record)               \
	F(cuptiActivityGetNumDroppedRecords, void *context, uint32_t stream, size_t *count)

#define CUDA_DRIVER_FUNCTIONS(F)                                    \
	F(cuDriverGetVersion, int *version)                         \
	F(cuDeviceGetCount, int *count)                             \
	F(cuDeviceGet, int *device, int ordinal)                    \
	F(cuDeviceGetName, char *name, int size, int device)        \
	F(cuDeviceGetPCIBusId, char *address, int size, int device) \
	F(cuDeviceGetAttribute, int *value, uint32_t attribute, int device)

#define CUPTI_POINTER(name, ...) int (*name)(__VA_ARGS__);

struct cupti_functions {
	CUPTI_FUNCTIONS(CUPTI_POINTER)
};

struct cuda_driver_functions {
	CUDA_DRIVER_FUNCTIONS(CUPTI_POINTER)
};
