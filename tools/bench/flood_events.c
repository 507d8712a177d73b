#include "flood_events.h"

#include <linux/bpf.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "base/clock.h"
#include "unwind_table.h"

/* 20,000 distinct stacks of 10 to 40 frames: deeper and more varied than LAMMPS's own. */
#define CALL_PATHS 500
#define LEAVES_PER_PATH 40
#define SHALLOWEST 10
#define DEEPEST 40
#define SAMPLED_FILES 8

struct call_path {
	int depth;
	struct stack_frame frames[DEEPEST];
};

struct generator {
	struct flood *flood;
	GRand *random;
	struct call_path paths[CALL_PATHS];
	/* This thread's own stack, as the slice that the collector has to walk. */
	struct sample_slice slice;
	char stack[STACK_SLICE_PAGES][STACK_PAGE_SIZE];
};

void flood_make_rings(struct flood *flood)
{
	const size_t size = SAMPLE_RING_BYTES;

	for (int i = 0; i < FLOOD_RINGS; i++) {
		int fd = memfd_create("ring", MFD_CLOEXEC);
		char *data = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		uint64_t *positions = g_new0(uint64_t, 32);

		if (ftruncate(fd, size) || data == MAP_FAILED ||
		    mmap(data + size, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
			 0) == MAP_FAILED)
			g_error("no memory for a ring");
		close(fd);
		flood->rings[i] = (struct ring){ positions, positions + 16, data, size };
	}
}

static uint64_t ring_used(const struct ring *ring)
{
	return *ring->producer - __atomic_load_n(ring->consumer, __ATOMIC_ACQUIRE);
}

static bool ring_write(struct ring *ring, const void *event, uint32_t size)
{
	uint64_t position = *ring->producer, length = (BPF_RINGBUF_HDR_SZ + size + 7) & ~7U;
	char *record = (char *)ring->data + position % ring->size;

	if (ring_used(ring) + length >= ring->size)
		return false;
	memcpy(record, &size, sizeof(size));
	memcpy(record + BPF_RINGBUF_HDR_SZ, event, size);
	__atomic_store_n((uint64_t *)ring->producer, position + length, __ATOMIC_RELEASE);
	return true;
}

static int compare_sizes(const void *left, const void *right)
{
	const struct mapping_event *a = left, *b = right;

	return a->end - a->start > b->end - b->start ? -1 : 1;
}

/* Each path branches off an earlier one, as in a real program. */
static void invent_paths(struct generator *generator)
{
	g_autoptr(GArray) largest = g_array_copy((GArray *)generator->flood->mappings);
	GRand *random = generator->random;

	g_array_sort(largest, compare_sizes);
	for (int i = 0; i < CALL_PATHS; i++) {
		struct call_path *path = &generator->paths[i];
		const struct call_path *stem =
			&generator->paths[g_rand_int_range(random, 0, MAX(i, 1))];
		int depth = g_rand_int_range(random, SHALLOWEST, DEEPEST + 1);
		int shared = MIN(stem->depth, depth) / 2;

		for (int level = 0; level < depth; level++) {
			const struct mapping_event *file = &g_array_index(
				largest, struct mapping_event,
				g_rand_int_range(random, 0, MIN(SAMPLED_FILES, largest->len)));
			int room = file->end - file->start - LEAVES_PER_PATH;

			path->frames[depth - 1 - level] = (struct stack_frame){
				.address = level < shared
						   ? stem->frames[stem->depth - 1 - level].address
						   : file->start + g_rand_int_range(random, 0, room)
			};
		}
		path->depth = depth;
	}
}

