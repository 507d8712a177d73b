/*
 * ze_counters.c - counter-based events, which SYCL uses on lists that keep order.
 *
 * Such an event is never reset, and may be given to the next command while the last is still
 * running, so it cannot keep the times of both. The command gets a timer in its place, and the
 * event is signalled straight after. One from which the program may read times stays as it is.
 */
#include "agent/index.h"
#include "agent/ze.h"

typedef l0_result counter_maker(l0_handle context, l0_handle device,
				const struct l0_counter_description *description, l0_handle *out);

static struct index counters;
static counter_maker *_Atomic drivers_maker;

struct l0_counter *l0_counter_of(l0_handle event)
{
	return index_find(&counters, (uintptr_t)event);
}

void l0_counter_add(l0_handle event)
{
	if (!l0_counter_of(event))
		index_add(&counters, (uintptr_t)event, sizeof(struct l0_counter));
}

void l0_counter_remove(l0_handle event)
{
	struct l0_counter *counter = l0_counter_of(event);

	if (counter)
		index_remove(&counters, counter);
}

/* One with an extension may count in the program's own memory, and is left alone. */
static void note_counter(struct l0_call *call)
{
	const struct l0_counter_description *description =
		L0_ARGUMENT(call, const void *, L0_COUNTER_CREATE_DESCRIPTION);

	if (call->result || !description || description->head.next)
		return;
	if (!(description->flags & L0_COUNTER_ANY_TIMESTAMPS))
		l0_counter_add(L0_MADE(call, L0_COUNTER_CREATE_OUT));
	else if (description->flags & L0_COUNTER_HOST_VISIBLE)
		l0_signal_add(L0_MADE(call, L0_COUNTER_CREATE_OUT), true);
}

static l0_result make_counter(l0_handle context, l0_handle device,
			      const struct l0_counter_description *description, l0_handle *out)
{
	void *arguments[] = { &context, &device, &description, &out };
	void *call = &(struct l0_call){ .arguments = arguments };
	l0_result result = drivers_maker(context, device, description, out);

	l0_run_epilogue(note_counter, result, &call, CALLER());
	return result;
}

/* Before version 1.15 this was an extension of Intel's driver, whose calls bypass the loader. */
static void wrap_maker(struct l0_call *call)
{
	if (call->result ||
	    strcmp(L0_ARGUMENT(call, const char *, L0_EXTENSION_NAME), L0_COUNTER_MAKER) != 0)
		return;

	counter_maker **out = L0_ARGUMENT(call, void *, L0_EXTENSION_OUT);

	if (!drivers_maker)
		drivers_maker = *out;
	if (*out && *out == drivers_maker)
		*out = make_counter;
}

L0_TRACE(EventCounterBasedCreate, NULL, note_counter);
L0_TRACE(DriverGetExtensionFunctionAddress, NULL, wrap_maker);
