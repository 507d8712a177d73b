/* abilities.c - the stand-in's answers to what SYCL's runtime asks before it will use a device. */
#include "abilities.h"

#include "stand_in.h"

#define OK ZE_RESULT_SUCCESS

static ze_result_t get_extensions(ze_driver_handle_t driver, uint32_t *count,
				  ze_driver_extension_properties_t *out)
{
	static const ze_driver_extension_properties_t extensions[] = {
		{ ZE_GLOBAL_OFFSET_EXP_NAME, ZE_MAKE_VERSION(1, 0) },
		{ "ZE_experimental_immediate_command_list_append", ZE_MAKE_VERSION(1, 0) },
	};
	const uint32_t total = sizeof(extensions) / sizeof(extensions[0]);

	if (!*count || *count > total)
		*count = total;
	for (uint32_t i = 0; out && i < *count; i++)
		out[i] = extensions[i];
	return OK;
}

void add_driver_abilities(ze_driver_dditable_t *table)
{
	table->pfnGetExtensionProperties = get_extensions;
}

static ze_result_t get_engines(ze_device_handle_t device, uint32_t *count,
			       ze_command_queue_group_properties_t *out)
{
	*count = 1;
	if (!out)
		return OK;
	out->flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE |
		     ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
	out->maxMemoryFillPatternSize = 128;
	out->numQueues = 1;
	return OK;
}

static ze_result_t get_parts(ze_device_handle_t device, uint32_t *count, ze_device_handle_t *out)
{
	*count = 0;
	return OK;
}

static ze_result_t get_limits(ze_device_handle_t device, ze_device_compute_properties_t *out)
{
	out->maxTotalGroupSize = GROUP_ITEMS_MAX;
	out->maxGroupSizeX = out->maxGroupSizeY = out->maxGroupSizeZ = GROUP_ITEMS_MAX;
	out->maxGroupCountX = out->maxGroupCountY = out->maxGroupCountZ = UINT32_MAX;
	out->maxSharedLocalMemory = 1 << 16;
	out->numSubGroupSizes = 1;
	out->subGroupSizes[0] = 16;
	return OK;
}

static ze_result_t get_language(ze_device_handle_t device, ze_device_module_properties_t *out)
{
	out->spirvVersionSupported = ZE_MAKE_VERSION(1, 2);
	out->flags = ZE_DEVICE_MODULE_FLAG_FP64 | ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS;
	out->maxArgumentsSize = 2048;
	return OK;
}

static ze_result_t get_memories(ze_device_handle_t device, uint32_t *count,
				ze_device_memory_properties_t *out)
{
	*count = 1;
	if (out)
		out->totalSize = UINT64_C(1) << 34;
	return OK;
}

static ze_result_t get_access(ze_device_handle_t device, ze_device_memory_access_properties_t *out)
{
	out->hostAllocCapabilities = out->deviceAllocCapabilities =
		out->sharedSingleDeviceAllocCapabilities = ZE_MEMORY_ACCESS_CAP_FLAG_RW;
	return OK;
}

static ze_result_t get_caches(ze_device_handle_t device, uint32_t *count,
			      ze_device_cache_properties_t *out)
{
	*count = 1;
	if (out)
		out->cacheSize = 1 << 20;
	return OK;
}

static ze_result_t get_image_limits(ze_device_handle_t device, ze_device_image_properties_t *out)
{
	return OK;
}

static ze_result_t can_reach(ze_device_handle_t device, ze_device_handle_t peer, ze_bool_t *out)
{
	*out = device == peer;
	return OK;
}

static ze_result_t get_peer_access(ze_device_handle_t device, ze_device_handle_t peer,
				   ze_device_p2p_properties_t *out)
{
	out->flags = 0;
	return OK;
}

void add_device_abilities(ze_device_dditable_t *table)
{
	table->pfnGetCommandQueueGroupProperties = get_engines;
	table->pfnGetSubDevices = get_parts;
	table->pfnGetComputeProperties = get_limits;
	table->pfnGetModuleProperties = get_language;
	table->pfnGetMemoryProperties = get_memories;
	table->pfnGetMemoryAccessProperties = get_access;
	table->pfnGetCacheProperties = get_caches;
	table->pfnGetImageProperties = get_image_limits;
	table->pfnCanAccessPeer = can_reach;
	table->pfnGetP2PProperties = get_peer_access;
}

static ze_result_t get_module_flags(ze_module_handle_t module, ze_module_properties_t *out)
{
	out->flags = 0;
	return OK;
}

void add_module_abilities(ze_module_dditable_t *table)
{
	table->pfnGetProperties = get_module_flags;
}

static ze_result_t get_kernel_needs(ze_kernel_handle_t kernel, ze_kernel_properties_t *out)
{
	out->numKernelArgs = 64;
	out->maxSubgroupSize = 16;
	out->maxNumSubgroups = GROUP_ITEMS_MAX / 16;
	return OK;
}

static ze_result_t suggest_group(ze_kernel_handle_t kernel, uint32_t x, uint32_t y, uint32_t z,
				 uint32_t *group_x, uint32_t *group_y, uint32_t *group_z)
{
	*group_x = x % 32 ? 1 : 32;
	*group_y = *group_z = 1;
	return OK;
}

static ze_result_t allow_access(ze_kernel_handle_t kernel, ze_kernel_indirect_access_flags_t flags)
{
	return OK;
}

void add_kernel_abilities(ze_kernel_dditable_t *table)
{
	table->pfnGetProperties = get_kernel_needs;
	table->pfnSuggestGroupSize = suggest_group;
	table->pfnSetIndirectAccess = allow_access;
}

static ze_result_t set_offset(ze_kernel_handle_t kernel, uint32_t x, uint32_t y, uint32_t z)
{
	return OK;
}

ze_result_t zeGetKernelExpProcAddrTable(ze_api_version_t version, ze_kernel_exp_dditable_t *table)
{
	table->pfnSetGlobalOffsetExp = set_offset;
	return OK;
}

static ze_result_t make_resident(ze_context_handle_t context, ze_device_handle_t device,
				 void *address, size_t bytes)
{
	return OK;
}

void add_context_abilities(ze_context_dditable_t *table)
{
	table->pfnMakeMemoryResident = make_resident;
}
