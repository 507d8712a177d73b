/* memory.c - the stand-in's allocations. */
#include "objects.h"

struct block {
	char *start;
	size_t bytes;
	ze_memory_type_t type;
	LIST_ENTRY(block) links;
};

static ze_result_t allocate(ze_context_handle_t context, ze_memory_type_t type, size_t bytes,
			    void **out)
{
	ENTER();
	if (!bytes)
		return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;

	struct block *block = new_object(sizeof(*block));

	*block = (struct block){ .start = new_object(bytes), .bytes = bytes, .type = type };
	LIST_INSERT_HEAD(&context->blocks, block, links);
	context->objects++;
	*out = block->start;
	return OK;
}

static ze_result_t allocate_on_device(ze_context_handle_t context,
				      const ze_device_mem_alloc_desc_t *description, size_t bytes,
				      size_t alignment, ze_device_handle_t device, void **out)
{
	return allocate(context, ZE_MEMORY_TYPE_DEVICE, bytes, out);
}

static ze_result_t allocate_shared(ze_context_handle_t context,
				   const ze_device_mem_alloc_desc_t *on_device,
				   const ze_host_mem_alloc_desc_t *on_host, size_t bytes,
				   size_t alignment, ze_device_handle_t device, void **out)
{
	return allocate(context, ZE_MEMORY_TYPE_SHARED, bytes, out);
}

static ze_result_t allocate_on_host(ze_context_handle_t context,
				    const ze_host_mem_alloc_desc_t *description, size_t bytes,
				    size_t alignment, void **out)
{
	return allocate(context, ZE_MEMORY_TYPE_HOST, bytes, out);
}

static struct block *find_block(ze_context_handle_t context, const void *address)
{
	struct block *block = LIST_FIRST(&context->blocks);

	while (block && (uintptr_t)address - (uintptr_t)block->start >= block->bytes)
		block = LIST_NEXT(block, links);
	return block;
}

static ze_result_t free_block(ze_context_handle_t context, void *address)
{
	ENTER();
	struct block *block = find_block(context, address);

	if (!block)
		return ZE_RESULT_ERROR_INVALID_ARGUMENT;
	LIST_REMOVE(block, links);
	context->objects--;
	free(block->start);
	free(block);
	return OK;
}

static ze_result_t free_block_by_policy(ze_context_handle_t context,
					const ze_memory_free_ext_desc_t *policy, void *address)
{
	return free_block(context, address);
}

static ze_result_t get_block_properties(ze_context_handle_t context, const void *address,
					ze_memory_allocation_properties_t *out,
					ze_device_handle_t *device)
{
	ENTER();
	const struct block *block = find_block(context, address);

	out->type = block ? block->type : ZE_MEMORY_TYPE_UNKNOWN;
	out->pageSize = 4096;
	if (device)
		*device = block ? stand_in_devices : NULL;
	return OK;
}

TABLE(Mem, ze_mem_dditable_t)
{
	table->pfnAllocDevice = allocate_on_device;
	table->pfnAllocShared = allocate_shared;
	table->pfnAllocHost = allocate_on_host;
	table->pfnFree = free_block;
	table->pfnFreeExt = free_block_by_policy;
	table->pfnGetAllocProperties = get_block_properties;
	return OK;
}
