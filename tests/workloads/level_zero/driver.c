/* driver.c - a Level Zero driver for the real loader. stand_in.h says how it behaves. */
#include <level_zero/ze_ddi.h>
#include <stdlib.h>
#include <string.h>

#include "abilities.h"
#include "engine.h"
#include "stand_in.h"

#define DEVICE_COUNT 2
#define OK ZE_RESULT_SUCCESS

struct _ze_device_handle_t {
	uint32_t bus;
};

struct block {
	char *start;
	size_t bytes;
	ze_memory_type_t type;
	LIST_ENTRY(block) links;
};

struct _ze_context_handle_t {
	long objects;
	LIST_HEAD(, block) blocks;
};

struct _ze_event_pool_handle_t {
	ze_context_handle_t context;
	ze_event_pool_flags_t flags;
	uint32_t size;
	long events;
	bool has_counters;
};

struct _ze_kernel_handle_t {
	char *name;
	bool is_sycl;
	uint64_t duration_ns;
};

struct _ze_command_queue_handle_t {
	ze_context_handle_t context;
	struct engine engine;
	bool is_synchronous;
};

struct _ze_command_list_handle_t {
	ze_context_handle_t context;
	ze_command_queue_handle_t queue; /* if it is immediate */
	bool is_closed, is_in_order;
	struct command *commands;
	size_t count;
	struct _ze_event_handle_t last_run; /* only its users matter */
};

struct _ze_fence_handle_t {
	struct _ze_event_handle_t event;
};

static struct _ze_device_handle_t devices[DEVICE_COUNT] = { { 0x3a }, { 0x9b } };

static void *new_object(size_t size)
{
	void *object = calloc(1, size ?: 1);

	require(object, "there is memory");
	return object;
}

static ze_result_t init(ze_init_flags_t flags)
{
	return OK;
}

static ze_result_t get_drivers(uint32_t *count, ze_driver_handle_t *drivers)
{
	static void *driver[8];

	if (*count && drivers)
		drivers[0] = (ze_driver_handle_t)driver;
	*count = 1;
	return OK;
}

static ze_result_t get_version(ze_driver_handle_t driver, ze_api_version_t *version)
{
	*version = getenv("STAND_IN_FUTURE") ? ZE_MAKE_VERSION(2, 0) : ZE_API_VERSION_1_3;
	return OK;
}

static ze_result_t get_driver_properties(ze_driver_handle_t driver, ze_driver_properties_t *out)
{
	out->driverVersion = 1;
	return OK;
}

static ze_result_t get_devices(ze_driver_handle_t driver, uint32_t *count, ze_device_handle_t *out)
{
	if (!*count || *count > DEVICE_COUNT)
		*count = DEVICE_COUNT;
	for (uint32_t i = 0; out && i < *count; i++)
		out[i] = &devices[i];
	return OK;
}

static ze_result_t get_device_properties(ze_device_handle_t device, ze_device_properties_t *out)
{
	ENTER();
	const char *clock = getenv("STAND_IN_CLOCK") ?: "";
	bool asks_for_rate = out->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;

	if (asks_for_rate && !strcmp(clock, "old"))
		return ZE_RESULT_ERROR_INVALID_ENUMERATION;
	*out = (ze_device_properties_t){ .stype = out->stype,
					 .pNext = out->pNext,
					 .type = ZE_DEVICE_TYPE_GPU,
					 .vendorId = 0x8086,
					 .maxMemAllocSize = UINT64_C(1) << 32,
					 .numSlices = 1,
					 .numSubslicesPerSlice = 1,
					 .numEUsPerSubslice = 8,
					 .timestampValidBits = 36,
					 .kernelTimestampValidBits = timestamp_bits(),
					 .name = "Stand-in GPU" };
	if (strcmp(clock, "broken") != 0)
		out->timerResolution = asks_for_rate && !*clock ? ticks_per_second()
								: 1000000000 / ticks_per_second();
	return OK;
}

