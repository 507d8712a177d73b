/*
 * hsa_abi.h - the little that the agent needs of AMD's HSA runtime, ROCr.
 *
 * tests/workloads/hip/layout.cpp compares all of it with the real headers. A handle is a struct of
 * one uint64_t there, which is passed as the number is.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	ROCR_SUCCESS = 0,

	ROCR_SYSTEM_TIMESTAMP = 2,
	ROCR_SYSTEM_TIMESTAMP_FREQUENCY = 3,
	ROCR_EXTENSION_LOADER = 0x201,

	ROCR_AGENT_NAME = 0,
	ROCR_AGENT_NAME_SIZE = 64,
	ROCR_AGENT_DEVICE = 17,
	ROCR_AGENT_PCI_LOCATION = 0xa006,
	ROCR_AGENT_PCI_DOMAIN = 0xa00f,
	ROCR_DEVICE_GPU = 1,

	ROCR_SYMBOL_KIND = 0,
	ROCR_SYMBOL_NAME_LENGTH = 1,
	ROCR_SYMBOL_NAME = 2,
	ROCR_SYMBOL_KERNEL_OBJECT = 22,
	ROCR_KIND_KERNEL = 1,

	ROCR_QUEUE_COOPERATIVE = 2,
	ROCR_SIGNAL_GPU_ONLY = 1, /* it raises no interrupt */
	ROCR_SIGNAL_KIND_USER = 1,

	ROCR_POINTER_ALLOCATED = 1,
	ROCR_POINTER_PINNED = 2,

	ROCR_HOST_TO_DEVICE = 1,
	ROCR_DEVICE_TO_HOST = 2,
	ROCR_DEVICE_TO_DEVICE = 3,

	AQL_VENDOR = 0,
	AQL_KERNEL = 2,
	AQL_BARRIER_AND = 3,
	AQL_BARRIER_OR = 5,
	AQL_FORMAT_BARRIER_VALUE = 2,
};

/* A kernel's. Barriers have their header and completion_signal in the same places. */
struct aql_packet {
	uint16_t header; /* its low byte is the type */
	uint16_t setup;	 /* in AMD's own packets, its low byte is the format */
	uint16_t group[3];
	uint16_t unused;
	uint32_t grid[3];
	uint32_t scratch_bytes, lds_bytes;
	uint64_t kernel_object, arguments, reserved, completion_signal;
};

struct rocr_queue {
	uint32_t type, features;
	struct aql_packet *ring;
	uint64_t doorbell;
	uint32_t size; /* in packets, a power of two */
};

/* What a signal's handle points at. */
struct rocr_signal {
	int64_t kind, value;
	uint64_t unused[2];
	uint64_t start_ticks, end_ticks;
};

struct rocr_times {
	uint64_t start, end;
};

/* ROCr fills in as much as size has room for. */
struct rocr_pointer {
	uint32_t size, type;
	uint64_t unused[4];
	uint64_t owner;
};

struct rocr_range {
	uint32_t x, y, z;
};

struct rocr_table_version {
	uint32_t major, size, step, reserved;
};

/* The exported functions jump through these. */
struct rocr_table {
	struct rocr_table_version version;
#ifndef __cplusplus
	void *slots[];
#endif
};

struct rocr_tables {
	struct rocr_table_version version;
	struct rocr_table *core, *amd;
};

/* The start of the loader extension's table. */
struct rocr_loader {
	int (*query_host_address)(const void *on_device, const void **on_host);
};

typedef void rocr_writer(const void *packets, uint64_t count);
typedef void rocr_interceptor(const void *packets, uint64_t count, uint64_t index, void *data,
			      rocr_writer *write);
typedef int rocr_queue_maker(uint64_t agent, uint32_t size, uint32_t type, void *on_error,
			     void *data, uint32_t scratch_bytes, uint32_t lds_bytes,
			     struct rocr_queue **queue);
typedef int rocr_interceptor_adder(struct rocr_queue *queue, rocr_interceptor *interceptor,
				   void *data);
