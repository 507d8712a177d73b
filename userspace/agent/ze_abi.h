/*
 * ze_abi.h - as much of Level Zero's interface as the agent uses, so that the build needs no SDK.
 *
 * tests/unit/ze_abi_test.c holds it against the real headers, beside which its names must not
 * clash.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef void *l0_handle;
typedef uint32_t l0_result;

#define L0_SUCCESS 0
#define L0_NOT_READY 1

enum l0_structure {
	L0_TRACER_DESCRIPTION = 0x1,
	L0_DEVICE_PROPERTIES = 0x3,
	L0_LIST_DESCRIPTION = 0xf,
	L0_POOL_DESCRIPTION = 0x10,
	L0_EVENT_DESCRIPTION = 0x11,
	L0_HOST_MEMORY_DESCRIPTION = 0x16,
	L0_MEMORY_PROPERTIES = 0x17,
	L0_PCI_PROPERTIES = 0x10008,
	L0_DEVICE_PROPERTIES_1_2 = 0x20006,
	L0_COUNTER_POOL_DESCRIPTION = 0x20014,
	L0_MUTABLE_LIST_DESCRIPTION = 0x20016,
};

#define L0_POOL_HOST_VISIBLE 1U
#define L0_POOL_IPC 2U
#define L0_POOL_TIMESTAMPS 4U
#define L0_POOL_MAPPED_TIMESTAMPS 8U
#define L0_COUNTER_HOST_VISIBLE 4U
#define L0_COUNTER_ANY_TIMESTAMPS 0x30U
#define L0_COUNTER_MAKER "zexCounterBasedEventCreate2"
#define L0_SCOPE_HOST 4U
#define L0_MODE_SYNCHRONOUS 1
#define L0_MEMORY_DEVICE 2
#define L0_MEMORY_SHARED 3
#define L0_PROLOGUE 0
#define L0_EPILOGUE 1

/* Every description and every set of properties starts so. */
struct l0_head {
	uint32_t type;
	const void *next;
};

static inline bool l0_has_extension(const struct l0_head *head, enum l0_structure type)
{
	while ((head = head->next))
		if (head->type == type)
			return true;
	return false;
}

struct l0_tracer_description {
	struct l0_head head;
	void *data;
};

struct l0_device_properties {
	struct l0_head head;
	uint32_t unused[16];
	uint64_t timer_resolution;
	uint32_t timestamp_bits, kernel_timestamp_bits;
	uint8_t uuid[16];
	char name[256];
};

struct l0_pci_properties {
	struct l0_head head;
	uint32_t domain, bus, device, function;
	uint64_t unused[2];
};

struct l0_memory_properties {
	struct l0_head head;
	uint32_t type;
	uint64_t unused[2];
};

struct l0_host_memory_description {
	struct l0_head head;
	uint32_t flags;
};

struct l0_queue_description {
	struct l0_head head;
	uint32_t ordinal, index, flags, mode, priority;
};

struct l0_list_description {
	struct l0_head head;
	uint32_t ordinal, flags;
};

struct l0_pool_description {
	struct l0_head head;
	uint32_t flags, count;
};

struct l0_event_description {
	struct l0_head head;
	uint32_t index, signal_scope, wait_scope;
};

/* The start of it. */
struct l0_counter_description {
	struct l0_head head;
	uint32_t flags;
};

struct l0_kernel_description {
	struct l0_head head;
	uint32_t flags;
	const char *name;
};

struct l0_triple {
	uint32_t along[3];
};

struct l0_region {
	uint32_t origin[3], width, height, depth;
};

/* In ticks. The second pair leaves out the time for which the context was switched out. */
struct l0_timestamps {
	uint64_t start, end, context_start, context_end;
};

/* The loader's functions that the agent calls, by their names less "ze". */
#define L0_FUNCTIONS(F)                                                                          \
	F(DriverGetApiVersion, l0_handle, uint32_t *)                                            \
	F(DeviceGetProperties, l0_handle, struct l0_device_properties *)                         \
	F(DeviceGetGlobalTimestamps, l0_handle, uint64_t *, uint64_t *)                          \
	F(MemAllocHost, l0_handle, const struct l0_host_memory_description *, size_t, size_t,    \
	  void **)                                                                               \
	F(MemFree, l0_handle, void *)                                                            \
	F(MemGetAllocProperties, l0_handle, const void *, struct l0_memory_properties *,         \
	  l0_handle *)                                                                           \
	F(EventPoolCreate, l0_handle, const struct l0_pool_description *, uint32_t, l0_handle *, \
	  l0_handle *)                                                                           \
	F(EventPoolDestroy, l0_handle)                                                           \
	F(EventCreate, l0_handle, const struct l0_event_description *, l0_handle *)              \
	F(EventDestroy, l0_handle)                                                               \
	F(EventHostReset, l0_handle)                                                             \
	F(EventQueryStatus, l0_handle)                                                           \
	F(EventQueryKernelTimestamp, l0_handle, struct l0_timestamps *)                          \
	F(CommandListCreate, l0_handle, l0_handle, const struct l0_list_description *,           \
	  l0_handle *)                                                                           \
	F(CommandListClose, l0_handle)                                                           \
	F(CommandListDestroy, l0_handle)                                                         \
	F(CommandListAppendBarrier, l0_handle, l0_handle, uint32_t, l0_handle *)                 \
	F(CommandListAppendSignalEvent, l0_handle, l0_handle)                                    \
	F(CommandListAppendQueryKernelTimestamps, l0_handle, uint32_t, l0_handle *, void *,      \
	  const size_t *, l0_handle, uint32_t, l0_handle *)                                      \
	F(CommandQueueExecuteCommandLists, l0_handle, uint32_t, l0_handle *, l0_handle)          \
	F(lTracerCreate, const struct l0_tracer_description *, l0_handle *)                      \
	F(lTracerSetEnabled, l0_handle, uint8_t)

