/* preload.c - start the timer in each program, thread and fork that this library finds itself in.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <threads.h>

#include "agent/agent.h"
#include "base/clock.h"
#include "timer/report.h"
#include "timer/ticks.h"

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

struct thread_start {
	void *(*function)(void *argument);
	int (*c11_function)(void *argument);
	void *argument;
};

static __typeof__(&pthread_create) next_pthread_create;
static bool is_on;

static void start_in_child(void)
{
	KEEP_ERRNO;

	report_forget_parent();
	ticks_start();
}

static void start_program(void)
{
	KEEP_ERRNO;
	const char *text = secure_getenv(TIMER_RATE_VARIABLE);
	uint64_t hz = text ? strtoull(text, NULL, 10) : 0;

	next_pthread_create = NEXT(pthread_create);
	if (!hz || hz > NS_PER_S || !report_start() || !ticks_prepare(NS_PER_S / hz))
		return;
	is_on = true;
	pthread_atfork(NULL, NULL, start_in_child);
	ticks_start();
}

/* Another library may make threads before this runs, as OpenBLAS does. */
__attribute__((constructor)) static void start_once(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start_program);
}

__attribute__((destructor)) static void end_program(void)
{
	KEEP_ERRNO;

	report_exit();
}

static __attribute__((noinline)) void *begin_thread(struct thread_start *kept)
{
	KEEP_ERRNO;
	void *argument = kept->argument;

	free(kept);
	ticks_start();
	return argument;
}

/* These two end in a tail call, so that they are in no stack. */
static void *run_thread(void *kept)
{
	void *(*function)(void *) = ((struct thread_start *)kept)->function;

	return function(begin_thread(kept));
}

static int run_c11_thread(void *kept)
{
	int (*function)(void *) = ((struct thread_start *)kept)->c11_function;

	return function(begin_thread(kept));
}

/* NULL if the thread is to run without a timer. */
static struct thread_start *keep(struct thread_start start)
{
	start_once();

	struct thread_start *kept = is_on ? malloc(sizeof(*kept)) : NULL;

	if (kept)
		*kept = start;
	return kept;
}

static int after_creation(int code, struct thread_start *kept)
{
	KEEP_ERRNO;

	if (code)
		free(kept);
	ticks_reclaim_signal();
	return code;
}

AGENT_EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
				void *(*function)(void *), void *argument)
{
	struct thread_start *kept =
		keep((struct thread_start){ .function = function, .argument = argument });

	return after_creation(next_pthread_create(thread, attributes, kept ? run_thread : function,
						  kept ?: argument),
			      kept);
}

AGENT_EXPORT int thrd_create(thrd_t *thread, thrd_start_t function, void *argument)
{
	struct thread_start *kept =
		keep((struct thread_start){ .c11_function = function, .argument = argument });

	return after_creation(
		NEXT(thrd_create)(thread, kept ? run_c11_thread : function, kept ?: argument),
		kept);
}

AGENT_EXPORT int dlclose(void *library)
{
	static __typeof__(&dlclose) next;

	next = next ?: NEXT(dlclose);

	int code = next(library);

	report_unloading();
	return code;
}

/* ASan ends a program in which another library comes before its own. */
AGENT_EXPORT const char *asan_options(void) __asm__("__asan_default_options");

const char *asan_options(void)
{
	return "verify_asan_link_order=0";
}