typedef int rocr_visitor(uint64_t handle, void *data);
typedef int rocr_symbol_visitor(uint64_t executable, uint64_t symbol, void *data);
typedef void rocr_store(uint64_t signal, int64_t value);
typedef int64_t rocr_wait(uint64_t signal, int condition, int64_t value, uint64_t timeout, int way);
typedef uint64_t rocr_reserver(const struct rocr_queue *queue, uint64_t count);
typedef int rocr_info(uint64_t handle, int attribute, void *value);
typedef int rocr_freer(void *block);
typedef int rocr_releaser(uint64_t handle);

/* Each X(type, name) is the export hsa_NAME. The first does no harm with arguments of 0. */
#define ROCR_FUNCTIONS(X)                                                                          \
	X(int(int, void *), system_get_info)                                                       \
	X(int(uint16_t, uint16_t, size_t, void *), system_get_major_extension_table)               \
	X(int(rocr_visitor *, void *), iterate_agents)                                             \
	X(rocr_info, agent_get_info)                                                               \
	X(rocr_queue_maker, queue_create)                                                          \
	X(int(struct rocr_queue *), queue_destroy)                                                 \
	X(rocr_reserver, queue_add_write_index_relaxed)                                            \
	X(rocr_reserver, queue_add_write_index_scacquire)                                          \
	X(rocr_reserver, queue_add_write_index_screlease)                                          \
	X(rocr_reserver, queue_add_write_index_scacq_screl)                                        \
	X(rocr_store, signal_store_relaxed)                                                        \
	X(rocr_store, signal_store_screlease)                                                      \
	X(rocr_store, signal_silent_store_relaxed)                                                 \
	X(rocr_store, signal_silent_store_screlease)                                               \
	X(rocr_wait, signal_wait_relaxed)                                                          \
	X(rocr_wait, signal_wait_scacquire)                                                        \
	X(rocr_releaser, signal_destroy)                                                           \
	X(int(uint64_t, const char *), executable_freeze)                                          \
	X(rocr_releaser, executable_destroy)                                                       \
	X(int(uint64_t, rocr_symbol_visitor *, void *), executable_iterate_symbols)                \
	X(rocr_info, executable_symbol_get_info)                                                   \
	X(int(uint64_t, size_t, void **), memory_allocate)                                         \
	X(rocr_freer, memory_free)                                                                 \
	X(int(uint64_t, rocr_visitor *, void *), amd_agent_iterate_memory_pools)                   \
	X(int(uint64_t, size_t, uint32_t, void **), amd_memory_pool_allocate)                      \
	X(int(const void *, struct rocr_pointer *, void *, void *, void *), amd_pointer_info)      \
	X(rocr_freer, amd_memory_pool_free)                                                        \
	X(int(int64_t, uint32_t, const void *, uint64_t, uint64_t *), amd_signal_create)           \
	X(int(struct rocr_queue *, int), amd_profiling_set_profiler_enabled)                       \
	X(int(bool), amd_profiling_async_copy_enable)                                              \
	X(int(uint64_t, uint64_t, struct rocr_times *), amd_profiling_get_dispatch_time)           \
	X(int(uint64_t, struct rocr_times *), amd_profiling_get_async_copy_time)                   \
	X(int(void *, uint64_t, const void *, uint64_t, size_t, uint32_t, const void *, uint64_t), \
	  amd_memory_async_copy)                                                                   \
	X(int(const void *, const void *, const void *, const void *, const struct rocr_range *,   \
	      uint64_t, int, uint32_t, const void *, uint64_t),                                    \
	  amd_memory_async_copy_rect)                                                              \
	X(int(void *, void *), amd_register_system_event_handler)                                  \
	X(int(struct rocr_queue *, int), amd_queue_set_priority)

/* Older runtimes lack these. */
#define ROCR_NEWER_FUNCTIONS(X)                                                                   \
	X(int(void *, uint64_t, const void *, uint64_t, size_t, uint32_t, const void *, uint64_t, \
	      int, bool),                                                                         \
	  amd_memory_async_copy_on_engine)                                                        \
	X(int(uint64_t, size_t, int, uint64_t, uint64_t *), amd_vmem_handle_create)               \
	X(rocr_releaser, amd_vmem_handle_release)

/* These are in the table alone, in this order, between the last two of ROCR_FUNCTIONS. */
#define ROCR_HIDDEN_FUNCTIONS(X)                        \
	X(rocr_queue_maker, amd_queue_intercept_create) \
	X(rocr_interceptor_adder, amd_queue_intercept_register)