/*
 * A tracer's callback gets an array of pointers to the call's arguments. These are the places in
 * it, from 0. The object that a call is about always comes first.
 */
enum l0_place {
	L0_OBJECT = 0,

	L0_DEVICES_COUNT = 1,
	L0_DEVICES_OUT = 2,
	L0_EXTENSION_NAME = 1,
	L0_EXTENSION_OUT = 2,

	/* Making a queue, or a list of either kind. */
	L0_CREATE_DEVICE = 1,
	L0_CREATE_DESCRIPTION = 2,
	L0_CREATE_OUT = 3,

	L0_POOL_CREATE_DESCRIPTION = 1,
	L0_POOL_CREATE_OUT = 4,
	L0_POOL_FLAGS_OUT = 1,
	L0_EVENT_CREATE_OUT = 2,

	L0_KERNEL_CREATE_DESCRIPTION = 1,
	L0_KERNEL_CREATE_OUT = 2,
	L0_GROUP_SIZE_X = 1,
	L0_ARGUMENT_INDEX = 1,
	L0_ARGUMENT_SIZE = 2,
	L0_ARGUMENT_VALUE = 3,

	L0_LAUNCH_KERNEL = 1,
	L0_LAUNCH_GROUPS = 2,
	L0_LAUNCH_SIGNAL = 3,
	L0_LAUNCH_GROUP_SIZE = 3, /* this and the next are of ...WithArguments */
	L0_LAUNCH_ARGUMENTS = 4,

	L0_COPY_TO = 1,
	L0_COPY_FROM = 2,
	L0_COPY_BYTES = 3,
	L0_COPY_SIGNAL = 4,
	L0_FOREIGN_COPY_CONTEXT = 2,
	L0_FOREIGN_COPY_FROM = 3,
	L0_FOREIGN_COPY_BYTES = 4,
	L0_FOREIGN_COPY_SIGNAL = 5,
	L0_REGION_COPY_REGION = 2,
	L0_REGION_COPY_FROM = 5,
	L0_REGION_COPY_SIGNAL = 9,
	L0_FILL_BYTES = 4,
	L0_FILL_SIGNAL = 5,

	/* Of a barrier, and of appending a signal or a reset. */
	L0_APPENDED_EVENT = 1,
	L0_RANGES_BARRIER_SIGNAL = 4,
	L0_WRITE_TIME_SIGNAL = 2,
	L0_QUERY_TIMES_SIGNAL = 5,
	L0_MANY_LAUNCHES_SIGNAL = 5,
	L0_IMAGE_COPY_SIGNAL = 3,
	L0_IMAGE_REGION_COPY_SIGNAL = 5,
	L0_IMAGE_MEMORY_COPY_SIGNAL = 4,
	L0_IMAGE_PITCHED_COPY_SIGNAL = 6,

	L0_EXECUTE_COUNT = 1,
	L0_EXECUTE_LISTS = 2,
	L0_EXECUTE_FENCE = 3,
	L0_WAIT_TIMEOUT = 1,

	L0_DEVICE_MEMORY_BYTES = 2,
	L0_DEVICE_MEMORY_OUT = 5,
	L0_SHARED_MEMORY_BYTES = 3,
	L0_SHARED_MEMORY_OUT = 6,
	L0_FREE_ADDRESS = 1,
	L0_FREE_EXT_ADDRESS = 2,

	/* Calls that Debian 12's headers lack. ...WithParameters has one more before its event. */
	L0_LAUNCH_WITH_ARGUMENTS_SIGNAL = 6,
	L0_APPEND_LISTS_SIGNAL = 3,
	L0_SEMAPHORE_SIGNAL = 4,
	L0_HOST_FUNCTION_SIGNAL = 4,
	L0_GRAPH_SIGNAL = 3,
	L0_COUNTER_CREATE_DESCRIPTION = 2,
	L0_COUNTER_CREATE_OUT = 3,
};
