/*
 * ledger - eight threads allocate, each in its own way, and another frees. Prints, as JSON, what
 * each site held at the peak, held at the end, and allocated in all.
 */
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "spin.h"

#define MIB ((size_t)1 << 20)
#define THREADS 8
#define SMALL_BYTES 2000
#define SMALL_BLOCKS 40000
#define BLOCKS_MAX (SMALL_BLOCKS + 16)

void by_allocate(size_t bytes);
void deallocate_field(void);

static void *blocks[BLOCKS_MAX];
static _Atomic int block_count;
static char *mapping;
static void *volatile leaked;
static pthread_barrier_t all_have_allocated;

FRAME void touch(void *block, size_t bytes)
{
	if (!block || block == MAP_FAILED)
		abort();
	memset(block, 1, bytes);
}

static void keep(void *block, size_t touched_bytes)
{
	touch(block, touched_bytes);
	blocks[block_count++] = block;
}

FRAME void by_malloc(void)
{
	keep(malloc(40 * MIB), 40 * MIB);
}

FRAME void by_calloc(void)
{
	keep(calloc(3, 8 * MIB), 24 * MIB);
}

FRAME void *before_realloc(void)
{
	return malloc(2 * MIB);
}

FRAME void by_moving_realloc(void)
{
	keep(realloc(before_realloc(), 36 * MIB), 36 * MIB);
}

FRAME void *before_failure(void)
{
	return malloc(5 * MIB);
}

FRAME void by_failing_realloc(void)
{
	volatile size_t too_much = SIZE_MAX / 4;
	void *block = before_failure();

	errno = 0;
	if (realloc(block, too_much) || errno != ENOMEM)
		abort();
	keep(block, 0);
}

FRAME void by_posix_memalign(void)
{
	void *block = NULL;

	keep(posix_memalign(&block, 4096, 12 * MIB) ? NULL : block, 12 * MIB);
}

FRAME void by_aligned_alloc(void)
{
	keep(aligned_alloc(64, 9 * MIB), 9 * MIB);
}

FRAME void by_fortran(void)
{
	by_allocate(20 * MIB);
}

FRAME void overlay(char *place, size_t bytes)
{
	touch(mmap(place, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		   -1, 0),
	      0);
}

/* Of 32 MiB, 4 are laid over and 6 unmapped. */
FRAME void by_mmap(void)
{
	mapping = mmap(NULL, 32 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	touch(mapping, 0);
	overlay(mapping + 8 * MIB, 4 * MIB);
	munmap(mapping + 20 * MIB, 6 * MIB);
}

FRAME void untouched(void)
{
	keep(malloc(5120 * MIB), 0);
}

FRAME void in_small_blocks(int count)
{
	for (int i = 0; i < count; i++)
		keep(malloc(SMALL_BYTES), SMALL_BYTES);
}

FRAME void leak(void)
{
	leaked = malloc(7 * MIB);
}

/* It allocates the most, and holds nothing at the peak. */
FRAME void churn(void)
{
	for (int i = 0; i < 100; i++)
		free(malloc(100 * MIB));
}

static void *run(void *way)
{
	((void (*)(void))way)();
	pthread_barrier_wait(&all_have_allocated);
	pthread_barrier_wait(&all_have_allocated);
	return NULL;
}

static void print_site(const char *name, size_t peak, size_t live, size_t allocated)
{
	printf("\"%s\": [%zu, %zu, %zu], ", name, peak, live, allocated);
}

static void print_ledger(int small_blocks)
{
	static const struct {
		const char *name;
		size_t peak, live, allocated;
	} sites[] = {
		{ "by_malloc", 40, 0, 40 },	 { "by_calloc", 24, 0, 24 },
		{ "before_realloc", 0, 0, 2 },	 { "by_moving_realloc", 36, 0, 36 },
		{ "before_failure", 5, 0, 5 },	 { "by_posix_memalign", 12, 0, 12 },
		{ "by_aligned_alloc", 9, 0, 9 }, { "by_allocate", 20, 0, 20 },
		{ "by_mmap", 22, 0, 32 },	 { "overlay", 4, 0, 4 },
		{ "untouched", 5120, 0, 5120 },	 { "leak", 7, 7, 7 },
		{ "churn", 0, 0, 10000 },
	};
	size_t small = (size_t)small_blocks * SMALL_BYTES;

	printf("{");
	for (size_t i = 0; i < sizeof(sites) / sizeof(*sites); i++)
		print_site(sites[i].name, sites[i].peak * MIB, sites[i].live * MIB,
			   sites[i].allocated * MIB);
	printf("\"in_small_blocks\": [%zu, 0, %zu]}\n", small, small);
}

int main(int argc, char **argv)
{
	static void (*const ways[THREADS])(void) = {
		by_malloc,	   by_calloc,	     by_moving_realloc, by_failing_realloc,
		by_posix_memalign, by_aligned_alloc, by_fortran,	by_mmap,
	};
	int small_blocks = argc > 1 ? atoi(argv[1]) : SMALL_BLOCKS;
	pthread_t threads[THREADS];

	wait_at_gate();
	churn();
	leak();
	pthread_barrier_init(&all_have_allocated, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, run, (void *)ways[i]);
	pthread_barrier_wait(&all_have_allocated);
	in_small_blocks(small_blocks);
	untouched();
	while (block_count)
		free(blocks[--block_count]);
	deallocate_field();
	munmap(mapping, 20 * MIB);
	munmap(mapping + 26 * MIB, 6 * MIB);
	pthread_barrier_wait(&all_have_allocated);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	print_ledger(small_blocks);
	return 0;
}
