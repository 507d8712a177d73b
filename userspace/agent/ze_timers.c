/* ze_timers.c - the agent's own events, for commands that the program gives none. */
#include <stdlib.h>

#include "agent/index.h"
#include "agent/ze.h"

#define BATCH_SIZE 256
#define BATCHES_MAX 256
#define CACHE_LINE 64

struct context {
	uint64_t handle;
	struct l0_batch *batches; /* newest first */
	size_t batch_count;
	struct l0_signal *spare;
	size_t lent_count;
	bool is_refused;
	LIST_ENTRY(context) links;
};

struct l0_batch {
	struct context *context;
	l0_handle pool;
	struct l0_timestamps *room; /* made when it is first needed */
	uint32_t count;
	struct l0_signal timers[BATCH_SIZE];
	struct l0_batch *next;
};

static struct index contexts;
static LIST_HEAD(, context) all_contexts;

static struct l0_batch *add_batch(struct context *context)
{
	struct l0_pool_description description = { .head.type = L0_POOL_DESCRIPTION,
						   .flags = L0_POOL_HOST_VISIBLE |
							    L0_POOL_TIMESTAMPS,
						   .count = BATCH_SIZE };

	if (context->batch_count == BATCHES_MAX) {
		L0_NOTE("some commands are not timed, since more than 65,536 were waiting to run, "
			"or were kept in lists.");
		return NULL;
	}

	struct l0_batch *batch = calloc(1, sizeof(*batch));

	if (!batch ||
	    l0.EventPoolCreate((l0_handle)context->handle, &description, 0, NULL, &batch->pool)) {
		L0_NOTE("some commands are not timed, since the driver would not make events with "
			"timestamps.");
		context->is_refused = true;
		free(batch);
		return NULL;
	}
	batch->context = context;
	batch->next = context->batches;
	context->batches = batch;
	context->batch_count++;
	return batch;
}

static struct l0_signal *add_timer(struct context *context)
{
	struct l0_batch *batch = context->batches;

	if (!batch || batch->count == BATCH_SIZE)
		batch = context->is_refused ? NULL : add_batch(context);
	if (!batch)
		return NULL;

	struct l0_event_description description = { .head.type = L0_EVENT_DESCRIPTION,
						    .index = batch->count,
						    .signal_scope = L0_SCOPE_HOST };
	l0_handle event;

	if (l0.EventCreate(batch->pool, &description, &event))
		return NULL;
	batch->timers[batch->count] =
		(struct l0_signal){ .handle = (uintptr_t)event, .batch = batch };
	return &batch->timers[batch->count++];
}

static struct context *context_of(l0_handle handle)
{
	struct context *context = index_find(&contexts, (uintptr_t)handle);

	if (!context && (context = index_add(&contexts, (uintptr_t)handle, sizeof(*context))))
		LIST_INSERT_HEAD(&all_contexts, context, links);
	return context;
}

struct l0_signal *l0_timer_take(l0_handle context_handle)
{
	struct context *context = context_of(context_handle);
	struct l0_signal *timer = context ? context->spare ?: add_timer(context) : NULL;

	if (!timer)
		return NULL;
	context->spare = timer->next_spare;
	context->lent_count++;
	return timer;
}

void l0_timer_clear(struct l0_signal *timer)
{
	if (timer->state != L0_CLEAR && !l0.EventHostReset((l0_handle)timer->handle))
		timer->state = L0_CLEAR;
}

void l0_timer_give_back(struct l0_signal *timer)
{
	l0_timer_clear(timer);
	if (timer->state != L0_CLEAR)
		return;
	timer->next_spare = timer->batch->context->spare;
	timer->batch->context->spare = timer;
	timer->batch->context->lent_count--;
}

struct l0_timestamps *l0_timer_room(const struct l0_signal *timer)
{
	struct l0_host_memory_description description = { .head.type = L0_HOST_MEMORY_DESCRIPTION };
	struct l0_batch *batch = timer->batch;
	void *room;

	if (!batch->room && !l0.MemAllocHost((l0_handle)batch->context->handle, &description,
					     BATCH_SIZE * sizeof(*batch->room), CACHE_LINE, &room))
		batch->room = room;
	return batch->room ? &batch->room[timer - batch->timers] : NULL;
}

void l0_timers_destroy(l0_handle context_handle)
{
	struct context *context = index_find(&contexts, (uintptr_t)context_handle);

	if (!context)
		return;
	for (struct l0_batch *batch = context->batches, *next; batch; batch = next) {
		next = batch->next;
		for (uint32_t i = 0; i < batch->count; i++)
			l0.EventDestroy((l0_handle)batch->timers[i].handle);
		l0.EventPoolDestroy(batch->pool);
		if (batch->room)
			l0.MemFree(context_handle, batch->room);
		free(batch);
	}
	LIST_REMOVE(context, links);
	index_remove(&contexts, context);
}

void l0_timers_destroy_unused(void)
{
	for (struct context *context = LIST_FIRST(&all_contexts), *next; context; context = next) {
		next = LIST_NEXT(context, links);
		if (!context->lent_count)
			l0_timers_destroy((l0_handle)context->handle);
	}
}
