/*
 * malloc.c - the C library's allocation functions, in front of the program's allocator.
 *
 * None ends in a tail call: by this library's frame, the collector knows the allocator's mappings.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

#include "agent/lock.h"
#include "base/clock.h"
#include "heap/next_allocator.h"
#include "heap/sampling.h"

#define RECORDED(size, call)                               \
	({                                                 \
		void *made = next_allocator()->call;       \
                                                           \
		if (heap_is_due(size))                     \
			heap_record(made, size, CALLER()); \
		made;                                      \
	})

AGENT_EXPORT void *malloc(size_t size)
{
	return RECORDED(size, malloc(size));
}

/* If the product overflows, the call fails. */
AGENT_EXPORT void *calloc(size_t nmemb, size_t size)
{
	return RECORDED(nmemb * size, calloc(nmemb, size));
}

AGENT_EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	return RECORDED(size, aligned_alloc(alignment, size));
}

AGENT_EXPORT void *memalign(size_t alignment, size_t size)
{
	return RECORDED(size, memalign(alignment, size));
}

AGENT_EXPORT void *valloc(size_t size)
{
	return RECORDED(size, valloc(size));
}

AGENT_EXPORT void *pvalloc(size_t size)
{
	return RECORDED(size, pvalloc(size));
}

AGENT_EXPORT int posix_memalign(void **memptr, size_t alignment, size_t size)
{
	int code = next_allocator()->posix_memalign(memptr, alignment, size);

	if (heap_is_due(size))
		heap_record(code ? NULL : *memptr, size, CALLER());
	return code;
}

AGENT_EXPORT void free(void *ptr)
{
	heap_free(ptr);
}

static void *copy_first_block(const char *block, size_t size)
{
	size_t room = first_blocks + sizeof(first_blocks) - block;
	void *copy = next_allocator()->malloc(size);

	return copy ? memcpy(copy, block, size < room ? size : room) : NULL;
}

AGENT_EXPORT void *realloc(void *ptr, size_t size)
{
	int slot = heap_find(ptr);

	if (slot != NO_SLOT)
		heap_move(slot, NULL);

	void *block = is_first_block(ptr) ? copy_first_block(ptr, size)
					  : next_allocator()->realloc(ptr, size);

	if (slot != NO_SLOT && !block && size)
		heap_move(slot, ptr);
	else if (slot != NO_SLOT)
		heap_release(slot);
	if (heap_is_due(size))
		heap_record(block, size, CALLER());
	return block;
}

/* It allocates while it holds a lock, which recording a thread's first block would take again. */
AGENT_EXPORT int pthread_getattr_np(pthread_t th, pthread_attr_t *attr)
{
	static typeof(&pthread_getattr_np) next;
	bool was_busy = heap_is_busy;

	heap_is_busy = true;
	next = next ?: (typeof(next))dlsym(RTLD_NEXT, "pthread_getattr_np");

	int code = next ? next(th, attr) : ENOSYS;

	heap_is_busy = was_busy;
	return code;
}

/* Without this, a program built with AddressSanitizer refuses to start behind any library. */
AGENT_EXPORT const char *__asan_default_options(void); /* NOLINT(bugprone-reserved-identifier) */
AGENT_EXPORT const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

static bool is_malloc_ours(void)
{
	void *(*programs_malloc)(size_t) = dlsym(RTLD_DEFAULT, "malloc");
	void (*programs_free)(void *) = dlsym(RTLD_DEFAULT, "free");
	bool was_busy = heap_is_busy;

	/* Addresses prove nothing, as a program's PLT can stand for the function. Ours draws anew.
	 */
	heap_is_busy = true;
	heap_bytes_left = -1;
	programs_free(programs_malloc(0));
	heap_is_busy = was_busy;
	return heap_bytes_left != -1;
}

__attribute__((constructor)) static void tell_of_own_allocator(void)
{
	KEEP_ERRNO;

	if (is_malloc_ours())
		return;
	HOLD_LOCK_OR_RETURN();

	struct agent_record record = { .kind = AGENT_OWN_ALLOCATOR };

	if (!channel_open())
		return;
	record.time_ns = now_ns();
	channel_append(&(struct iovec){ &record, sizeof(record) }, 1);
}
