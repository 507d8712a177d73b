/* hsa_queues.c - give the program queues whose packets pass through the agent. */
#include "agent/hsa_queues.h"

#include <stdlib.h>

#include "agent/lock.h"
#include "agent/queue_numbers.h"

static LIST_HEAD(, hsa_queue) queues;
static bool were_made;

struct hsa_queue *hsa_queue_first(void)
{
	return LIST_FIRST(&queues);
}

struct hsa_queue *hsa_queue_of_doorbell(uint64_t signal)
{
	struct hsa_queue *queue = hsa_queue_first();

	while (queue && queue->doorbell != signal)
		queue = LIST_NEXT(queue, links);
	return queue;
}

static struct hsa_queue *add(struct rocr_queue *public, struct hsa_route route)
{
	HOLD_LOCK_OR_RETURN(NULL);

	struct hsa_queue *queue = malloc(sizeof(*queue));

	if (!queue)
		return NULL;
	*queue = (struct hsa_queue){ .public = public,
				     .doorbell = public->doorbell,
				     .route = route,
				     .number = queue_number_take() };
	TAILQ_INIT(&queue->launches);
	hsa_line_open(&queue->line);
	LIST_INSERT_HEAD(&queues, queue, links);
	return queue;
}

static void follow(struct rocr_queue *public, struct hsa_route route, bool is_proxy,
		   const struct caller *caller)
{
	KEEP_ERRNO;
	struct hsa_queue *queue = add(public, route);

	if (queue && is_proxy)
		queue->is_intercepted =
			!hsa_next.amd_profiling_set_profiler_enabled(public, true) &&
			!hsa_next.amd_queue_intercept_register(public, hsa_launches_forward, queue);
	hsa_prepare_for_exit();
	agent_warm_up(caller);
}

/* A device has one cooperative queue, which is ROCr's own. A proxy would destroy it with itself. */
static int create(uint64_t agent, uint32_t size, uint32_t type, void *on_error, void *data,
		  uint32_t scratch_bytes, uint32_t lds_bytes, struct rocr_queue **out)
{
	struct caller caller = CALLER();
	struct hsa_route route = { hsa_runtime_of(&caller), hsa_device_of_agent(agent) };
	bool is_wanted = route.runtime && route.device;
	bool is_proxy = is_wanted && type != ROCR_QUEUE_COOPERATIVE &&
			!hsa_next.amd_queue_intercept_create(agent, size, type, on_error, data,
							     scratch_bytes, lds_bytes, out);
	int status = is_proxy ? ROCR_SUCCESS
			      : hsa_next.queue_create(agent, size, type, on_error, data,
						      scratch_bytes, lds_bytes, out);

	__atomic_store_n(&were_made, true, __ATOMIC_RELAXED);
	if (is_wanted && status == ROCR_SUCCESS)
		follow(*out, route, is_proxy, &caller);
	return status;
}

static struct hsa_queue *take_out(const struct rocr_queue *public)
{
	KEEP_ERRNO;

	hsa_launches_report_unclaimed(UINT64_MAX);
	HOLD_LOCK_OR_RETURN(NULL);

	struct hsa_queue *queue = hsa_queue_first();

	while (queue && queue->public != public)
		queue = LIST_NEXT(queue, links);
	if (queue) {
		LIST_REMOVE(queue, links);
		queue_number_give_back(&queue->number);
	}
	return queue;
}

static void dispose(struct hsa_queue *queue)
{
	KEEP_ERRNO;
	HOLD_LOCK_OR_RETURN();
	hsa_launches_drop(queue);
	hsa_line_close(&queue->line);
	free(queue);
}

static int destroy(struct rocr_queue *public)
{
	struct hsa_queue *queue = take_out(public);
	int status = hsa_next.queue_destroy(public);

	if (queue && status == ROCR_SUCCESS)
		dispose(queue);
	return status;
}

static int keep_profiling(struct rocr_queue *public, int is_enabled __attribute__((unused)))
{
	return hsa_next.amd_profiling_set_profiler_enabled(public, true);
}

void hsa_hook_queues(struct hsa_functions *hooks)
{
	hooks->queue_create = create;
	hooks->queue_destroy = destroy;
	hooks->amd_profiling_set_profiler_enabled = keep_profiling;
}

bool hsa_queues_were_made(void)
{
	return __atomic_load_n(&were_made, __ATOMIC_RELAXED);
}

void hsa_queues_forget(void)
{
	for (struct hsa_queue *queue = hsa_queue_first(); queue; queue = LIST_NEXT(queue, links)) {
		queue->is_forgotten = true;
		queue_number_give_back(&queue->number);
	}
	LIST_INIT(&queues);
}
