/*
 * sampling.h - choose the blocks to record, and know them again when they are freed.
 *
 * The two inline tests are all that most calls pay. Nothing here allocates or waits for the
 * collector, and no failure reaches the program.
 */
#pragma once

#include "agent/agent.h"
#include "heap/next_allocator.h"

#pragma GCC visibility push(hidden)

#define HEAP_BUCKET_BITS 16
#define NO_SLOT (-1)

extern size_t heap_exact_size;
extern __thread int64_t heap_bytes_left;
/* For each bucket of the table of recorded blocks, a bit for each slot that is taken. */
extern _Atomic uint8_t heap_taken_slots[1 << HEAP_BUCKET_BITS];

static inline bool heap_is_due(size_t size)
{
	return __builtin_expect(size >= heap_exact_size || (heap_bytes_left -= (int64_t)size) < 0,
				false);
}

static inline size_t heap_bucket_of(const void *block)
{
	return (uintptr_t)block * UINT64_C(0x9e3779b97f4a7c15) >> (64 - HEAP_BUCKET_BITS);
}

/* After heap_is_due(). block may be NULL. */
void heap_record(void *block, size_t size, struct caller caller);

int heap_search(const void *block);

/* The slot of a block that is recorded, or NO_SLOT. */
static inline int heap_find(const void *block)
{
	return __builtin_expect(atomic_load_explicit(&heap_taken_slots[heap_bucket_of(block)],
						     memory_order_relaxed),
				0)
		       ? heap_search(block)
		       : NO_SLOT;
}

/* Before the allocator has the block back, when another thread could be given its address. */
void heap_release(int slot);

static inline void heap_free(void *block)
{
	int slot = heap_find(block);

	if (slot != NO_SLOT)
		heap_release(slot);
	if (!is_first_block(block))
		next_allocator()->free(block);
}

/* For realloc(): makes the slot stand for block, or for none while that is NULL. */
void heap_move(int slot, const void *block);

/* While it is set, this thread's blocks are not recorded. */
extern __thread bool heap_is_busy;

#pragma GCC visibility pop
