/* dma.c - a DMA engine of gfx9. Its doorbell holds the number of bytes ever written to its ring. */
#include <stdlib.h>

#include "soft_kfd.h"

#define BYTES_PER_NS 8
#define COPY_RECTANGLE 4
#define POLLS_MEMORY (1U << 31)

enum operation {
	NOP = 0,
	COPY = 1,
	FENCE = 5,
	TRAP = 6,
	POLL = 8,
	ADD = 10,
	TIMESTAMP = 13
};

/* Copies that follow one another are one, which ends before whatever comes next. */
struct engine {
	uint64_t clock_ns, copied_bytes;
	uint32_t fenced;
	bool is_between_stamps; /* then only copies take time */
};

static void *address_in(const uint32_t *packet)
{
	return (void *)(packet[1] | (uint64_t)packet[2] << 32);
}

static size_t copy(struct engine *engine, const uint32_t *packet)
{
	if ((packet[0] >> 8 & 0xff) != COPY_RECTANGLE) {
		engine->copied_bytes += (packet[1] & 0x3fffffff) + 1;
		return 7;
	}

	uint64_t width = (packet[11] & 0x3fff) + 1, height = (packet[11] >> 16 & 0x3fff) + 1;

	engine->copied_bytes += width * height * ((packet[12] & 0x7ff) + 1) << (packet[0] >> 29);
	return 13;
}

static void advance_clock(struct engine *engine)
{
	if (engine->copied_bytes)
		engine->clock_ns += engine->copied_bytes / BYTES_PER_NS / NS_PER_TICK * NS_PER_TICK;
	else if (!engine->is_between_stamps)
		engine->clock_ns = now_ns();
	engine->copied_bytes = 0;
	sleep_until(engine->clock_ns);
}

static bool is_blocked(const uint32_t *packet)
{
	return (packet[0] & 0xff) == POLL && packet[0] & POLLS_MEMORY &&
	       (LOAD((uint32_t *)address_in(packet)) & packet[4]) != packet[3];
}

/* Returns the packet's length in words. */
static size_t execute(struct engine *engine, const uint32_t *packet)
{
	enum operation operation = packet[0] & 0xff;

	if (operation == COPY)
		return copy(engine, packet);
	advance_clock(engine);
	switch (operation) {
	case NOP:
		return 1 + (packet[0] >> 16 & 0x3fff);
	case FENCE:
		STORE((uint32_t *)address_in(packet), packet[3]);
		engine->fenced = packet[3];
		return 4;
	case TRAP:
		/* An older runtime names the event only in the fence that comes just before. */
		raise_event(engine->fenced);
		return 2;
	case POLL:
		return 6;
	case ADD:
		__atomic_fetch_add((uint64_t *)address_in(packet),
				   packet[3] | (uint64_t)packet[4] << 32, __ATOMIC_RELEASE);
		return 8;
	case TIMESTAMP:
		STORE((uint64_t *)address_in(packet), to_ticks(engine->clock_ns));
		engine->is_between_stamps = !engine->is_between_stamps;
		return 3;
	default:
		abort();
	}
}

void serve_dma(struct queue *queue)
{
	struct engine engine = { .clock_ns = now_ns() };
	int64_t position = 0;

	while (!LOAD(&queue->is_stopping)) {
		const uint32_t *packet =
			(const void *)((char *)queue->ring + position % queue->ring_bytes);

		if (LOAD(&queue->doorbell) <= position || is_blocked(packet)) {
			idle(engine.clock_ns);
			continue;
		}
		position += sizeof(*packet) * execute(&engine, packet);
		STORE(queue->read_index, position);
	}
}
