/* layout.cpp - compiles only if the agent's hsa_abi.h agrees with AMD's headers. */
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_api_trace.h>
#include <hsa/hsa_ven_amd_loader.h>

#include <type_traits>

#include "agent/hsa_abi.h"

#define SAME(ours, theirs) static_assert((long)(ours) == (long)(theirs), #ours)
#define SAME_FIELD(ours, field, theirs, their_field)                \
	SAME(offsetof(ours, field), offsetof(theirs, their_field)); \
	SAME(sizeof(ours::field), sizeof(theirs::their_field))

SAME(ROCR_SUCCESS, HSA_STATUS_SUCCESS);
SAME(ROCR_SYSTEM_TIMESTAMP, HSA_SYSTEM_INFO_TIMESTAMP);
SAME(ROCR_SYSTEM_TIMESTAMP_FREQUENCY, HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY);
SAME(ROCR_EXTENSION_LOADER, HSA_EXTENSION_AMD_LOADER);
SAME(ROCR_AGENT_NAME, HSA_AGENT_INFO_NAME);
SAME(ROCR_AGENT_DEVICE, HSA_AGENT_INFO_DEVICE);
SAME(ROCR_AGENT_PCI_LOCATION, HSA_AMD_AGENT_INFO_BDFID);
SAME(ROCR_AGENT_PCI_DOMAIN, HSA_AMD_AGENT_INFO_DOMAIN);
SAME(ROCR_DEVICE_GPU, HSA_DEVICE_TYPE_GPU);
SAME(ROCR_SYMBOL_KIND, HSA_EXECUTABLE_SYMBOL_INFO_TYPE);
SAME(ROCR_SYMBOL_NAME_LENGTH, HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH);
SAME(ROCR_SYMBOL_NAME, HSA_EXECUTABLE_SYMBOL_INFO_NAME);
SAME(ROCR_SYMBOL_KERNEL_OBJECT, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT);
SAME(ROCR_KIND_KERNEL, HSA_SYMBOL_KIND_KERNEL);
SAME(ROCR_QUEUE_COOPERATIVE, HSA_QUEUE_TYPE_COOPERATIVE);
SAME(ROCR_SIGNAL_GPU_ONLY, HSA_AMD_SIGNAL_AMD_GPU_ONLY);
SAME(ROCR_SIGNAL_KIND_USER, AMD_SIGNAL_KIND_USER);
SAME(ROCR_POINTER_ALLOCATED, HSA_EXT_POINTER_TYPE_HSA);
SAME(ROCR_POINTER_PINNED, HSA_EXT_POINTER_TYPE_LOCKED);
SAME(ROCR_HOST_TO_DEVICE, hsaHostToDevice);
SAME(ROCR_DEVICE_TO_HOST, hsaDeviceToHost);
SAME(ROCR_DEVICE_TO_DEVICE, hsaDeviceToDevice);
SAME(AQL_VENDOR, HSA_PACKET_TYPE_VENDOR_SPECIFIC);
SAME(AQL_KERNEL, HSA_PACKET_TYPE_KERNEL_DISPATCH);
SAME(AQL_BARRIER_AND, HSA_PACKET_TYPE_BARRIER_AND);
SAME(AQL_BARRIER_OR, HSA_PACKET_TYPE_BARRIER_OR);
SAME(AQL_FORMAT_BARRIER_VALUE, HSA_AMD_PACKET_TYPE_BARRIER_VALUE);

