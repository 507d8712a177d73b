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
};

/* Only those that have timestamps. */
static struct index pools, events;

struct l0_signal *l0_signal_of(l0_handle event)
{
	return index_find(&events, (uintptr_t)event);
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

	if (!*description || (*description)->flags & L0_POOL_IPC)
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

	struct pool *pool =
		call->own_pool ? index_add(&pools, (uintptr_t)handle, sizeof(*pool)) : NULL;

	if (pool)
		pool->added_flags = call->pool.flags & ~call->own_pool->flags;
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
}

static void note_event(struct l0_call *call)
{
	if (call->result)
		return;

	l0_handle event = L0_MADE(call, L0_EVENT_CREATE_OUT);

	if (index_find(&pools, (uintptr_t)L0_HANDLE(call, L0_OBJECT)) && !l0_signal_of(event))
		index_add(&events, (uintptr_t)event, sizeof(struct l0_signal));
}

L0_TRACE(EventPoolCreate, add_timestamps, note_pool);
L0_TRACE(EventPoolGetFlags, NULL, hide_added_flags);
L0_TRACE(EventPoolDestroy, destroy_pool, NULL);
L0_TRACE(EventCreate, NULL, note_event);
L0_TRACE(EventHostReset, reset_event, NULL);
L0_TRACE(EventDestroy, destroy_event, NULL);