static ze_result_t get_pci_properties(ze_device_handle_t device, ze_pci_ext_properties_t *out)
{
	out->address = (ze_pci_address_ext_t){ .bus = device->bus };
	return OK;
}

static ze_result_t get_clocks(ze_device_handle_t device, uint64_t *host, uint64_t *ticks)
{
	ENTER();
	*host = host_ns();
	*ticks = ticks_at(*host);
	return OK;
}

static ze_result_t create_context(ze_driver_handle_t driver, const ze_context_desc_t *description,
				  ze_context_handle_t *out)
{
	*out = new_object(sizeof(**out));
	return OK;
}

static ze_result_t destroy_context(ze_context_handle_t context)
{
	ENTER();
	require(!context->objects || getenv("STAND_IN_LEAKS"),
		"a context is empty when it is destroyed");
	free(context);
	return OK;
}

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
		*device = block ? devices : NULL;
	return OK;
}

static ze_result_t create_pool(ze_context_handle_t context, const ze_event_pool_desc_t *description,
			       uint32_t device_count, ze_device_handle_t *on,
			       ze_event_pool_handle_t *out)
{
	ENTER();
	if (description->flags & ZE_EVENT_POOL_FLAG_IPC &&
	    description->flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP)
		return ZE_RESULT_ERROR_INVALID_ARGUMENT;
	*out = new_object(sizeof(**out));
	**out = (struct _ze_event_pool_handle_t){ .context = context,
						  .flags = description->flags,
						  .size = description->count };
	for (const ze_base_desc_t *more = description->pNext; more; more = more->pNext)
		(*out)->has_counters |= more->stype == COUNTER_POOL_TYPE;
	context->objects++;
	return OK;
}

static ze_result_t destroy_pool(ze_event_pool_handle_t pool)
{
	ENTER();
	require(!pool->events, "a pool is empty when it is destroyed");
	pool->context->objects--;
	free(pool);
	return OK;
}

static ze_result_t create_event(ze_event_pool_handle_t pool, const ze_event_desc_t *description,
				ze_event_handle_t *out)
{
	ENTER();
	require(description->index < pool->size, "an event lies within its pool");
	*out = new_object(sizeof(**out));
	(*out)->context = pool->context;
	(*out)->pool = pool;
	(*out)->is_counter = (*out)->is_signalled = pool->has_counters;
	(*out)->has_timestamps = pool->flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP;
	pool->events++;
	return OK;
}

static ze_result_t create_counter(ze_context_handle_t context, ze_device_handle_t device,
				  const struct counter_description *description,
				  ze_event_handle_t *out)
{
	*out = new_object(sizeof(**out));
	(*out)->context = context;
	(*out)->is_counter = (*out)->is_signalled = true;
	(*out)->has_timestamps = description->flags & COUNTER_TIMESTAMPS;
	return OK;
}

static ze_result_t find_extension(ze_driver_handle_t driver, const char *name, void **out)
{
	if (strcmp(name, COUNTER_MAKER) != 0)
		return ZE_RESULT_ERROR_INVALID_ARGUMENT;
	*out = create_counter;
	return OK;
}

static ze_result_t destroy_event(ze_event_handle_t event)
{
	ENTER();
	require(!event->users, "no command needs an event that is destroyed");
	if (event->pool)
		event->pool->events--;
	free(event);
	return OK;
}

static ze_result_t signal_event(ze_event_handle_t event)
{
	ENTER();
	event->is_signalled = true;
	event->signalled_ns = host_ns();
	return OK;
}

static ze_result_t reset_event(ze_event_handle_t event)
{
	ENTER();
	require(!event->is_counter, "a counter is never reset");
	require(!event->users, "no command needs an event that the host resets");
	event_reset(event);
	return OK;
}

static ze_result_t wait_for_event(ze_event_handle_t event, uint64_t timeout_ns)
{
	ENTER();
	return engines_wait(event, NULL, timeout_ns);
}

static ze_result_t query_event(ze_event_handle_t event)
{
	return wait_for_event(event, 0);
}