typedef hsa_kernel_dispatch_packet_t dispatch;
SAME(sizeof(aql_packet), sizeof(dispatch));
SAME_FIELD(aql_packet, header, dispatch, header);
SAME_FIELD(aql_packet, setup, dispatch, setup);
SAME(offsetof(aql_packet, group[0]), offsetof(dispatch, workgroup_size_x));
SAME(offsetof(aql_packet, group[2]), offsetof(dispatch, workgroup_size_z));
SAME(offsetof(aql_packet, grid[0]), offsetof(dispatch, grid_size_x));
SAME(offsetof(aql_packet, grid[2]), offsetof(dispatch, grid_size_z));
SAME_FIELD(aql_packet, scratch_bytes, dispatch, private_segment_size);
SAME_FIELD(aql_packet, lds_bytes, dispatch, group_segment_size);
SAME_FIELD(aql_packet, kernel_object, dispatch, kernel_object);
SAME_FIELD(aql_packet, completion_signal, dispatch, completion_signal);
SAME_FIELD(aql_packet, completion_signal, hsa_barrier_and_packet_t, completion_signal);
SAME_FIELD(aql_packet, completion_signal, hsa_barrier_or_packet_t, completion_signal);
SAME_FIELD(aql_packet, completion_signal, hsa_amd_barrier_value_packet_t, completion_signal);
SAME(offsetof(aql_packet, setup), offsetof(hsa_amd_vendor_packet_header_t, AmdFormat));

SAME_FIELD(rocr_queue, ring, hsa_queue_t, base_address);
SAME_FIELD(rocr_queue, doorbell, hsa_queue_t, doorbell_signal);
SAME_FIELD(rocr_queue, size, hsa_queue_t, size);
SAME_FIELD(rocr_signal, kind, amd_signal_t, kind);
SAME_FIELD(rocr_signal, value, amd_signal_t, value);
SAME_FIELD(rocr_signal, start_ticks, amd_signal_t, start_ts);
SAME_FIELD(rocr_signal, end_ticks, amd_signal_t, end_ts);
SAME_FIELD(rocr_times, start, hsa_amd_profiling_dispatch_time_t, start);
SAME_FIELD(rocr_times, end, hsa_amd_profiling_dispatch_time_t, end);
SAME_FIELD(rocr_times, start, hsa_amd_profiling_async_copy_time_t, start);
SAME_FIELD(rocr_times, end, hsa_amd_profiling_async_copy_time_t, end);
SAME_FIELD(rocr_pointer, size, hsa_amd_pointer_info_t, size);
SAME_FIELD(rocr_pointer, type, hsa_amd_pointer_info_t, type);
SAME_FIELD(rocr_pointer, owner, hsa_amd_pointer_info_t, agentOwner);
SAME_FIELD(rocr_range, z, hsa_dim3_t, z);
SAME_FIELD(rocr_table_version, size, ApiTableVersion, minor_id);
SAME(sizeof(rocr_table), offsetof(CoreApiTable, hsa_init_fn));
SAME_FIELD(rocr_tables, core, HsaApiTable, core_);
SAME_FIELD(rocr_tables, amd, HsaApiTable, amd_ext_);
SAME_FIELD(rocr_loader, query_host_address, hsa_ven_amd_loader_1_00_pfn_t,
	   hsa_ven_amd_loader_query_host_address);

/* Two functions are called alike if their results and arguments have the same sizes. */
template <typename Type> constexpr size_t size_of = sizeof(Type);
template <> constexpr size_t size_of<void> = 0;
template <size_t...> struct sizes;
template <typename Result, typename... Arguments>
sizes<size_of<Result>, size_of<Arguments>...> *sizes_of(Result (*)(Arguments...));

struct tables : CoreApiTable, AmdExtTable {
};

#define X(type, name)                                                                \
	static_assert(std::is_same_v<decltype(sizes_of(std::add_pointer_t<type>())), \
				     decltype(sizes_of(tables().hsa_##name##_fn))>,  \
		      #name);
ROCR_FUNCTIONS(X)
ROCR_HIDDEN_FUNCTIONS(X)
#ifdef STATIC_THUNK
ROCR_NEWER_FUNCTIONS(X)
#endif

#define SLOT(name) (offsetof(AmdExtTable, hsa_amd_##name##_fn) / sizeof(void *))
SAME(SLOT(queue_intercept_create), SLOT(register_system_event_handler) + 1);
SAME(SLOT(queue_intercept_register), SLOT(register_system_event_handler) + 2);
SAME(SLOT(queue_set_priority), SLOT(register_system_event_handler) + 3);
