/* aql.c - the command processor. Its doorbell holds the index of the last packet. */
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "soft_kfd.h"

#define FORMAT_BARRIER_VALUE 2
#define DEPENDENCIES 5

union packet {
	uint16_t header;
	hsa_kernel_dispatch_packet_t kernel;
	hsa_barrier_and_packet_t barrier;
	/* AMD's own. One format runs PM4 commands, and another waits for a signal's value. */
	struct {
		uint16_t header;
		uint8_t format;
		hsa_signal_t signal;
		int64_t value, mask;
		uint32_t condition;
	} vendor;
};

static FILE *packet_log;

HSAKMT_STATUS hsaKmtOpenKFD(void)
{
	const char *path = getenv("SOFT_KFD_LOG");

	if (path && !packet_log && (packet_log = fopen(path, "we")))
		setvbuf(packet_log, NULL, _IOLBF, 0);
	return OK;
}

static unsigned packet_type(const union packet *packet)
{
	return LOAD(&packet->header) & 0xff;
}

static int64_t signal_value(hsa_signal_t signal)
{
	return LOAD(&((amd_signal_t *)signal.handle)->value);
}

static bool awaits_dependency(const union packet *packet)
{
	int pending = 0, done = 0;

	for (int i = 0; i < DEPENDENCIES; i++) {
		hsa_signal_t signal = packet->barrier.dep_signal[i];

		if (signal.handle && signal_value(signal))
			pending++;
		else if (signal.handle)
			done++;
	}
	return pending && (packet_type(packet) == HSA_PACKET_TYPE_BARRIER_AND || !done);
}

static bool awaits_value(const union packet *packet)
{
	if (packet->vendor.format != FORMAT_BARRIER_VALUE || !packet->vendor.signal.handle)
		return false;

	int64_t have = signal_value(packet->vendor.signal) & packet->vendor.mask;
	int64_t want = packet->vendor.value;
	const bool is_met[] = { have == want, have != want, (have < want), (have >= want) };

	return !is_met[packet->vendor.condition & 3];
}

static bool is_blocked(const union packet *packet)
{
	switch (packet_type(packet)) {
	case HSA_PACKET_TYPE_BARRIER_AND:
	case HSA_PACKET_TYPE_BARRIER_OR:
		return awaits_dependency(packet);
	case HSA_PACKET_TYPE_VENDOR_SPECIFIC:
		return awaits_value(packet);
	case HSA_PACKET_TYPE_INVALID:
		return true;
	default:
		return false;
	}
}

static bool is_profiling(const struct queue *queue)
{
	const amd_queue_t *state =
		(const void *)((char *)queue->read_index - offsetof(amd_queue_t, read_dispatch_id));

	return state->queue_properties & AMD_QUEUE_PROPERTIES_ENABLE_PROFILING;
}

static void complete(const struct queue *queue, hsa_signal_t handle, uint64_t start, uint64_t end)
{
	amd_signal_t *signal = (amd_signal_t *)handle.handle;

	if (!signal)
		return;

	/* A waiter may free the signal as soon as it drops. */
	uint32_t event = signal->event_mailbox_ptr ? signal->event_id : 0;

	if (is_profiling(queue)) {
		STORE(&signal->start_ts, to_ticks(start));
		STORE(&signal->end_ts, to_ticks(end));
	}
	__atomic_fetch_sub(&signal->value, 1, __ATOMIC_RELEASE);
	if (event)
		raise_event(event);
}

static union packet *slot_at(const struct queue *queue, int64_t index)
{
	return (union packet *)queue->ring + index % (queue->ring_bytes / sizeof(union packet));
}

static void release_slot(struct queue *queue, int64_t index)
{
	STORE(&slot_at(queue, index)->header, HSA_PACKET_TYPE_INVALID);
	STORE(queue->read_index, index + 1);
}

void serve_aql(struct queue *queue)
{
	bool is_early = getenv("SOFT_KFD_EARLY_READ_INDEX");
	int64_t index = 0, backlog = -1;
	uint64_t end = now_ns();

	while (!LOAD(&queue->is_stopping)) {
		if (LOAD(&queue->doorbell) < index || is_blocked(slot_at(queue, index))) {
			backlog = -1;
			idle(end);
			continue;
		}

		union packet packet = *slot_at(queue, index);
		const hsa_kernel_dispatch_packet_t *kernel = &packet.kernel;
		bool is_kernel = packet_type(&packet) == HSA_PACKET_TYPE_KERNEL_DISPATCH;
		uint64_t items = (uint64_t)is_kernel * kernel->grid_size_x * kernel->grid_size_y *
				 kernel->grid_size_z;
		/* One that was waiting follows without a gap, so that late wake-ups do not add up.
		 */
		uint64_t start = is_kernel && index <= backlog ? end : now_ns();
		int64_t waiting = LOAD(&queue->doorbell);

		end = start + items / NS_PER_TICK * NS_PER_TICK;
		if (now_ns() <= end)
			backlog = waiting;
		if (is_early)
			release_slot(queue, index);
		sleep_until(end);
		if (packet_log)
			fprintf(packet_log,
				"%u %" PRId64 " %u %#" PRIx64 " %" PRIu64 " %" PRIu64 " %" PRIu64
				" %d\n",
				queue->number, index, packet_type(&packet),
				is_kernel ? kernel->kernel_object : 0, items, start, end,
				kernel->completion_signal.handle != 0);
		complete(queue, kernel->completion_signal, start, end);
		if (!is_early)
			release_slot(queue, index);
		index++;
	}
}
