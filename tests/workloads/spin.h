/* spin.h - burn a known amount of thread CPU time, nearly all of it in the calling function. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its own name and its own frame. */
#define FRAME static __attribute__((noinline, used))
#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Makes the calling function's frame larger. */
#define USE_STACK(bytes)     \
	char padding[bytes]; \
	__asm__ volatile("" : : "r"(padding) : "memory")

ALWAYS_INLINE double thread_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

ALWAYS_INLINE void count_to(int count)
{
	for (int i = 0; i < count; i++)
		__asm__ volatile("");
}

/* Reading the clock is a system call, so it is done only every few dozen microseconds. */
ALWAYS_INLINE void spin(double seconds)
{
	for (double end = thread_seconds() + seconds; thread_seconds() < end;)
		count_to(100000);
}

/* If $GATE names a file, says so and sleeps until it is there: a test can attach meanwhile. */
ALWAYS_INLINE void wait_at_gate(void)
{
	const char *gate = getenv("GATE");

	if (!gate || !access(gate, F_OK))
		return;
	puts("waiting");
	fflush(stdout);
	while (access(gate, F_OK))
		usleep(50000);
}

/* A missing argument is a mistake in the test. */
ALWAYS_INLINE double number_argument(int argc, char **argv, int index)
{
	if (index >= argc)
		abort();
	return strtod(argv[index], NULL);
}
