/* events.c - the stand-in's events, their pools, and fences. */
#include "objects.h"

#define CREATE_COUNTER_ENTRY 11

struct _ze_event_pool_handle_t {
	ze_context_handle_t context;
	ze_event_pool_flags_t flags;
	uint32_t size;
	long events;
	bool has_counters;
};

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

ze_result_t create_counter(ze_context_handle_t context, ze_device_handle_t device,
			   const struct counter_description *description, ze_event_handle_t *out)
{
	*out = new_object(sizeof(**out));
	(*out)->context = context;
	(*out)->is_counter = (*out)->is_signalled = true;
	(*out)->has_timestamps = description->flags & COUNTER_TIMESTAMPS;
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
