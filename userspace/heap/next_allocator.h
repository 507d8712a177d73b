/* next_allocator.h - the allocator that the program would use without the heap agent. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

struct allocator {
	void *(*malloc)(size_t size);
	void *(*calloc)(size_t count, size_t size);
	void *(*realloc)(void *block, size_t size);
	int (*posix_memalign)(void **block, size_t alignment, size_t size);
	void *(*aligned_alloc)(size_t alignment, size_t size);
	void *(*memalign)(size_t alignment, size_t size);
	void *(*valloc)(size_t size);
	void *(*pvalloc)(size_t size);
	void (*free)(void *block);
};

extern struct allocator next_functions;
extern bool is_next_known;
void find_next_allocator(void);

static inline const struct allocator *next_allocator(void)
{
	if (__builtin_expect(!is_next_known, false))
		find_next_allocator();
	return &next_functions;
}

/* dlsym() may allocate. What it gets is never freed. */
#define FIRST_BLOCKS_BYTES 4096
extern char first_blocks[FIRST_BLOCKS_BYTES];

static inline bool is_first_block(const void *block)
{
	return (uintptr_t)block - (uintptr_t)first_blocks < FIRST_BLOCKS_BYTES;
}

#pragma GCC visibility pop
