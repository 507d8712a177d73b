/*
 * hsa_launches.c - join the thread that launched a kernel with the packet that the device gets.
 *
 * ROCr forwards every valid packet of a queue whenever its doorbell rings, so a packet may be
 * forwarded by another thread than its own, before or after that one rings. The stack is therefore
 * taken at the doorbell, for the slots that this thread reserved, and the two halves meet here.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "agent/hsa_queues.h"
#include "agent/lock.h"
#include "base/clock.h"

/* By then no thread will ring for it: the device itself did, for one. */
#define UNCLAIMED_AFTER_NS (5 * NS_PER_S)

struct hsa_launch {
	TAILQ_ENTRY(hsa_launch) links; /* by index */
	struct hsa_queue *queue;       /* NULL once that is gone */
	uint64_t index, seen_ns;
	struct aql_packet packet;
	bool is_claimed, is_reported, is_forwarded, has_ticket;
	struct ticket ticket;
	struct hsa_work *work; /* may be NULL */
};

/* A launch that this thread has undertaken to report. */
struct claim {
	struct hsa_launch *launch;
	struct operation operation;
	char nameless[HSA_NAMELESS_SIZE];
	bool is_timed;
};

/* The slots that this thread has reserved, and not yet rung for. */
static __thread struct {
	const struct rocr_queue *queue;
	uint64_t first, end;
} reserved;

static unsigned type_of(const struct aql_packet *packet)
{
	return __atomic_load_n(&packet->header, __ATOMIC_ACQUIRE) & 0xff;
}

static bool is_barrier(const struct aql_packet *packet)
{
	unsigned type = type_of(packet);

	return type == AQL_BARRIER_AND || type == AQL_BARRIER_OR ||
	       (type == AQL_VENDOR && (packet->setup & 0xff) == AQL_FORMAT_BARRIER_VALUE);
}

/* If there is none, it is made from the packet, unless that is NULL. */
static struct hsa_launch *launch_at(struct hsa_queue *queue, uint64_t index,
				    const struct aql_packet *packet)
{
	struct hsa_launch *before = TAILQ_LAST(&queue->launches, hsa_launches), *launch;

	while (before && before->index > index)
		before = TAILQ_PREV(before, hsa_launches, links);
	if (before && before->index == index)
		return before;
	if (!packet || !(launch = malloc(sizeof(*launch))))
		return NULL;
	*launch = (struct hsa_launch){ .queue = queue,
				       .index = index,
				       .seen_ns = now_ns(),
				       .packet = *packet,
				       .is_forwarded = !queue->is_intercepted };
	if (before)
		TAILQ_INSERT_AFTER(&queue->launches, before, launch, links);
	else
		TAILQ_INSERT_HEAD(&queue->launches, launch, links);
	return launch;
}

static void join_if_whole(struct hsa_launch *launch)
{
	if (!launch->is_reported || !launch->is_forwarded)
		return;
	if (launch->work)
		hsa_work_give_ticket(launch->work, launch->has_ticket ? &launch->ticket : NULL);
	if (launch->queue)
		TAILQ_REMOVE(&launch->queue->launches, launch, links);
	free(launch);
}

static void make_claim(struct hsa_launch *launch, struct claim *claim)
{
	const struct hsa_queue *queue = launch->queue;
	const struct hsa_device *device = queue->route.device;

	launch->is_claimed = true;
	claim->launch = launch;
	claim->is_timed = queue->is_intercepted;
	claim->operation = (struct operation){ .runtime = queue->route.runtime,
					       .device = device->label,
					       .address = device->address,
					       .queue = queue->number };
	hsa_kernel_describe(&launch->packet, device, claim->nameless, &claim->operation);
}

static void report(const struct claim *claim, const struct caller *caller)
{
	struct hsa_launch *launch = claim->launch;

	if (!claim->is_timed)
		agent_report_note(HSA_NOTE_SUBJECT,
				  "kernels on a queue that cannot be intercepted, as that of "
				  "cooperative launches, are counted but not timed.");
	launch->has_ticket =
		agent_report_call(&claim->operation, caller, launch->seen_ns, &launch->ticket);
	HOLD_LOCK_OR_RETURN();
	launch->is_reported = true;
	join_if_whole(launch);
}

static bool claim_slot(struct hsa_queue *queue, uint64_t index, struct claim *claim)
{
	HOLD_LOCK_OR_RETURN(false);

	const struct aql_packet *slot = &queue->public->ring[index & (queue->public->size - 1)];
	bool is_new = index >= queue->forwarded_end && type_of(slot) == AQL_KERNEL;
	struct hsa_launch *launch = launch_at(queue, index, is_new ? slot : NULL);

	if (!launch || launch->is_claimed)
		return false;
	make_claim(launch, claim);
	return true;
}

/* A thread that reserved no slots is the queue's only writer, and rings for all that are new. */
static uint64_t first_own_slot(struct hsa_queue *queue, uint64_t *end)
{
	HOLD_LOCK_OR_RETURN(*end);

	uint64_t first = queue->rung_end;

	if (reserved.queue == queue->public) {
		first = reserved.first;
		*end = MIN(*end, reserved.end);
		reserved.first = MAX(first, *end);
	}
	*end = MIN(*end, first + queue->public->size);
	queue->rung_end = MAX(queue->rung_end, *end);
	return first;
}

