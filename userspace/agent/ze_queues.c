/* ze_queues.c - queues and immediate lists, and the runs that are under way in them. */
#include <stdlib.h>

#include "agent/index.h"
#include "agent/lock.h"
#include "agent/queue_numbers.h"
#include "agent/ze.h"
#include "base/clock.h"

/* Most queues keep order, so only this often does the agent look past a run that has not ended. */
#define SWEEP_PERIOD_NS (100 * NS_PER_MS)
#define ERRANDS_MAX 1024

/* A list of the agent's own. */
struct l0_errand {
	l0_handle list;
	struct l0_signal *end;
	STAILQ_ENTRY(l0_errand) links;
};

static struct index queues;
static LIST_HEAD(, l0_queue) all_queues;

struct l0_queue *l0_queue_of(l0_handle handle)
{
	return index_find(&queues, (uintptr_t)handle);
}

struct l0_queue *l0_queue_first(void)
{
	return LIST_FIRST(&all_queues);
}

static void free_errand(struct l0_errand *errand)
{
	if (errand->list)
		l0.CommandListDestroy(errand->list);
	if (errand->end)
		l0_timer_give_back(errand->end);
	free(errand);
}

static void free_errands(struct l0_queue *queue, bool is_idle)
{
	for (struct l0_errand *errand; (errand = STAILQ_FIRST(&queue->errands));) {
		if (!is_idle && l0.EventQueryStatus((l0_handle)errand->end->handle))
			return;
		STAILQ_REMOVE_HEAD(&queue->errands, links);
		queue->errand_count--;
		free_errand(errand);
	}
}

/* In a call of its own: whatever the driver thinks of it, the program's call is as it was. */
l0_handle l0_errand_open(struct l0_queue *queue)
{
	struct l0_list_description description = { .head.type = L0_LIST_DESCRIPTION,
						   .ordinal = queue->ordinal };
	l0_handle list = (l0_handle)queue->handle;

	free_errands(queue, false);
	if (queue->is_synchronous || queue->errand_count == ERRANDS_MAX ||
	    (!queue->is_immediate &&
	     l0.CommandListCreate(queue->context, (l0_handle)queue->device->handle, &description,
				  &list)))
		return NULL;
	l0.CommandListAppendBarrier(list, NULL, 0, NULL);
	return list;
}

void l0_errand_submit(struct l0_queue *queue, l0_handle list)
{
	if (queue->is_immediate) {
		l0.CommandListAppendBarrier(list, NULL, 0, NULL);
		return;
	}

	struct l0_errand *errand = calloc(1, sizeof(*errand));

	if (!errand) {
		l0.CommandListDestroy(list);
		return;
	}
	errand->list = list;
	errand->end = l0_timer_take(queue->context);
	if (!errand->end ||
	    l0.CommandListAppendBarrier(list, (l0_handle)errand->end->handle, 0, NULL) ||
	    l0.CommandListClose(list) ||
	    l0.CommandQueueExecuteCommandLists((l0_handle)queue->handle, 1, &list, NULL)) {
		free_errand(errand);
		return;
	}
	errand->end->state = L0_UNSURE;
	STAILQ_INSERT_TAIL(&queue->errands, errand, links);
	queue->errand_count++;
}

static void collect(struct l0_queue *queue, bool is_thorough)
{
	for (struct l0_run *run = TAILQ_FIRST(&queue->runs), *next; run; run = next) {
		next = TAILQ_NEXT(run, links);
		if (!l0_run_collect(run, false) && !is_thorough)
			return;
	}
}

void l0_queues_collect(bool is_thorough)
{
	for (struct l0_queue *queue = l0_queue_first(); queue; queue = LIST_NEXT(queue, links)) {
		collect(queue, is_thorough);
		free_errands(queue, false);
	}
}

void l0_queue_poll(struct l0_queue *queue, uint64_t time_ns)
{
	static uint64_t swept_ns;

	if (time_ns < swept_ns + SWEEP_PERIOD_NS) {
		collect(queue, false);
		return;
	}
	l0_queues_collect(true);
	swept_ns = now_ns();
}

