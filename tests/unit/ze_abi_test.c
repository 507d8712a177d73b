/* ze_abi_test.c - the agent's declarations of Level Zero, against the real headers. */
#include <level_zero/layers/zel_tracing_api.h>
#include <level_zero/layers/zel_tracing_register_cb.h>
#include <level_zero/ze_ddi.h>
#include <setjmp.h>
#include <stdarg.h>

#include "agent/ze_abi.h"
#include "ze_entry.h"

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))
#define SAME(ours, real) assert_int_equal(ours, real)
#define SIZE(ours, real) SAME(sizeof(struct ours), sizeof(real))
#define FIELD(ours, our_field, real, real_field)                                              \
	do {                                                                                  \
		SAME(offsetof(struct ours, our_field), offsetof(real, real_field));           \
		SAME(sizeof(((struct ours *)0)->our_field), sizeof(((real *)0)->real_field)); \
	} while (0)
#define PLACE(place, call, field) \
	SAME((place) * sizeof(void *), offsetof(ze_##call##_params_t, field))

TEST(constants_are_the_same)
{
	SAME(L0_SUCCESS, ZE_RESULT_SUCCESS);
	SAME(L0_NOT_READY, ZE_RESULT_NOT_READY);
	SAME(sizeof(l0_result), sizeof(ze_result_t));
	SAME(L0_TRACER_DESCRIPTION, ZEL_STRUCTURE_TYPE_TRACER_EXP_DESC);
	SAME(L0_DEVICE_PROPERTIES, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES);
	SAME(L0_DEVICE_PROPERTIES_1_2, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2);
	SAME(L0_LIST_DESCRIPTION, ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC);
	SAME(L0_POOL_DESCRIPTION, ZE_STRUCTURE_TYPE_EVENT_POOL_DESC);
	SAME(L0_EVENT_DESCRIPTION, ZE_STRUCTURE_TYPE_EVENT_DESC);
	SAME(L0_HOST_MEMORY_DESCRIPTION, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
	SAME(L0_MEMORY_PROPERTIES, ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES);
	SAME(L0_PCI_PROPERTIES, ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES);
	SAME(L0_POOL_HOST_VISIBLE, ZE_EVENT_POOL_FLAG_HOST_VISIBLE);
	SAME(L0_POOL_IPC, ZE_EVENT_POOL_FLAG_IPC);
	SAME(L0_POOL_TIMESTAMPS, ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP);
	SAME(L0_SCOPE_HOST, ZE_EVENT_SCOPE_FLAG_HOST);
	SAME(L0_MODE_SYNCHRONOUS, ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
	SAME(L0_MEMORY_DEVICE, ZE_MEMORY_TYPE_DEVICE);
	SAME(L0_MEMORY_SHARED, ZE_MEMORY_TYPE_SHARED);
	SAME(L0_PROLOGUE, ZEL_REGISTER_PROLOGUE);
	SAME(L0_EPILOGUE, ZEL_REGISTER_EPILOGUE);
	SAME(ZE_VERSION_OF(1, 3), ZE_API_VERSION_1_3);
	SAME(ZE_KNOWN_MAJOR, ZE_MAJOR_VERSION(ZE_API_VERSION_CURRENT));
	SAME(0, offsetof(ze_global_dditable_t, pfnInit));
}

TEST(structures_are_laid_out_alike)
{
	FIELD(l0_head, type, ze_base_desc_t, stype);
	FIELD(l0_head, next, ze_base_desc_t, pNext);
	SIZE(l0_tracer_description, zel_tracer_desc_t);
	FIELD(l0_tracer_description, data, zel_tracer_desc_t, pUserData);
	SIZE(l0_device_properties, ze_device_properties_t);
	FIELD(l0_device_properties, timer_resolution, ze_device_properties_t, timerResolution);
	FIELD(l0_device_properties, kernel_timestamp_bits, ze_device_properties_t,
	      kernelTimestampValidBits);
	FIELD(l0_device_properties, name, ze_device_properties_t, name);
	SIZE(l0_pci_properties, ze_pci_ext_properties_t);
	FIELD(l0_pci_properties, domain, ze_pci_ext_properties_t, address.domain);
	FIELD(l0_pci_properties, bus, ze_pci_ext_properties_t, address.bus);
	FIELD(l0_pci_properties, device, ze_pci_ext_properties_t, address.device);
	FIELD(l0_pci_properties, function, ze_pci_ext_properties_t, address.function);
	SIZE(l0_memory_properties, ze_memory_allocation_properties_t);
	FIELD(l0_memory_properties, type, ze_memory_allocation_properties_t, type);
	SIZE(l0_host_memory_description, ze_host_mem_alloc_desc_t);
	FIELD(l0_queue_description, ordinal, ze_command_queue_desc_t, ordinal);
	FIELD(l0_queue_description, mode, ze_command_queue_desc_t, mode);
	SIZE(l0_list_description, ze_command_list_desc_t);
	FIELD(l0_list_description, ordinal, ze_command_list_desc_t, commandQueueGroupOrdinal);
	SIZE(l0_pool_description, ze_event_pool_desc_t);
	FIELD(l0_pool_description, flags, ze_event_pool_desc_t, flags);
	FIELD(l0_pool_description, count, ze_event_pool_desc_t, count);
	SIZE(l0_event_description, ze_event_desc_t);
	FIELD(l0_event_description, index, ze_event_desc_t, index);
	FIELD(l0_event_description, signal_scope, ze_event_desc_t, signal);
	FIELD(l0_kernel_description, name, ze_kernel_desc_t, pKernelName);
	SIZE(l0_triple, ze_group_count_t);
	FIELD(l0_triple, along[2], ze_group_count_t, groupCountZ);
	FIELD(l0_region, width, ze_copy_region_t, width);
	FIELD(l0_region, height, ze_copy_region_t, height);
	FIELD(l0_region, depth, ze_copy_region_t, depth);
	SIZE(l0_timestamps, ze_kernel_timestamp_result_t);
	FIELD(l0_timestamps, start, ze_kernel_timestamp_result_t, global.kernelStart);
	FIELD(l0_timestamps, end, ze_kernel_timestamp_result_t, global.kernelEnd);
}

TEST(objects_are_made_with_arguments_in_these_places)
{
	PLACE(L0_DEVICES_COUNT, device_get, ppCount);
	PLACE(L0_DEVICES_OUT, device_get, pphDevices);
	PLACE(L0_EXTENSION_NAME, driver_get_extension_function_address, pname);
	PLACE(L0_EXTENSION_OUT, driver_get_extension_function_address, pppFunctionAddress);
	PLACE(L0_CREATE_DESCRIPTION, command_list_create, pdesc);
	PLACE(L0_CREATE_DEVICE, command_queue_create, phDevice);
	PLACE(L0_CREATE_DESCRIPTION, command_queue_create, pdesc);
	PLACE(L0_CREATE_OUT, command_queue_create, pphCommandQueue);
	PLACE(L0_CREATE_DEVICE, command_list_create_immediate, phDevice);
	PLACE(L0_CREATE_DESCRIPTION, command_list_create_immediate, paltdesc);
	PLACE(L0_CREATE_OUT, command_list_create_immediate, pphCommandList);
	PLACE(L0_CREATE_OUT, command_list_create, pphCommandList);
	PLACE(L0_POOL_CREATE_DESCRIPTION, event_pool_create, pdesc);
	PLACE(L0_POOL_CREATE_OUT, event_pool_create, pphEventPool);
	PLACE(L0_EVENT_CREATE_OUT, event_create, pphEvent);
	PLACE(L0_KERNEL_CREATE_DESCRIPTION, kernel_create, pdesc);
	PLACE(L0_KERNEL_CREATE_OUT, kernel_create, pphKernel);
	PLACE(L0_GROUP_SIZE_X, kernel_set_group_size, pgroupSizeX);
	PLACE(L0_GROUP_SIZE_X + 2, kernel_set_group_size, pgroupSizeZ);
	PLACE(L0_ARGUMENT_INDEX, kernel_set_argument_value, pargIndex);
	PLACE(L0_ARGUMENT_SIZE, kernel_set_argument_value, pargSize);
	PLACE(L0_ARGUMENT_VALUE, kernel_set_argument_value, ppArgValue);
	PLACE(L0_DEVICE_MEMORY_BYTES, mem_alloc_device, psize);
	PLACE(L0_DEVICE_MEMORY_OUT, mem_alloc_device, ppptr);
	PLACE(L0_SHARED_MEMORY_BYTES, mem_alloc_shared, psize);
	PLACE(L0_SHARED_MEMORY_OUT, mem_alloc_shared, ppptr);
	PLACE(L0_FREE_ADDRESS, mem_free, pptr);
	PLACE(L0_FREE_EXT_ADDRESS, mem_free_ext, pptr);
}

#define APPENDED(place, call, field) PLACE(place, command_list_append_##call, field)

TEST(work_is_submitted_with_arguments_in_these_places)
{
	APPENDED(L0_LAUNCH_KERNEL, launch_kernel, phKernel);
	APPENDED(L0_LAUNCH_GROUPS, launch_kernel, ppLaunchFuncArgs);
	APPENDED(L0_LAUNCH_SIGNAL, launch_kernel, phSignalEvent);
	APPENDED(L0_LAUNCH_GROUPS, launch_cooperative_kernel, ppLaunchFuncArgs);
	APPENDED(L0_LAUNCH_SIGNAL, launch_cooperative_kernel, phSignalEvent);
	APPENDED(L0_LAUNCH_SIGNAL, launch_kernel_indirect, phSignalEvent);
	APPENDED(L0_COPY_TO, memory_copy, pdstptr);
	APPENDED(L0_COPY_FROM, memory_copy, psrcptr);
	APPENDED(L0_COPY_BYTES, memory_copy, psize);
	APPENDED(L0_COPY_SIGNAL, memory_copy, phSignalEvent);
	APPENDED(L0_COPY_TO, memory_copy_from_context, pdstptr);
	APPENDED(L0_FOREIGN_COPY_CONTEXT, memory_copy_from_context, phContextSrc);
	APPENDED(L0_FOREIGN_COPY_FROM, memory_copy_from_context, psrcptr);
	APPENDED(L0_FOREIGN_COPY_BYTES, memory_copy_from_context, psize);
	APPENDED(L0_FOREIGN_COPY_SIGNAL, memory_copy_from_context, phSignalEvent);
	APPENDED(L0_COPY_TO, memory_copy_region, pdstptr);
	APPENDED(L0_REGION_COPY_REGION, memory_copy_region, pdstRegion);
	APPENDED(L0_REGION_COPY_FROM, memory_copy_region, psrcptr);
	APPENDED(L0_REGION_COPY_SIGNAL, memory_copy_region, phSignalEvent);
	APPENDED(L0_FILL_BYTES, memory_fill, psize);
	APPENDED(L0_FILL_SIGNAL, memory_fill, phSignalEvent);
	APPENDED(L0_APPENDED_EVENT, barrier, phSignalEvent);
	APPENDED(L0_APPENDED_EVENT, signal_event, phEvent);
	APPENDED(L0_APPENDED_EVENT, event_reset, phEvent);
	APPENDED(L0_RANGES_BARRIER_SIGNAL, memory_ranges_barrier, phSignalEvent);
	APPENDED(L0_WRITE_TIME_SIGNAL, write_global_timestamp, phSignalEvent);
	APPENDED(L0_QUERY_TIMES_SIGNAL, query_kernel_timestamps, phSignalEvent);
	APPENDED(L0_MANY_LAUNCHES_SIGNAL, launch_multiple_kernels_indirect, phSignalEvent);
	APPENDED(L0_IMAGE_COPY_SIGNAL, image_copy, phSignalEvent);
	APPENDED(L0_IMAGE_REGION_COPY_SIGNAL, image_copy_region, phSignalEvent);
	APPENDED(L0_IMAGE_MEMORY_COPY_SIGNAL, image_copy_to_memory, phSignalEvent);
	APPENDED(L0_IMAGE_MEMORY_COPY_SIGNAL, image_copy_from_memory, phSignalEvent);
	APPENDED(L0_IMAGE_PITCHED_COPY_SIGNAL, image_copy_to_memory_ext, phSignalEvent);
	APPENDED(L0_IMAGE_PITCHED_COPY_SIGNAL, image_copy_from_memory_ext, phSignalEvent);
	PLACE(L0_EXECUTE_COUNT, command_queue_execute_command_lists, pnumCommandLists);
	PLACE(L0_EXECUTE_LISTS, command_queue_execute_command_lists, pphCommandLists);
	PLACE(L0_EXECUTE_FENCE, command_queue_execute_command_lists, phFence);
	PLACE(L0_WAIT_TIMEOUT, command_queue_synchronize, ptimeout);
	PLACE(L0_WAIT_TIMEOUT, event_host_synchronize, ptimeout);
	PLACE(L0_WAIT_TIMEOUT, fence_host_synchronize, ptimeout);
}

/* Debian 12's headers lack these, and Debian 13's lack the last few. */
TEST(newer_calls_have_their_arguments_in_these_places)
{
#ifdef ZE_IMMEDIATE_COMMAND_LIST_APPEND_EXP_NAME
	SAME(L0_POOL_MAPPED_TIMESTAMPS, ZE_EVENT_POOL_FLAG_KERNEL_MAPPED_TIMESTAMP);
	SAME(L0_COUNTER_POOL_DESCRIPTION, ZE_STRUCTURE_TYPE_COUNTER_BASED_EVENT_POOL_EXP_DESC);
	SAME(L0_MUTABLE_LIST_DESCRIPTION, ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_DESC);
	PLACE(L0_WAIT_TIMEOUT, command_list_host_synchronize, ptimeout);
	PLACE(L0_POOL_FLAGS_OUT, event_pool_get_flags, ppFlags);
	PLACE(L0_EXECUTE_LISTS, command_list_immediate_append_command_lists_exp, pphCommandLists);
	PLACE(L0_APPEND_LISTS_SIGNAL, command_list_immediate_append_command_lists_exp,
	      phSignalEvent);
#else
	print_message("these headers are older than version 1.9 of the API\n");
	skip();
#endif
#ifdef ZE_RECORD_REPLAY_GRAPH_EXT_NAME
	SAME(sizeof(void *), offsetof(ze_global_dditable_t, pfnInitDrivers));
	SAME(L0_COUNTER_HOST_VISIBLE, ZE_EVENT_COUNTER_BASED_FLAG_HOST_VISIBLE);
	SAME(L0_COUNTER_ANY_TIMESTAMPS, ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP |
						ZE_EVENT_COUNTER_BASED_FLAG_HOST_TIMESTAMP);
	FIELD(l0_counter_description, flags, ze_event_counter_based_desc_t, flags);
	PLACE(L0_COUNTER_CREATE_DESCRIPTION, event_counter_based_create, pdesc);
	PLACE(L0_COUNTER_CREATE_OUT, event_counter_based_create, pphEvent);
	APPENDED(L0_SEMAPHORE_SIGNAL, signal_external_semaphore_ext, phSignalEvent);
	APPENDED(L0_SEMAPHORE_SIGNAL, wait_external_semaphore_ext, phSignalEvent);
	APPENDED(L0_HOST_FUNCTION_SIGNAL, host_function, phSignalEvent);
	APPENDED(L0_GRAPH_SIGNAL, graph_ext, phSignalEvent);
	APPENDED(L0_LAUNCH_SIGNAL + 1, launch_kernel_with_parameters, phSignalEvent);
	APPENDED(L0_LAUNCH_GROUPS, launch_kernel_with_arguments, pgroupCounts);
	APPENDED(L0_LAUNCH_GROUP_SIZE, launch_kernel_with_arguments, pgroupSizes);
	APPENDED(L0_LAUNCH_ARGUMENTS, launch_kernel_with_arguments, ppArguments);
	APPENDED(L0_LAUNCH_WITH_ARGUMENTS_SIGNAL, launch_kernel_with_arguments, phSignalEvent);
	APPENDED(L0_COPY_SIGNAL + 1, memory_copy_with_parameters, phSignalEvent);
	APPENDED(L0_FILL_SIGNAL + 1, memory_fill_with_parameters, phSignalEvent);
	PLACE(L0_APPEND_LISTS_SIGNAL + 1,
	      command_list_immediate_append_command_lists_with_parameters, phSignalEvent);
#endif
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(constants_are_the_same),
		cmocka_unit_test(structures_are_laid_out_alike),
		cmocka_unit_test(objects_are_made_with_arguments_in_these_places),
		cmocka_unit_test(work_is_submitted_with_arguments_in_these_places),
		cmocka_unit_test(newer_calls_have_their_arguments_in_these_places),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