void hsa_launches_ring(struct hsa_queue *queue, uint64_t last, const struct caller *caller)
{
	uint64_t end = last + 1, first = first_own_slot(queue, &end);
	struct claim claim;

	if (first < end && queue->is_intercepted)
		hsa_wait_for_room(queue, end);
	for (uint64_t index = first; index < end; index++)
		if (claim_slot(queue, index, &claim))
			report(&claim, caller);
	if (reserved.first == reserved.end)
		reserved.queue = NULL;
}

static bool claim_unclaimed(uint64_t before_ns, struct claim *claim)
{
	HOLD_LOCK_OR_RETURN(false);
	for (struct hsa_queue *queue = hsa_queue_first(); queue; queue = LIST_NEXT(queue, links)) {
		struct hsa_launch *launch = TAILQ_FIRST(&queue->launches);

		while (launch && launch->is_claimed)
			launch = TAILQ_NEXT(launch, links);
		if (launch && launch->seen_ns < before_ns) {
			make_claim(launch, claim);
			return true;
		}
	}
	return false;
}

void hsa_launches_report_unclaimed(uint64_t before_ns)
{
	static const struct caller nobody;
	struct claim claim;

	while (claim_unclaimed(before_ns, &claim))
		report(&claim, &nobody);
}

void hsa_launches_drop(struct hsa_queue *queue)
{
	for (struct hsa_launch *launch = TAILQ_FIRST(&queue->launches), *next; launch;
	     launch = next) {
		next = TAILQ_NEXT(launch, links);
		launch->queue = NULL;
		launch->is_forwarded = true;
		launch->is_reported |= !launch->is_claimed;
		join_if_whole(launch);
	}
}

static void leave_untimed(struct hsa_queue *queue, uint64_t index)
{
	agent_report_note(HSA_NOTE_SUBJECT,
			  "another tool rewrites the program's packets, so kernels "
			  "are counted but not timed: run one tool at a time.");
	HOLD_LOCK_OR_RETURN();

	struct hsa_launch *launch = queue->is_forgotten ? NULL : launch_at(queue, index, NULL);

	queue->forwarded_end = index + 1;
	if (launch) {
		launch->is_forwarded = true;
		join_if_whole(launch);
	}
}

/* Returns whether it is a kernel that no thread has claimed yet. */
static bool follow(struct hsa_queue *queue, uint64_t index, struct aql_packet *packet)
{
	HOLD_LOCK_OR_RETURN(false);
	if (queue->is_forgotten)
		return false;
	queue->forwarded_end = index + 1;
	/* Barriers show how far the device has come, and what a thread waits for. */
	if (is_barrier(packet))
		hsa_work_follow(HSA_WORK_BARRIER, queue->route, &queue->line, index,
				&packet->completion_signal);

	struct hsa_launch *launch =
		type_of(packet) == AQL_KERNEL ? launch_at(queue, index, packet) : NULL;

	if (!launch || launch->is_forwarded)
		return false;

	bool is_unclaimed = !launch->is_claimed;

	launch->work = hsa_work_follow(HSA_WORK_KERNEL, queue->route, &queue->line, index,
				       &packet->completion_signal);
	launch->is_forwarded = true;
	join_if_whole(launch);
	return is_unclaimed;
}

/*
 * ROCr hands over one packet at a time. Several come from a tool that was added to the queue later,
 * and which of them is the program's is unknown. Before ROCm 6.0, write may be called only once.
 */
void hsa_launches_forward(const void *packets, uint64_t count, uint64_t index, void *data,
			  rocr_writer *write)
{
	KEEP_ERRNO;
	struct aql_packet packet;

	if (count != 1) {
		leave_untimed(data, index);
		write(packets, count);
		return;
	}
	memcpy(&packet, packets, sizeof(packet));

	bool is_unclaimed = follow(data, index, &packet);

	write(&packet, 1);
	if (is_unclaimed)
		hsa_launches_report_unclaimed(now_ns() - UNCLAIMED_AFTER_NS);
}

static uint64_t note_reserved(const struct rocr_queue *queue, uint64_t first, uint64_t count)
{
	/* The device would never come to a slot that follows one of this thread's own, unrung. */
	if (count && reserved.queue != queue)
		hsa_wait_for_slot(queue, first);
	if (reserved.queue != queue || reserved.end != first)
		reserved.first = first;
	reserved.queue = queue;
	reserved.end = first + count;
	return first;
}

#define RESERVER(order)                                                                           \
	static uint64_t reserve_##order(const struct rocr_queue *queue, uint64_t count)           \
	{                                                                                         \
		return note_reserved(queue, hsa_next.queue_add_write_index_##order(queue, count), \
				     count);                                                      \
	}

RESERVER(relaxed)
RESERVER(scacquire)
RESERVER(screlease)
RESERVER(scacq_screl)

void hsa_hook_launches(struct hsa_functions *hooks)
{
	hooks->queue_add_write_index_relaxed = reserve_relaxed;
	hooks->queue_add_write_index_scacquire = reserve_scacquire;
	hooks->queue_add_write_index_screlease = reserve_screlease;
	hooks->queue_add_write_index_scacq_screl = reserve_scacq_screl;
}
