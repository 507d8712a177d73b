/* lists.c - the stand-in's queues and command lists. */
#include "objects.h"

#define HOST_SYNCHRONIZE_ENTRY 28
#define LAUNCH_WITH_ARGUMENTS_ENTRY 37
#define APPEND_LISTS_ENTRY 1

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
