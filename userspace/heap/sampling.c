#include "heap/sampling.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/blocks.h"
#include "agent/index.h"
#include "agent/lock.h"
#include "base/clock.h"
#include "memory_events.h"

#define SLOTS_PER_BUCKET 8
#define ALL_TAKEN 0xff
#define TABLE_BYTES ((sizeof(void *) * SLOTS_PER_BUCKET) << HEAP_BUCKET_BITS)
#define LN_2 0.6931471805599453

const enum agent_library agent_library = AGENT_OF_HEAP;

size_t heap_exact_size; /* 0 makes the first call due, which then reads the interval */
__thread int64_t heap_bytes_left;
__thread bool heap_is_busy;
_Atomic uint8_t heap_taken_slots[1 << HEAP_BUCKET_BITS];

static uint64_t interval;
static const void *_Atomic *slots;
static __thread uint64_t random_state;

/* A child's blocks are its parent's still, and freeing its copy of one gives nothing back. */
static void forget_parent(void)
{
	KEEP_ERRNO;

	channel_abandon();
	if (slots)
		memset((void *)heap_taken_slots, 0, sizeof(heap_taken_slots));
	random_state = heap_bytes_left = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_parent);
}

static void read_interval(void)
{
	const char *text = secure_getenv(HEAP_INTERVAL_VARIABLE);

	interval = (text ? strtoull(text, NULL, 10) : 0) ?: HEAP_DEFAULT_INTERVAL;
	heap_exact_size = interval < HEAP_EXACT_BYTES ? interval : HEAP_EXACT_BYTES;
}

/* The gap to the next sampled byte: -ln(u) intervals. A job need not have libm. */
static int64_t draw_gap(void)
{
	random_state = hash_word(random_state, 0);

	uint64_t bits = random_state | 1;
	int halvings = __builtin_clzll(bits);
	double rest = (double)(bits << halvings >> 11) / (double)(UINT64_C(1) << 53);
	double z = (1 - rest) / (1 + rest), square = z * z;
	double logarithm = 2 * z * (1 + square * (1.0 / 3 + square * (0.2 + square / 7)));

	return (int64_t)((halvings * LN_2 + logarithm) * (double)interval);
}

/* size / (1 - exp(-size / interval)), for a size below the interval. */
static uint64_t weight_of(size_t size)
{
	double x = (double)size / (double)interval;

	return (uint64_t)((double)interval * (1 + x / 2 + x * x / 12 - x * x * x * x / 720));
}

static bool is_sampled(size_t size)
{
	/* A thread's first call is due whatever its size. */
	if (!random_state) {
		random_state = hash_word(now_ns(), (uintptr_t)&random_state);
		heap_bytes_left = draw_gap() - (int64_t)size;
		if (heap_bytes_left >= 0)
			return false;
	}
	heap_bytes_left = draw_gap();
	return true;
}

int heap_search(const void *block)
{
	size_t bucket = heap_bucket_of(block);

	for (unsigned int taken = block ? heap_taken_slots[bucket] : 0; taken; taken &= taken - 1) {
		int slot = (int)bucket * SLOTS_PER_BUCKET + __builtin_ctz(taken);

		if (atomic_load_explicit(&slots[slot], memory_order_relaxed) == block)
			return slot;
	}
	return NO_SLOT;
}

void heap_move(int slot, const void *block)
{
	slots[slot] = block;
}

static bool has_table(void)
{
	if (!slots) {
		void *memory = mmap(NULL, TABLE_BYTES, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

		slots = memory == MAP_FAILED ? NULL : memory;
	}
	return slots;
}

static void keep(void *block, size_t size, const struct caller *caller, uint64_t stack_top)
{
	HOLD_LOCK_OR_RETURN();
	if (!channel_open())
		return;

	size_t bucket = heap_bucket_of(block);
	unsigned int taken = heap_taken_slots[bucket];
	/* It is there already if it was freed by a way that is not seen. */
	int slot = heap_search(block);
	bool is_exact = size >= heap_exact_size;

	if (slot == NO_SLOT && (taken == ALL_TAKEN || !has_table())) {
		channel_count_untracked();
		return;
	}
	if (slot == NO_SLOT)
		slot = (int)bucket * SLOTS_PER_BUCKET + __builtin_ctz(~taken);
	if (!block_report(is_exact ? AGENT_HEAP_BLOCK : AGENT_SAMPLED_HEAP_BLOCK, slot,
			  is_exact ? size : weight_of(size), caller, stack_top))
		return;
	slots[slot] = block;
	heap_taken_slots[bucket] = taken | 1 << slot % SLOTS_PER_BUCKET;
}

void heap_record(void *block, size_t size, struct caller caller)
{
	KEEP_ERRNO;
	int cancel_state;

	/* Before the C library has started, a sanitizer may stand half built in front of it. */
	if (!heap_exact_size && !environ)
		return;
	if (!heap_exact_size)
		read_interval();
	if ((size < heap_exact_size && !is_sampled(size)) || !block || heap_is_busy)
		return;
	heap_is_busy = true;
	/* malloc() is no cancellation point, and the handshake has several. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	keep(block, size, &caller, walk_stack_top(caller.sp));
	pthread_setcancelstate(cancel_state, NULL);
	heap_is_busy = false;
}

void heap_release(int slot)
{
	KEEP_ERRNO;
	/* Without the lock this is a handler of fork(), and the slot is left for its address. */
	HOLD_LOCK_OR_RETURN();
	if (channel_number())
		block_report_release(AGENT_HEAP_BLOCK, slot);
	heap_taken_slots[slot / SLOTS_PER_BUCKET] &= ~(1 << slot % SLOTS_PER_BUCKET);
}