/* x86-64 */
static __attribute__((noinline)) void copy_own_stack(struct generator *generator)
{
	char filler[sizeof(generator->stack) - 4 * STACK_PAGE_SIZE];
	struct unwind_state *state = &generator->slice.resume;
	uintptr_t top = pthread_self();
	ucontext_t context;

	explicit_bzero(filler, sizeof(filler));
	getcontext(&context);
	state->pc = context.uc_mcontext.gregs[REG_RIP];
	state->registers[UNWIND_RSP] = context.uc_mcontext.gregs[REG_RSP];
	state->registers[UNWIND_RBP] = context.uc_mcontext.gregs[REG_RBP];
	state->registers[UNWIND_RBX] = context.uc_mcontext.gregs[REG_RBX];
	state->known = 1 << UNWIND_RSP | 1 << UNWIND_RBP | 1 << UNWIND_RBX;
	generator->slice.start = state->registers[UNWIND_RSP] & -STACK_PAGE_SIZE;
	generator->slice.page_count = STACK_SLICE_PAGES;
	memcpy(generator->stack, (void *)generator->slice.start,
	       MIN(sizeof(generator->stack), top - generator->slice.start));
}

static bool send_pages(struct generator *generator, struct ring *ring, struct event_header header)
{
	int64_t *budget = &generator->flood->slice_page_budget;
	struct stack_page_event page = { .header = header };

	if (!slice_is_affordable(STACK_SLICE_PAGES, __atomic_load_n(budget, __ATOMIC_RELAXED),
				 ring_used(ring)))
		return false;
	__atomic_fetch_sub(budget, STACK_SLICE_PAGES, __ATOMIC_RELAXED);
	page.header.kind = EVENT_STACK_PAGE;
	for (; page.index < STACK_SLICE_PAGES; page.index++) {
		memcpy(page.bytes, generator->stack[page.index], STACK_PAGE_SIZE);
		ring_write(ring, &page, sizeof(page));
	}
	generator->flood->slices++;
	return true;
}

/* Returns true if the sampler would wake the collector. */
static bool send_sample(struct generator *generator, int cpu)
{
	struct flood *flood = generator->flood;
	struct ring *ring = &flood->rings[cpu / CPUS_PER_RING];
	const struct call_path *path =
		&generator->paths[g_rand_int_range(generator->random, 0, CALL_PATHS)];
	struct {
		struct sample_event event;
		struct stack_frame frames[DEEPEST];
	} sample = { .event = {
			     { now_ns(), FLOOD_FIRST_PID + cpu % FLOOD_RANKS, EVENT_SAMPLE, cpu },
			     .tid = FLOOD_FIRST_PID + cpu,
			     .frame_count = path->depth,
			     .end = STACK_COMPLETE,
			     .thread_name = "lmp" } };
	size_t slice_size = 0;

	memcpy(sample.frames, path->frames, sizeof(sample.frames));
	sample.frames[0].address += g_rand_int_range(generator->random, 0, LEAVES_PER_PATH);
	if (sample.event.header.time_ns < flood->warm_ns) {
		sample.event.end = STACK_NO_TABLE;
		sample.event.frame_count = 1;
		if (send_pages(generator, ring, sample.event.header)) {
			sample.frames[0].address = generator->slice.resume.pc;
			slice_size = sizeof(generator->slice);
			memcpy(&sample.frames[1], &generator->slice, slice_size);
		}
	}
	flood->generated++;
	flood->lost += !ring_write(ring, &sample,
				   sizeof(sample.event) + slice_size +
					   sample.event.frame_count * sizeof(struct stack_frame));
	return slice_size || ring_used(ring) > SAMPLE_RING_BYTES / 4;
}

void *flood_generate(void *data)
{
	struct flood *flood = data;
	g_autofree struct generator *generator = g_new0(struct generator, 1);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	uint64_t total = (flood->end_ns - flood->start_ns) * FLOOD_HZ * FLOOD_CPUS / NS_PER_S;

	generator->flood = flood;
	generator->random = random;
	invent_paths(generator);
	copy_own_stack(generator);
	while (flood->generated < total) {
		uint64_t due = (now_ns() - flood->start_ns) * FLOOD_HZ * FLOOD_CPUS / NS_PER_S;
		bool is_urgent = false;

		while (flood->generated < MIN(due, total))
			is_urgent |= send_sample(generator, flood->generated % FLOOD_CPUS);
		if (is_urgent)
			eventfd_write(flood->wake_fd, 1);
		g_usleep(500);
	}
	flood->cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	return NULL;
}