void l0_queue_settle(struct l0_queue *queue, uint64_t serial)
{
	for (struct l0_run *run = TAILQ_FIRST(&queue->runs), *next; run && run->serial <= serial;
	     run = next) {
		next = TAILQ_NEXT(run, links);
		l0_run_collect(run, true);
	}
	free_errands(queue, false);
}

static void set_number(struct l0_queue *queue, bool is_alive)
{
	HOLD_LOCK_OR_RETURN();
	if (is_alive)
		queue->number = queue_number_take();
	else
		queue_number_give_back(&queue->number);
}

void l0_queue_remove(struct l0_queue *queue)
{
	l0_queue_settle(queue, UINT64_MAX);
	free_errands(queue, true);
	set_number(queue, false);
	LIST_REMOVE(queue, links);
	index_remove(&queues, queue);
}

static struct l0_queue *add_queue(const struct l0_call *call)
{
	const struct l0_queue_description *description =
		L0_ARGUMENT(call, const void *, L0_CREATE_DESCRIPTION);

	if (call->result)
		return NULL;

	l0_handle handle = L0_MADE(call, L0_CREATE_OUT);
	struct l0_device *device = l0_device_of(L0_HANDLE(call, L0_CREATE_DEVICE));
	struct l0_queue *queue = l0_queue_of(handle);

	if (queue)
		l0_queue_remove(queue);
	queue = device ? index_add(&queues, (uintptr_t)handle, sizeof(*queue)) : NULL;
	if (!queue)
		return NULL;
	queue->context = L0_HANDLE(call, L0_OBJECT);
	queue->device = device;
	queue->ordinal = description->ordinal;
	queue->is_synchronous = description->mode == L0_MODE_SYNCHRONOUS;
	TAILQ_INIT(&queue->runs);
	STAILQ_INIT(&queue->errands);
	LIST_INSERT_HEAD(&all_queues, queue, links);
	set_number(queue, true);
	agent_warm_up(&call->caller);
	return queue;
}

static void note_queue(struct l0_call *call)
{
	add_queue(call);
}

static void note_immediate_list(struct l0_call *call)
{
	struct l0_queue *queue = add_queue(call);

	if (queue)
		queue->is_immediate = true;
}

static void destroy_queue(struct l0_call *call)
{
	struct l0_queue *queue = l0_queue_of(L0_HANDLE(call, L0_OBJECT));

	if (queue)
		l0_queue_remove(queue);
}

static void destroy_context(struct l0_call *call)
{
	l0_handle context = L0_HANDLE(call, L0_OBJECT);

	for (struct l0_queue *queue = l0_queue_first(), *next; queue; queue = next) {
		next = LIST_NEXT(queue, links);
		if (queue->context == context)
			l0_queue_remove(queue);
	}
	l0_lists_remove(context);
	l0_timers_destroy(context);
}

static void set_capturing(const struct l0_call *call, bool is_capturing)
{
	struct l0_queue *queue = l0_queue_of(L0_HANDLE(call, L0_OBJECT));

	if (queue && !call->result)
		queue->is_capturing = is_capturing;
}

static void begin_capture(struct l0_call *call)
{
	L0_NOTE("the work in its graphs is unseen.");
	set_capturing(call, true);
}

static void end_capture(struct l0_call *call)
{
	set_capturing(call, false);
}

L0_TRACE(CommandQueueCreate, NULL, note_queue);
L0_TRACE(CommandListCreateImmediate, NULL, note_immediate_list);
L0_TRACE(CommandQueueDestroy, destroy_queue, NULL);
L0_TRACE(ContextDestroy, destroy_context, NULL);
L0_TRACE(CommandListBeginGraphCaptureExt, NULL, begin_capture);
L0_TRACE(CommandListBeginCaptureIntoGraphExt, NULL, begin_capture);
L0_TRACE(CommandListEndGraphCaptureExt, NULL, end_capture);