static ze_result_t query_timestamps(ze_event_handle_t event, ze_kernel_timestamp_result_t *out)
{
	ENTER();
	require(event->has_timestamps, "only an event with timestamps is asked for them");
	if (!event->is_signalled)
		return ZE_RESULT_NOT_READY;
	*out = event->timestamps;
	return OK;
}

static ze_result_t create_fence(ze_command_queue_handle_t queue, const ze_fence_desc_t *description,
				ze_fence_handle_t *out)
{
	*out = new_object(sizeof(**out));
	return OK;
}

static ze_result_t destroy_fence(ze_fence_handle_t fence)
{
	free(fence);
	return OK;
}

static ze_result_t wait_for_fence(ze_fence_handle_t fence, uint64_t timeout_ns)
{
	return wait_for_event(&fence->event, timeout_ns);
}

static ze_result_t query_fence(ze_fence_handle_t fence)
{
	return query_event(&fence->event);
}

static ze_result_t reset_fence(ze_fence_handle_t fence)
{
	return reset_event(&fence->event);
}

static ze_result_t create_module(ze_context_handle_t context, ze_device_handle_t device,
				 const ze_module_desc_t *description, ze_module_handle_t *out,
				 ze_module_build_log_handle_t *log)
{
	*out = new_object(sizeof(void *));
	if (log)
		*log = NULL;
	return OK;
}

static ze_result_t destroy_module(ze_module_handle_t module)
{
	free(module);
	return OK;
}

static ze_result_t create_kernel(ze_module_handle_t module, const ze_kernel_desc_t *description,
				 ze_kernel_handle_t *out)
{
	if (!*description->pKernelName)
		return ZE_RESULT_ERROR_INVALID_KERNEL_NAME;
	*out = new_object(sizeof(**out));
	(*out)->name = strdup(description->pKernelName);
	(*out)->is_sycl = !strncmp(description->pKernelName, "_ZTS", strlen("_ZTS"));
	(*out)->duration_ns = (*out)->is_sycl ? SYCL_DURATION_NS : DEFAULT_DURATION_NS;
	return OK;
}

static ze_result_t destroy_kernel(ze_kernel_handle_t kernel)
{
	free(kernel->name);
	free(kernel);
	return OK;
}

static ze_result_t get_kernel_name(ze_kernel_handle_t kernel, size_t *size, char *name)
{
	if (name && *size)
		*stpncpy(name, kernel->name, *size - 1) = '\0';
	else
		*size = strlen(kernel->name) + 1;
	return OK;
}

static ze_result_t set_group_size(ze_kernel_handle_t kernel, uint32_t x, uint32_t y, uint32_t z)
{
	return (uint64_t)x * y * z - 1 < GROUP_ITEMS_MAX
		       ? OK
		       : ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION;
}

static ze_result_t set_argument(ze_kernel_handle_t kernel, uint32_t index, size_t size,
				const void *value)
{
	if (!kernel->is_sycl && index == DURATION_ARGUMENT && size == sizeof(uint64_t) && value)
		memcpy(&kernel->duration_ns, value, size);
	return OK;
}

static ze_result_t create_queue(ze_context_handle_t context, ze_device_handle_t device,
				const ze_command_queue_desc_t *description,
				ze_command_queue_handle_t *out)
{
	ENTER();
	*out = new_object(sizeof(**out));
	(*out)->context = context;
	(*out)->is_synchronous = description->mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;
	engine_start(&(*out)->engine);
	context->objects++;
	return OK;
}

static ze_result_t destroy_queue(ze_command_queue_handle_t queue)
{
	ENTER();
	engine_stop(&queue->engine);
	queue->context->objects--;
	free(queue);
	return OK;
}

static ze_result_t wait_for_queue(ze_command_queue_handle_t queue, uint64_t timeout_ns)
{
	ENTER();
	return engines_wait(NULL, &queue->engine, timeout_ns);
}

static ze_result_t end_submission(ze_command_queue_handle_t queue)
{
	return queue->is_synchronous ? engines_wait(NULL, &queue->engine, UINT64_MAX) : OK;
}

