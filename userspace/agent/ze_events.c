/*
 * ze_events.c - the program's own events.
 *
 * A command signals one event at most. Where the program gives one, it stays the command's, so that
 * nothing runs in another order; its pool is made with timestamps, which the agent reads in time.
 */
#include "agent/index.h"
#include "agent/ze.h"

#define TIMED_POOL (L0_POOL_HOST_VISIBLE | L0_POOL_TIMESTAMPS)

struct pool {
	uint64_t handle;
	uint32_t added_flags;
	bool has_timestamps, has_counters;
};

/* Only the events that have timestamps. */
static struct index pools, events;

struct l0_signal *l0_signal_of(l0_handle event)
{
	return index_find(&events, (uintptr_t)event);
}

void l0_signal_add(l0_handle event, bool is_counter)
{
	struct l0_signal *signal =
		l0_signal_of(event) ?: index_add(&events, (uintptr_t)event, sizeof(*signal));

	if (signal)
		signal->is_counter = is_counter;
}

static bool has_counters(const struct l0_pool_description *description)
{
	return l0_has_extension(&description->head, L0_COUNTER_POOL_DESCRIPTION);
}

static void forget_pool(l0_handle handle)
{
	struct pool *pool = index_find(&pools, (uintptr_t)handle);

	if (pool)
		index_remove(&pools, pool);
}

/* A pool for other processes may not have timestamps, and the mapped kind includes the plain. */
static void add_timestamps(struct l0_call *call)
{
	const struct l0_pool_description **description =
		call->arguments[L0_POOL_CREATE_DESCRIPTION];

	if (!*description || (*description)->flags & L0_POOL_IPC ||
	    (has_counters(*description) &&
	     !((*description)->flags & (L0_POOL_TIMESTAMPS | L0_POOL_MAPPED_TIMESTAMPS))))
		return;
	call->own_pool = *description;
	call->pool = **description;
	call->pool.flags |= call->pool.flags & L0_POOL_MAPPED_TIMESTAMPS ? 0 : TIMED_POOL;
	*description = &call->pool;
}

static void note_pool(struct l0_call *call)
{
	if (call->own_pool)
		L0_ARGUMENT(call, const void *, L0_POOL_CREATE_DESCRIPTION) = call->own_pool;
	if (call->result)
		return;

	l0_handle handle = L0_MADE(call, L0_POOL_CREATE_OUT);

	forget_pool(handle);

	struct pool *pool = index_add(&pools, (uintptr_t)handle, sizeof(*pool));

	if (!pool)
		return;
	pool->has_counters =
		has_counters(L0_ARGUMENT(call, const void *, L0_POOL_CREATE_DESCRIPTION));
	pool->has_timestamps = call->own_pool;
	pool->added_flags = call->own_pool ? call->pool.flags & ~call->own_pool->flags : 0;
}

static void hide_added_flags(struct l0_call *call)
{
	const struct pool *pool = index_find(&pools, (uintptr_t)L0_HANDLE(call, L0_OBJECT));

	if (pool && !call->result)
		*L0_ARGUMENT(call, uint32_t *, L0_POOL_FLAGS_OUT) &= ~pool->added_flags;
}

static void destroy_pool(struct l0_call *call)
{
	forget_pool(L0_HANDLE(call, L0_OBJECT));
}

/* The program may only reset or destroy an event that no command is going to signal. */
static struct l0_signal *read_last_time(l0_handle event)
{
	struct l0_signal *signal = l0_signal_of(event);

	if (signal && signal->run)
		l0_run_collect(signal->run, true);
	return signal;
}

static void reset_event(struct l0_call *call)
{
	struct l0_signal *signal = read_last_time(L0_HANDLE(call, L0_OBJECT));

	if (signal)
		signal->state = L0_CLEAR;
}

static void destroy_event(struct l0_call *call)
{
	struct l0_signal *signal = read_last_time(L0_HANDLE(call, L0_OBJECT));

	if (signal)
		index_remove(&events, signal);
	l0_counter_remove(L0_HANDLE(call, L0_OBJECT));
}

static void note_event(struct l0_call *call)
{
	if (call->result)
		return;

	l0_handle event = L0_MADE(call, L0_EVENT_CREATE_OUT);
	const struct pool *pool = index_find(&pools, (uintptr_t)L0_HANDLE(call, L0_OBJECT));

	if (pool && pool->has_timestamps)
		l0_signal_add(event, pool->has_counters);
	else if (pool && pool->has_counters)
		l0_counter_add(event);
}

L0_TRACE(EventPoolCreate, add_timestamps, note_pool);
L0_TRACE(EventPoolGetFlags, NULL, hide_added_flags);
L0_TRACE(EventPoolDestroy, destroy_pool, NULL);
L0_TRACE(EventCreate, NULL, note_event);
L0_TRACE(EventHostReset, reset_event, NULL);
L0_TRACE(EventDestroy, destroy_event, NULL);
