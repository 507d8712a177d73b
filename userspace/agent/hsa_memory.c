/* hsa_memory.c - blocks from a GPU's own pools. Those of the host's are seen as mappings. */
#include "agent/blocks.h"
#include "agent/hsa.h"
#include "agent/index.h"
#include "agent/lock.h"

/* Those that were reported, each nothing but its name. */
static struct index blocks;

static void report(uint64_t pool, uint64_t name, uint64_t bytes, struct caller caller)
{
	KEEP_ERRNO;

	if (!hsa_device_of_pool(pool) || !hsa_runtime_of(&caller))
		return;

	uint64_t stack_top = walk_stack_top(caller.sp);

	HOLD_LOCK_OR_RETURN();
	if (channel_open() && block_report(AGENT_BUFFER, name, bytes, &caller, stack_top) &&
	    !index_find(&blocks, name))
		index_add(&blocks, name, sizeof(name));
}

static void report_release(uint64_t name)
{
	KEEP_ERRNO;
	HOLD_LOCK_OR_RETURN();

	uint64_t *block = index_find(&blocks, name);

	if (!block)
		return;
	index_remove(&blocks, block);
	if (channel_number())
		block_report_release(AGENT_BUFFER, name);
}

static int allocate_in_pool(uint64_t pool, size_t bytes, uint32_t flags, void **block)
{
	int status = hsa_next.amd_memory_pool_allocate(pool, bytes, flags, block);

	if (status == ROCR_SUCCESS)
		report(pool, (uintptr_t)*block, bytes, CALLER());
	return status;
}

/* A region has the handle of its pool. */
static int allocate_in_region(uint64_t region, size_t bytes, void **block)
{
	int status = hsa_next.memory_allocate(region, bytes, block);

	if (status == ROCR_SUCCESS)
		report(region, (uintptr_t)*block, bytes, CALLER());
	return status;
}

static int allocate_unmapped(uint64_t pool, size_t bytes, int type, uint64_t flags,
			     uint64_t *handle)
{
	int status = hsa_next.amd_vmem_handle_create(pool, bytes, type, flags, handle);

	if (status == ROCR_SUCCESS)
		report(pool, *handle, bytes, CALLER());
	return status;
}

static int free_in_pool(void *block)
{
	report_release((uintptr_t)block);
	return hsa_next.amd_memory_pool_free(block);
}

static int free_in_region(void *block)
{
	report_release((uintptr_t)block);
	return hsa_next.memory_free(block);
}

static int free_unmapped(uint64_t handle)
{
	report_release(handle);
	return hsa_next.amd_vmem_handle_release(handle);
}

void hsa_hook_memory(struct hsa_functions *hooks)
{
	hooks->amd_memory_pool_allocate = allocate_in_pool;
	hooks->memory_allocate = allocate_in_region;
	hooks->amd_vmem_handle_create = allocate_unmapped;
	hooks->amd_memory_pool_free = free_in_pool;
	hooks->memory_free = free_in_region;
	hooks->amd_vmem_handle_release = free_unmapped;
}

void hsa_memory_forget(void)
{
	blocks = (struct index){ 0 };
}
