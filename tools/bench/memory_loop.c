/*
 * memory_loop pairs COUNT BYTES | faults ROUNDS | calls ROUNDS | mappings ROUNDS
 *
 * Prints the time of one turn. Of several rounds it takes the best, which a neighbour disturbed
 * least.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

#define PAGE_BYTES 4096
#define PAGES_A_ROUND 16384
#define CALLS_A_ROUND 10000
#define MAPPINGS_A_ROUND 500
#define SETTLING_US 1500000
#define LIVE_BLOCKS 64

static char *map(size_t pages)
{
	char *memory = mmap(NULL, pages * PAGE_BYTES, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		abort();
	return memory;
}

static double time_faults(void)
{
	volatile char *memory = map(PAGES_A_ROUND);

	madvise((void *)memory, (size_t)PAGES_A_ROUND * PAGE_BYTES, MADV_NOHUGEPAGE);

	uint64_t start_ns = now_ns();

	for (size_t page = 0; page < PAGES_A_ROUND; page++)
		memory[page * PAGE_BYTES] = 1;

	double each_ns = (double)(now_ns() - start_ns) / PAGES_A_ROUND;

	munmap((void *)memory, (size_t)PAGES_A_ROUND * PAGE_BYTES);
	return each_ns;
}

static double time_calls(void)
{
	uint64_t start_ns = now_ns();

	for (int i = 0; i < CALLS_A_ROUND; i++)
		syscall(SYS_getppid);
	return (double)(now_ns() - start_ns) / CALLS_A_ROUND;
}

static double time_mappings(void)
{
	usleep(5000);

	uint64_t start_ns = now_ns();

	for (int i = 0; i < MAPPINGS_A_ROUND; i++)
		munmap(map(1), PAGE_BYTES);
	return (double)(now_ns() - start_ns) / MAPPINGS_A_ROUND;
}

static double time_pairs(long count, size_t bytes)
{
	static void *volatile blocks[LIVE_BLOCKS];
	uint64_t start_ns = now_ns();

	for (long i = 0; i < count; i++) {
		free(blocks[i % LIVE_BLOCKS]);
		blocks[i % LIVE_BLOCKS] = malloc(bytes);
	}
	return (double)(now_ns() - start_ns) / (double)count;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return EXIT_FAILURE;

	long count = strtol(argv[2], NULL, 10);
	double (*round)(void) = !strcmp(argv[1], "faults")  ? time_faults
				: !strcmp(argv[1], "calls") ? time_calls
							    : time_mappings;
	double best_ns = argc > 3 ? time_pairs(count, strtoul(argv[3], NULL, 10)) : round();

	/* The first round has the collector load tables and source lines, on a core beside ours. */
	if (argc == 3)
		usleep(SETTLING_US);
	while (argc == 3 && --count > 0) {
		double each_ns = round();

		best_ns = each_ns < best_ns ? each_ns : best_ns;
	}
	printf("%.2f ns\n", best_ns);
	return EXIT_SUCCESS;
}