static ze_result_t execute(ze_command_queue_handle_t queue, uint32_t count,
			   ze_command_list_handle_t *lists, ze_fence_handle_t fence)
{
	ENTER();
	for (uint32_t i = 0; i < count; i++)
		if (!lists[i]->is_closed)
			return ZE_RESULT_ERROR_INVALID_ARGUMENT;
	for (uint32_t i = 0; i < count; i++) {
		for (size_t k = 0; k < lists[i]->count; k++)
			engine_submit(&queue->engine, &lists[i]->commands[k]);
		engine_submit(&queue->engine, &(struct command){ .signal = &lists[i]->last_run });
	}
	if (fence)
		engine_submit(&queue->engine, &(struct command){ .signal = &fence->event });
	return end_submission(queue);
}

static ze_result_t create_list(ze_context_handle_t context, ze_device_handle_t device,
			       const ze_command_list_desc_t *description,
			       ze_command_list_handle_t *out)
{
	ENTER();
	*out = new_object(sizeof(**out));
	(*out)->context = context;
	(*out)->is_in_order = description && description->flags & IN_ORDER_LIST;
	context->objects++;
	return OK;
}

static ze_result_t create_immediate_list(ze_context_handle_t context, ze_device_handle_t device,
					 const ze_command_queue_desc_t *description,
					 ze_command_list_handle_t *out)
{
	create_list(context, device, NULL, out);
	(*out)->is_in_order = description->flags & IN_ORDER_QUEUE;
	return create_queue(context, device, description, &(*out)->queue);
}

static ze_result_t close_list(ze_command_list_handle_t list)
{
	list->is_closed = true;
	return OK;
}

static ze_result_t reset_list(ze_command_list_handle_t list)
{
	ENTER();
	require(!list->last_run.users, "a list is idle when it is reset or destroyed");
	free(list->commands);
	list->commands = NULL;
	list->count = 0;
	list->is_closed = false;
	return OK;
}

static ze_result_t destroy_list(ze_command_list_handle_t list)
{
	reset_list(list);
	if (list->queue)
		destroy_queue(list->queue);
	ENTER();
	list->context->objects--;
	free(list);
	return OK;
}

#define EVENT_PARAMETERS ze_event_handle_t signal, uint32_t wait_count, ze_event_handle_t *waits
#define EVENTS signal, wait_count, waits

static ze_result_t append(ze_command_list_handle_t list, struct command command, EVENT_PARAMETERS)
{
	ENTER();
	require(wait_count <= WAITS_MAX, "a command waits for few events");
	require(!signal || signal->context == list->context,
		"a list signals the events of its own context");
	require(!signal || !signal->is_counter || list->is_in_order,
		"only a list that keeps order signals a counter");
	command.signal = signal;
	for (uint32_t i = 0; i < wait_count; i++)
		command.waits[i] = waits[i];
	if (list->queue) {
		engine_submit(&list->queue->engine, &command);
		return end_submission(list->queue);
	}
	require(!list->is_closed, "nothing is appended to a closed list");
	list->commands = reallocarray(list->commands, list->count + 1, sizeof(command));
	require(list->commands, "there is memory");
	list->commands[list->count++] = command;
	return OK;
}

static ze_result_t append_launch(ze_command_list_handle_t list, ze_kernel_handle_t kernel,
				 const ze_group_count_t *groups, EVENT_PARAMETERS)
{
	if (!groups || !groups->groupCountX)
		return ZE_RESULT_ERROR_INVALID_ARGUMENT;
	return append(list, (struct command){ .duration_ns = kernel->duration_ns }, EVENTS);
}

static ze_result_t append_copy(ze_command_list_handle_t list, void *to, const void *from,
			       size_t bytes, EVENT_PARAMETERS)
{
	struct command copy = {
		.duration_ns = bytes / BYTES_PER_NS, .to = to, .from = from, .bytes = bytes
	};

	return append(list, copy, EVENTS);
}

