/*
 * hsa_room.c - make a thread wait while the device's ring is full, as it does in the bare run.
 *
 * The program sees a proxy that always looks empty. ROCr holds back what the real ring cannot take,
 * but before ROCm 6.0 it aborts or reorders if that is more than one packet. So threads stop a
 * little short of a full ring. A program may count on every slot before it lets the device begin,
 * and gets the rest when nothing has moved for a while.
 */
#include <sched.h>
#include <sys/param.h>

#include "agent/hsa_queues.h"
#include "agent/lock.h"
#include "base/clock.h"

#define SPARE_SLOTS_MAX 64
#define SPARE_FRACTION 16
#define PATIENCE_NS (2 * NS_PER_S)
#define THOROUGH_EVERY_NS NS_PER_MS

static bool has_stalled(struct hsa_queue *queue, uint64_t position)
{
	if (queue->stalled_at != position || !queue->stalled_ns) {
		queue->stalled_at = position;
		queue->stalled_ns = now_ns();
	}
	return now_ns() - queue->stalled_ns > PATIENCE_NS;
}

static bool has_room(struct hsa_queue *queue, uint64_t end, bool is_reserving, bool is_thorough)
{
	uint64_t size = queue->public->size;
	uint64_t usual = size - MIN(size / SPARE_FRACTION, SPARE_SLOTS_MAX);

	HOLD_LOCK_OR_RETURN(true);
	if (end <= queue->line.passed + usual || end <= queue->crowded_end)
		return true;
	hsa_line_collect(&queue->line, is_thorough);

	uint64_t position = hsa_line_position(&queue->line);

	/* An idle ring is no more use if other threads are about to fill it. */
	if (is_reserving)
		position = MIN(position, queue->forwarded_end);
	if (position >= end || end - position <= usual)
		return true;
	/* The last slot makes ROCr hold a packet back, which has to be gone before the next. */
	if (!has_stalled(queue, position) || end - position > size || position < queue->crowded_end)
		return false;
	if (end - position == size)
		queue->crowded_end = end;
	return true;
}

static void wait_for_room(struct hsa_queue *queue, uint64_t end, bool is_reserving)
{
	if (has_room(queue, end, is_reserving, false))
		return;
	for (uint64_t thorough_ns = now_ns();; sched_yield()) {
		bool is_thorough = now_ns() - thorough_ns > THOROUGH_EVERY_NS;

		if (has_room(queue, end, is_reserving, is_thorough))
			return;
		if (is_thorough)
			thorough_ns = now_ns();
	}
}

void hsa_wait_for_room(struct hsa_queue *queue, uint64_t end)
{
	wait_for_room(queue, end, false);
}

static struct hsa_queue *intercepted(const struct rocr_queue *public)
{
	HOLD_LOCK_OR_RETURN(NULL);

	struct hsa_queue *queue = hsa_queue_of_doorbell(public->doorbell);

	return queue && queue->is_intercepted ? queue : NULL;
}

/*
 * Any thread's ring forwards the packets of all that wait at the doorbell, so these must not be
 * written yet. ROCm 6.0 mended the proxy, and is known by a function that it added.
 */
void hsa_wait_for_slot(const struct rocr_queue *public, uint64_t index)
{
	KEEP_ERRNO;
	struct hsa_queue *queue = hsa_next.amd_vmem_handle_create ? NULL : intercepted(public);

	if (queue)
		wait_for_room(queue, index + 1, true);
}
