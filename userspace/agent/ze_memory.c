/* ze_memory.c - allocations on the device, copies and fills. */
#include "agent/buffers.h"
#include "agent/unified_memory.h"
#include "agent/ze.h"

static void report_block(const struct l0_call *call, enum l0_place bytes, enum l0_place out)
{
	if (!call->result)
		buffer_report(L0_MADE(call, out), L0_ARGUMENT(call, size_t, bytes), &call->caller);
}

static void note_device_block(struct l0_call *call)
{
	report_block(call, L0_DEVICE_MEMORY_BYTES, L0_DEVICE_MEMORY_OUT);
}

static void note_shared_block(struct l0_call *call)
{
	report_block(call, L0_SHARED_MEMORY_BYTES, L0_SHARED_MEMORY_OUT);
}

static void free_block(struct l0_call *call)
{
	buffer_report_release(L0_HANDLE(call, L0_FREE_ADDRESS));
}

static void free_block_by_policy(struct l0_call *call)
{
	buffer_report_release(L0_HANDLE(call, L0_FREE_EXT_ADDRESS));
}

/* Memory that the driver does not know is the host's. */
static enum memory_home home_of(l0_handle context, const void *address)
{
	struct l0_memory_properties properties = { .head.type = L0_MEMORY_PROPERTIES };

	if (!context || !address || l0.MemGetAllocProperties(context, address, &properties, NULL))
		return HOME_ON_HOST;
	if (properties.type == L0_MEMORY_SHARED)
		return HOME_SHARED;
	return properties.type == L0_MEMORY_DEVICE ? HOME_ON_DEVICE : HOME_ON_HOST;
}

/* from_context is NULL if it is the list's. */
static struct operation copy_of(const struct l0_call *call, l0_handle from_context,
				enum l0_place from, uint64_t bytes)
{
	l0_handle context = l0_context_of_list(L0_HANDLE(call, L0_OBJECT));
	enum memory_home source = home_of(from_context ?: context, L0_HANDLE(call, from));
	enum memory_home target = home_of(context, L0_HANDLE(call, L0_COPY_TO));

	return (struct operation){ .name = call->name,
				   .direction = direction_between(source, target),
				   .bytes = bytes };
}

static struct operation plain_copy(const struct l0_call *call)
{
	return copy_of(call, NULL, L0_COPY_FROM, L0_ARGUMENT(call, size_t, L0_COPY_BYTES));
}

static struct operation foreign_copy(const struct l0_call *call)
{
	return copy_of(call, call->result ? NULL : L0_HANDLE(call, L0_FOREIGN_COPY_CONTEXT),
		       L0_FOREIGN_COPY_FROM, L0_ARGUMENT(call, size_t, L0_FOREIGN_COPY_BYTES));
}

/* One of two dimensions has no depth. */
static struct operation region_copy(const struct l0_call *call)
{
	const struct l0_region *region = L0_ARGUMENT(call, const void *, L0_REGION_COPY_REGION);

	return copy_of(
		call, NULL, L0_REGION_COPY_FROM,
		call->result ? 0 : (uint64_t)region->width * region->height * (region->depth ?: 1));
}

static struct operation fill(const struct l0_call *call)
{
	return (struct operation){ .name = call->name,
				   .direction = AGENT_FILL,
				   .bytes = L0_ARGUMENT(call, size_t, L0_FILL_BYTES) };
}

#define TRANSFER(function, describe, signal)                 \
	static void begin_##function(struct l0_call *call)   \
	{                                                    \
		l0_append_begin(call, signal);               \
	}                                                    \
	static void end_##function(struct l0_call *call)     \
	{                                                    \
		l0_append_end(call, signal, describe(call)); \
	}                                                    \
	L0_TRACE(function, begin_##function, end_##function)

L0_TRACE(MemAllocDevice, NULL, note_device_block);
L0_TRACE(MemAllocShared, NULL, note_shared_block);
L0_TRACE(MemFree, free_block, NULL);
L0_TRACE(MemFreeExt, free_block_by_policy, NULL);
TRANSFER(CommandListAppendMemoryCopy, plain_copy, L0_COPY_SIGNAL);
TRANSFER(CommandListAppendMemoryCopyWithParameters, plain_copy, L0_COPY_SIGNAL + 1);
TRANSFER(CommandListAppendMemoryCopyFromContext, foreign_copy, L0_FOREIGN_COPY_SIGNAL);
TRANSFER(CommandListAppendMemoryCopyRegion, region_copy, L0_REGION_COPY_SIGNAL);
TRANSFER(CommandListAppendMemoryFill, fill, L0_FILL_SIGNAL);
TRANSFER(CommandListAppendMemoryFillWithParameters, fill, L0_FILL_SIGNAL + 1);
