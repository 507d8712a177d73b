#include "heap/next_allocator.h"

#include <dlfcn.h>

#define ALIGNMENT 16

struct allocator next_functions;
bool is_next_known;
_Alignas(ALIGNMENT) char first_blocks[FIRST_BLOCKS_BYTES];

static void *first_malloc(size_t size)
{
	static size_t used;

	if (size > sizeof(first_blocks) - used)
		return NULL;

	void *block = first_blocks + used;

	used += (size + ALIGNMENT - 1) & -(size_t)ALIGNMENT;
	return block;
}

static void *first_calloc(size_t count, size_t size)
{
	size_t bytes;

	return __builtin_mul_overflow(count, size, &bytes) ? NULL : first_malloc(bytes);
}

static void first_free(void *block __attribute__((unused)))
{
}

/* The first call comes before any second thread, since making one allocates. */
void find_next_allocator(void)
{
	next_functions = (struct allocator){ .malloc = first_malloc,
					     .calloc = first_calloc,
					     .free = first_free };
	is_next_known = true;

#define NEXT(name) .name = dlsym(RTLD_NEXT, #name)
	struct allocator found = { NEXT(malloc),	 NEXT(calloc),	      NEXT(realloc),
				   NEXT(posix_memalign), NEXT(aligned_alloc), NEXT(memalign),
				   NEXT(valloc),	 NEXT(pvalloc),	      NEXT(free) };

	next_functions = found;
}
