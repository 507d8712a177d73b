/* cuda_memory.c - allocations on devices. A context that ends frees its own, without a call. */
#include <sys/queue.h>

#include "agent/blocks.h"
#include "agent/cuda_tool.h"
#include "agent/index.h"
#include "agent/lock.h"

struct allocation {
	uint64_t address;
	void *context;
	LIST_ENTRY(allocation) links;
};

static struct index by_address;
static LIST_HEAD(, allocation) allocations;

static void release(struct allocation *allocation)
{
	if (channel_number())
		block_report_release(AGENT_BUFFER, allocation->address);
	LIST_REMOVE(allocation, links);
	index_remove(&by_address, allocation);
}

void cuda_memory_release(uint64_t address)
{
	HOLD_LOCK_OR_RETURN();

	struct allocation *allocation = index_find(&by_address, address);

	if (allocation)
		release(allocation);
}

void cuda_memory_add(void *context, uint64_t address, uint64_t bytes, const struct caller *caller)
{
	uint64_t stack_top = walk_stack_top(caller->sp);

	/* A graph can free a block, and then its address comes again. */
	cuda_memory_release(address);
	HOLD_LOCK_OR_RETURN();

	struct allocation *allocation =
		channel_open() ? index_add(&by_address, address, sizeof(*allocation)) : NULL;

	if (!allocation)
		return;
	if (!block_report(AGENT_BUFFER, address, bytes, caller, stack_top)) {
		index_remove(&by_address, allocation);
		return;
	}
	allocation->context = context;
	LIST_INSERT_HEAD(&allocations, allocation, links);
}

void cuda_memory_release_context(void *context)
{
	HOLD_LOCK_OR_RETURN();
	for (struct allocation *next = LIST_FIRST(&allocations), *allocation;
	     (allocation = next);) {
		next = LIST_NEXT(allocation, links);
		if (allocation->context == context)
			release(allocation);
	}
}
