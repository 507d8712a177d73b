#include "collect/ring.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

int ring_map(struct ring *ring, int map_fd, size_t size)
{
	size_t page = sysconf(_SC_PAGESIZE);
	void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0);

	if (consumer == MAP_FAILED)
		return -errno;

	char *producer = mmap(NULL, page + 2 * size, PROT_READ, MAP_SHARED, map_fd, page);

	if (producer == MAP_FAILED) {
		int code = -errno;

		munmap(consumer, page);
		return code;
	}
	*ring = (struct ring){ consumer, (const uint64_t *)producer, producer + page, size };
	return 0;
}

void ring_unmap(struct ring *ring)
{
	size_t page = sysconf(_SC_PAGESIZE);

	if (!ring->consumer)
		return;
	munmap(ring->consumer, page);
	munmap((void *)ring->producer, page + 2 * ring->size);
	*ring = (struct ring){ 0 };
}

void ring_drain(struct ring *ring, ring_reader *reader, void *context)
{
	uint64_t end = __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
	uint64_t position = *ring->consumer;

	while (position < end) {
		const char *record = ring->data + (position & (ring->size - 1));
		uint32_t header = __atomic_load_n((const uint32_t *)record, __ATOMIC_ACQUIRE);
		uint32_t size = header & ~BPF_RINGBUF_DISCARD_BIT;

		if (header & BPF_RINGBUF_BUSY_BIT) {
			sched_yield();
			continue;
		}
		if (size == header)
			reader(context, record + BPF_RINGBUF_HDR_SZ, size);
		position += (BPF_RINGBUF_HDR_SZ + size + 7) & ~7U;
	}
	__atomic_store_n(ring->consumer, position, __ATOMIC_RELEASE);
}