/* This and the next take their time, but leave the memory as it is. */
static ze_result_t append_fill(ze_command_list_handle_t list, void *to, const void *pattern,
			       size_t pattern_size, size_t bytes, EVENT_PARAMETERS)
{
	return append(list, (struct command){ .duration_ns = bytes / BYTES_PER_NS }, EVENTS);
}

static ze_result_t append_region_copy(ze_command_list_handle_t list, void *to,
				      const ze_copy_region_t *region, uint32_t to_row,
				      uint32_t to_slice, const void *from,
				      const ze_copy_region_t *from_region, uint32_t from_row,
				      uint32_t from_slice, EVENT_PARAMETERS)
{
	uint64_t bytes = (uint64_t)region->width * region->height * (region->depth ?: 1);

	return append(list, (struct command){ .duration_ns = bytes / BYTES_PER_NS }, EVENTS);
}

static ze_result_t append_barrier(ze_command_list_handle_t list, EVENT_PARAMETERS)
{
	return append(list, (struct command){ 0 }, EVENTS);
}

static ze_result_t append_signal(ze_command_list_handle_t list, ze_event_handle_t event)
{
	return append_barrier(list, event, 0, NULL);
}

static ze_result_t append_wait(ze_command_list_handle_t list, uint32_t count,
			       ze_event_handle_t *events)
{
	return append_barrier(list, NULL, count, events);
}

static ze_result_t append_reset(ze_command_list_handle_t list, ze_event_handle_t event)
{
	return append(list, (struct command){ .reset = event }, NULL, 0, NULL);
}

static ze_result_t append_query(ze_command_list_handle_t list, uint32_t count,
				ze_event_handle_t *events, void *to, const size_t *offsets,
				EVENT_PARAMETERS)
{
	require(count == 1 && !offsets, "timestamps are queried one at a time");
	require(events[0]->has_timestamps, "only an event with timestamps is asked for them");
	return append(list, (struct command){ .queried = events[0], .to = to }, EVENTS);
}

/* Entries that these headers may lack are set by their places, for loaders that have them. */

#define INIT_DRIVERS_ENTRY 1
#define HOST_SYNCHRONIZE_ENTRY 28
#define LAUNCH_WITH_ARGUMENTS_ENTRY 37
#define APPEND_LISTS_ENTRY 1
#define CREATE_COUNTER_ENTRY 11

static ze_result_t init_drivers(uint32_t *count, ze_driver_handle_t *drivers, void *description)
{
	return get_drivers(count, drivers);
}

static ze_result_t wait_for_list(ze_command_list_handle_t list, uint64_t timeout_ns)
{
	return wait_for_queue(list->queue, timeout_ns);
}

static ze_result_t append_launch_with_arguments(ze_command_list_handle_t list,
						ze_kernel_handle_t kernel, ze_group_count_t groups,
						ze_group_count_t group, void **arguments,
						const void *next, EVENT_PARAMETERS)
{
	return append_launch(list, kernel, &groups, EVENTS);
}

static ze_result_t append_lists(ze_command_list_handle_t list, uint32_t count,
				ze_command_list_handle_t *lists, EVENT_PARAMETERS)
{
	return append_wait(list, wait_count, waits) ?: execute(list->queue, count, lists, NULL) ?: append_signal(list, signal);
}

#define TABLE(name, type) \
	ze_result_t zeGet##name##ProcAddrTable(ze_api_version_t version, type *table)

TABLE(Global, ze_global_dditable_t)
{
	table->pfnInit = init;
	if (version >= ZE_MAKE_VERSION(1, 10))
		((void **)table)[INIT_DRIVERS_ENTRY] = init_drivers;
	return OK;
}

TABLE(Driver, ze_driver_dditable_t)
{
	table->pfnGet = get_drivers;
	table->pfnGetApiVersion = get_version;
	table->pfnGetProperties = get_driver_properties;
	add_driver_abilities(table);
	table->pfnGetExtensionFunctionAddress = find_extension;
	return OK;
}

