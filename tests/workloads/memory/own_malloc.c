/* own_malloc.c - an allocator that is linked into its program, and never reuses a byte. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HEADER_BYTES 64

void *malloc(size_t size)
{
	size_t *header = mmap(NULL, size + HEADER_BYTES, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (header == MAP_FAILED)
		return NULL;
	*header = size;
	return (char *)header + HEADER_BYTES;
}

void free(void *ptr __attribute__((unused)))
{
}

void *calloc(size_t nmemb, size_t size)
{
	return malloc(nmemb * size);
}

void *realloc(void *ptr, size_t size)
{
	size_t old_size = ptr ? *(size_t *)((char *)ptr - HEADER_BYTES) : 0;
	void *block = malloc(size);

	return block && ptr ? memcpy(block, ptr, old_size < size ? old_size : size) : block;
}
