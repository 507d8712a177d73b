/* hsa_signals.c - what the program does with signals: rings doorbells, waits, and reuses them. */
#include "agent/hsa_queues.h"
#include "agent/lock.h"
#include "base/clock.h"

/* Returns the queue whose doorbell it is, if any. */
static struct hsa_queue *look_at(uint64_t signal)
{
	HOLD_LOCK_OR_RETURN(NULL);

	struct hsa_queue *queue = hsa_queue_of_doorbell(signal);

	if (!queue)
		hsa_work_check_signal(signal);
	return queue;
}

static void before_store(uint64_t signal, int64_t value, struct caller caller)
{
	KEEP_ERRNO;
	struct hsa_queue *queue = look_at(signal);

	if (queue)
		hsa_launches_ring(queue, value, &caller);
}

#define STORE(name)                                      \
	static void name(uint64_t signal, int64_t value) \
	{                                                \
		before_store(signal, value, CALLER());   \
		hsa_next.signal_##name(signal, value);   \
	}

STORE(store_relaxed)
STORE(store_screlease)
STORE(silent_store_relaxed)
STORE(silent_store_screlease)

/* It has no device unless one has yet to complete the signal: threads also wait for each other. */
static struct hsa_route route_of(uint64_t signal)
{
	KEEP_ERRNO;
	HOLD_LOCK_OR_RETURN((struct hsa_route){ 0 });

	const struct hsa_route *route = hsa_work_check_signal(signal);

	return route ? *route : (struct hsa_route){ 0 };
}

static void after_wait(uint64_t signal, struct hsa_route route, const char *call,
		       struct caller caller, uint64_t began_ns)
{
	KEEP_ERRNO;

	if (route.device)
		agent_report_wait(route.runtime, route.device->label, call, &caller, began_ns);
	HOLD_LOCK_OR_RETURN();
	hsa_work_check_signal(signal);
	hsa_lines_collect(false);
}

#define WAIT(name)                                                                             \
	static int64_t name(uint64_t signal, int condition, int64_t value, uint64_t timeout,   \
			    int way)                                                           \
	{                                                                                      \
		uint64_t began_ns = now_ns();                                                  \
		struct hsa_route route = route_of(signal);                                     \
		int64_t seen = hsa_next.signal_##name(signal, condition, value, timeout, way); \
                                                                                               \
		after_wait(signal, route, "hsa_signal_" #name, CALLER(), began_ns);            \
		return seen;                                                                   \
	}

WAIT(wait_relaxed)
WAIT(wait_scacquire)

static void before_destruction(uint64_t signal)
{
	KEEP_ERRNO;
	HOLD_LOCK_OR_RETURN();
	hsa_work_drop_signal(signal);
}

static int destroy(uint64_t signal)
{
	before_destruction(signal);
	return hsa_next.signal_destroy(signal);
}

void hsa_hook_signals(struct hsa_functions *hooks)
{
	hooks->signal_store_relaxed = store_relaxed;
	hooks->signal_store_screlease = store_screlease;
	hooks->signal_silent_store_relaxed = silent_store_relaxed;
	hooks->signal_silent_store_screlease = silent_store_screlease;
	hooks->signal_wait_relaxed = wait_relaxed;
	hooks->signal_wait_scacquire = wait_scacquire;
	hooks->signal_destroy = destroy;
}
