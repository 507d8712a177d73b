/* ze_waits.c - the calls in which the host waits, after which runs are likely to have ended. */
#include "agent/index.h"
#include "agent/ze.h"

/* It is signalled once all that was submitted to the queue, up to serial, has ended. */
struct fence {
	uint64_t handle;
	l0_handle queue;
	uint64_t serial;
};

static struct index fences;

static void report_wait(const struct l0_call *call, const struct l0_device *device)
{
	agent_report_wait(L0_RUNTIME, device ? device->label : "", call->name, &call->caller,
			  call->began_ns);
}

/* With no time to wait, the call is only a question. */
static void report_timed_wait(const struct l0_call *call, const struct l0_device *device)
{
	if (call->result <= L0_NOT_READY && L0_ARGUMENT(call, uint64_t, L0_WAIT_TIMEOUT))
		report_wait(call, device);
}

void l0_end_submission(const struct l0_call *call, struct l0_queue *queue)
{
	if (!queue->is_synchronous || call->result)
		return;
	report_wait(call, queue->device);
	l0_queue_settle(queue, l0_last_serial);
}

static void end_queue_wait(struct l0_call *call)
{
	struct l0_queue *queue = l0_queue_of(L0_HANDLE(call, L0_OBJECT));

	report_timed_wait(call, queue ? queue->device : NULL);
	if (queue && !call->result)
		l0_queue_settle(queue, call->serial);
}

static void end_device_wait(struct l0_call *call)
{
	if (call->result)
		return;
	report_wait(call, l0_device_of(L0_HANDLE(call, L0_OBJECT)));
	l0_queues_collect(true);
}

static void end_event_query(struct l0_call *call)
{
	const struct l0_signal *signal =
		call->result ? NULL : l0_signal_of(L0_HANDLE(call, L0_OBJECT));

	if (signal && signal->run)
		l0_run_collect(signal->run, false);
}

static void end_event_wait(struct l0_call *call)
{
	const struct l0_signal *signal = l0_signal_of(L0_HANDLE(call, L0_OBJECT));
	const struct l0_counter *counter = l0_counter_of(L0_HANDLE(call, L0_OBJECT));

	report_timed_wait(call, signal ? signal->device : counter ? counter->device : NULL);
	end_event_query(call);
	if (!call->result)
		l0_queues_collect(false);
}

void l0_fence_note(l0_handle handle, const struct l0_queue *queue)
{
	if (!handle)
		return;

	struct fence *fence = index_find(&fences, (uintptr_t)handle)
				      ?: index_add(&fences, (uintptr_t)handle, sizeof(*fence));

	if (fence)
		*fence = (struct fence){ (uintptr_t)handle, (l0_handle)queue->handle,
					 l0_last_serial };
}

static struct fence *fence_of(const struct l0_call *call)
{
	return index_find(&fences, (uintptr_t)L0_HANDLE(call, L0_OBJECT));
}

static void end_fence_query(struct l0_call *call)
{
	const struct fence *fence = fence_of(call);
	struct l0_queue *queue = fence ? l0_queue_of(fence->queue) : NULL;

	if (queue && !call->result)
		l0_queue_settle(queue, fence->serial < call->serial ? fence->serial : call->serial);
}

static void end_fence_wait(struct l0_call *call)
{
	const struct fence *fence = fence_of(call);
	const struct l0_queue *queue = fence ? l0_queue_of(fence->queue) : NULL;

	report_timed_wait(call, queue ? queue->device : NULL);
	end_fence_query(call);
}

static void destroy_fence(struct l0_call *call)
{
	struct fence *fence = fence_of(call);

	if (fence)
		index_remove(&fences, fence);
}

L0_TRACE(CommandQueueSynchronize, NULL, end_queue_wait);
L0_TRACE(CommandListHostSynchronize, NULL, end_queue_wait);
L0_TRACE(DeviceSynchronize, NULL, end_device_wait);
L0_TRACE(EventHostSynchronize, NULL, end_event_wait);
L0_TRACE(EventQueryStatus, NULL, end_event_query);
L0_TRACE(FenceHostSynchronize, NULL, end_fence_wait);
L0_TRACE(FenceQueryStatus, NULL, end_fence_query);
L0_TRACE(FenceDestroy, destroy_fence, NULL);
