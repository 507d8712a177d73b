/*
 * frames.c - passes through every kind of frame that a stack walk must get past.
 *
 *   frames          each once
 *   frames jumps    longjmp and a change of context
 *   frames spin     for ever, with time spent in each
 */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

/* Only GCC builds this, but the linter is Clang, which does not know noipa. */
#pragma GCC diagnostic ignored "-Wattributes"
#define FUNCTION __attribute__((noipa))

static volatile long rounds = 1, sink;
static const char *volatile word = "x";

FUNCTION static void use(volatile char *bytes)
{
	bytes[0] = 1;
	for (long i = 0; i < rounds; i++)
		sink += (long)strlen(word);
}

FUNCTION static void in_vdso(void)
{
	struct timespec now;

	for (long i = 0; i < rounds; i++)
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

FUNCTION static void big_frame(void)
{
	volatile char bytes[1 << 20];

	use(bytes);
}

/* GCC must then find the CFA through a pointer that it keeps on the stack. */
FUNCTION static void realigned_frame(size_t size)
{
	volatile char aligned[64] __attribute__((aligned(64))), variable[size];

	use(aligned);
	use(variable);
}

FUNCTION static void rbp_frame(size_t size)
{
	volatile char variable[size];

	use(variable);
	big_frame();
}

FUNCTION static void on_signal(int number)
{
	rbp_frame(number);
}

FUNCTION static void each_frame(void)
{
	in_vdso();
	realigned_frame(100);
	raise(SIGUSR1);
}

FUNCTION static void *thread_main(void *argument)
{
	return argument;
}

FUNCTION static void start_others(void)
{
	pthread_t thread;

	if (!vfork()) /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
		_exit(0);
	if (pthread_create(&thread, NULL, thread_main, NULL) || pthread_join(thread, NULL))
		abort();
}

static jmp_buf jump_target;
static ucontext_t context;

FUNCTION static void jump_back(void)
{
	longjmp(jump_target, 1);
}

FUNCTION static void jumps(void)
{
	if (!setjmp(jump_target))
		jump_back();
	getcontext(&context);
	if (!sink++)
		setcontext(&context);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	signal(SIGUSR1, on_signal);
	if (!strcmp(mode, "jumps")) {
		jumps();
		return 0;
	}
	if (!strcmp(mode, "spin"))
		for (rounds = 100000;;)
			each_frame();
	each_frame();
	start_others();
	return 0;
}