TABLE(Device, ze_device_dditable_t)
{
	table->pfnGet = get_devices;
	table->pfnGetProperties = get_device_properties;
	table->pfnPciGetPropertiesExt = get_pci_properties;
	table->pfnGetGlobalTimestamps = get_clocks;
	add_device_abilities(table);
	return OK;
}

TABLE(Context, ze_context_dditable_t)
{
	table->pfnCreate = create_context;
	table->pfnDestroy = destroy_context;
	add_context_abilities(table);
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

TABLE(EventPool, ze_event_pool_dditable_t)
{
	table->pfnCreate = create_pool;
	table->pfnDestroy = destroy_pool;
	return OK;
}

TABLE(Event, ze_event_dditable_t)
{
	table->pfnCreate = create_event;
	table->pfnDestroy = destroy_event;
	table->pfnHostSignal = signal_event;
	table->pfnHostReset = reset_event;
	table->pfnHostSynchronize = wait_for_event;
	table->pfnQueryStatus = query_event;
	table->pfnQueryKernelTimestamp = query_timestamps;
	if (version >= ZE_MAKE_VERSION(1, 15))
		((void **)table)[CREATE_COUNTER_ENTRY] = create_counter;
	return OK;
}

TABLE(Fence, ze_fence_dditable_t)
{
	table->pfnCreate = create_fence;
	table->pfnDestroy = destroy_fence;
	table->pfnHostSynchronize = wait_for_fence;
	table->pfnQueryStatus = query_fence;
	table->pfnReset = reset_fence;
	return OK;
}

TABLE(Module, ze_module_dditable_t)
{
	table->pfnCreate = create_module;
	table->pfnDestroy = destroy_module;
	add_module_abilities(table);
	return OK;
}

TABLE(Kernel, ze_kernel_dditable_t)
{
	table->pfnCreate = create_kernel;
	table->pfnDestroy = destroy_kernel;
	table->pfnGetName = get_kernel_name;
	table->pfnSetGroupSize = set_group_size;
	table->pfnSetArgumentValue = set_argument;
	add_kernel_abilities(table);
	return OK;
}

TABLE(CommandQueue, ze_command_queue_dditable_t)
{
	table->pfnCreate = create_queue;
	table->pfnDestroy = destroy_queue;
	table->pfnExecuteCommandLists = execute;
	table->pfnSynchronize = wait_for_queue;
	return OK;
}

TABLE(CommandList, ze_command_list_dditable_t)
{
	table->pfnCreate = create_list;
	table->pfnCreateImmediate = create_immediate_list;
	table->pfnDestroy = destroy_list;
	table->pfnClose = close_list;
	table->pfnReset = reset_list;
	table->pfnAppendLaunchKernel = append_launch;
	table->pfnAppendLaunchCooperativeKernel = append_launch;
	table->pfnAppendLaunchKernelIndirect = append_launch;
	table->pfnAppendMemoryCopy = append_copy;
	table->pfnAppendMemoryCopyRegion = append_region_copy;
	table->pfnAppendMemoryFill = append_fill;
	table->pfnAppendBarrier = append_barrier;
	table->pfnAppendSignalEvent = append_signal;
	table->pfnAppendWaitOnEvents = append_wait;
	table->pfnAppendEventReset = append_reset;
	table->pfnAppendQueryKernelTimestamps = append_query;
	if (version >= ZE_MAKE_VERSION(1, 6))
		((void **)table)[HOST_SYNCHRONIZE_ENTRY] = wait_for_list;
	if (version >= ZE_MAKE_VERSION(1, 14))
		((void **)table)[LAUNCH_WITH_ARGUMENTS_ENTRY] = append_launch_with_arguments;
	return OK;
}

/* Newer headers declare it with a type that older ones lack. */
int get_newer_list_table(uint32_t version,
			 void **table) __asm__("zeGetCommandListExpProcAddrTable");
int get_newer_list_table(uint32_t version, void **table)
{
	table[APPEND_LISTS_ENTRY] = append_lists;
	return OK;
}
