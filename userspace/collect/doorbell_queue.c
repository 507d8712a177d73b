#include "collect/doorbell_queue.h"

#include "base/clock.h"

#define CLAIM_WAIT_NS (500 * NS_PER_MS)
#define NO_RING UINT64_MAX
#define READ_INDEX_VARIABLE "RANKFLAME_AMD_READ_INDEX"

struct doorbell_queue *doorbell_queue_new(const struct doorbell_subject *subject,
					  const struct slot *slot, struct doorbell_route route)
{
	struct doorbell_queue *queue = g_new(struct doorbell_queue, 1);

	*queue = (struct doorbell_queue){
		.subject = subject,
		.id = slot->queue_id,
		.route = route,
		.ledger = { .ended = doorbell_launch_end,
			    .size = slot->queue_size,
			    .is_early = !g_strcmp0(g_getenv(READ_INDEX_VARIABLE), "early") },
		.laps = g_malloc0(slot->queue_size),
	};
	return queue;
}

void doorbell_queue_free(struct doorbell_queue *queue)
{
	doorbell_queue_settle(queue, UINT64_MAX);
	queue_ledger_close(&queue->ledger);
	g_free(queue->laps);
	g_free(queue);
}

/* NULL unless the slot holds a kernel that is told for the first time. Takes origin. */
static struct doorbell_launch *add_launch(struct doorbell_queue *queue, const struct slot *slot,
					  uint64_t time_ns, struct code_object *code,
					  struct doorbell_origin *origin)
{
	uint8_t *told = &queue->laps[slot->index % queue->ledger.size];
	uint8_t lap = slot->index / queue->ledger.size % UINT8_MAX + 1;
	bool is_new = slot->is_kernel && *told != lap;

	*told = lap;
	if (!is_new) {
		doorbell_origin_unref(origin);
		return NULL;
	}

	struct doorbell_launch *launch = doorbell_launch_new(
		&(struct doorbell_launch){ .run.index = slot->index,
					   .recording = queue->subject->recording,
					   .process = queue->subject->process,
					   .time_ns = time_ns,
					   .packet = slot->packet,
					   .route = queue->route,
					   .code = code_object_ref(code),
					   .origin = origin,
					   .origin_index = NO_RING,
					   .is_earlier = slot->is_earlier });

	if (launch)
		queue_ledger_add(&queue->ledger, &launch->run);
	return launch;
}

/* The last one at or before index, or NULL. */
static GList *unclaimed_up_to(const struct doorbell_queue *queue, uint64_t index)
{
	GList *link = queue->unclaimed.tail;

	while (link && ((struct doorbell_launch *)link->data)->run.index > index)
		link = link->prev;
	return link;
}

void doorbell_queue_cover(struct doorbell_queue *queue, const struct slot *slot, uint64_t time_ns,
			  struct code_object *code, uint32_t thread)
{
	struct doorbell_launch *launch =
		add_launch(queue, slot, time_ns, code,
			   doorbell_origin_without_stack(thread, slot->is_earlier ? STACK_NOT_TAKEN
										  : STACK_NO_ROOM));

	if (launch)
		g_queue_insert_after(&queue->unclaimed, unclaimed_up_to(queue, slot->index),
				     launch);
}

static void claim(struct doorbell_launch *launch, struct doorbell_origin *origin, uint64_t index)
{
	doorbell_origin_unref(launch->origin);
	launch->origin = doorbell_origin_ref(origin);
	launch->origin_index = index;
}

void doorbell_queue_ring(struct doorbell_queue *queue, const struct slot *slot, uint64_t time_ns,
			 struct code_object *code, struct doorbell_origin *origin)
{
	struct doorbell_launch *named =
		add_launch(queue, slot, time_ns, code, doorbell_origin_ref(origin));
	GList *link = unclaimed_up_to(queue, slot->index);

	if (!named && link && ((struct doorbell_launch *)link->data)->run.index == slot->index) {
		GList *own = link;

		link = link->prev;
		claim(named = own->data, origin, slot->index);
		g_queue_delete_link(&queue->unclaimed, own);
	}
	for (; link; link = link->prev) {
		struct doorbell_launch *launch = link->data;

		if (launch->is_earlier || launch->origin_index <= slot->index)
			break;
		claim(launch, origin, slot->index);
	}
	if (named)
		doorbell_launch_settle(named);
}

void doorbell_queue_settle(struct doorbell_queue *queue, uint64_t time_ns)
{
	struct doorbell_launch *launch;

	while ((launch = g_queue_peek_head(&queue->unclaimed)) &&
	       launch->time_ns + CLAIM_WAIT_NS <= time_ns)
		doorbell_launch_settle(g_queue_pop_head(&queue->unclaimed));
}

void doorbell_queue_restate(const struct doorbell_queue *queue, uint64_t time_ns)
{
	for (const GList *link = queue->ledger.runs.head; link; link = link->next)
		doorbell_launch_restate(link->data, time_ns);
}
