/* preload.c - start the timer in each program, thread and fork that this library finds itself in.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <threads.h>

#include "agent/agent.h"
#include "base/clock.h"
#include "timer/number.h"
#include "timer/report.h"
#include "timer/signal_stack.h"
#include "timer/status.h"
#include "timer/ticks.h"

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

struct thread_start {
	void *(*function)(void *argument);
	int (*c11_function)(void *argument);
	void *argument;
};

/* pthread_atfork() calls it. Only glibc has it, and only glibc spares the timer's signal. */
extern int register_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void),
			    void *library) __asm__("__register_atfork")
	__attribute__((weak, visibility("default")));

static __typeof__(&pthread_create) next_pthread_create;
static bool times_threads;

static void start_in_child(void)
{
	KEEP_ERRNO;

	if (!ticks_are_running())
		return;
	report_forget_parent();
	ticks_start();
}

/* Valgrind would blame the program for the handler's look at its stack. */
static bool is_under_valgrind(void)
{
	const char *preloads = secure_getenv("LD_PRELOAD");

	return preloads && strstr(preloads, "/vgpreload_core-");
}

/* Filters can only be added, so the first so many are those that record has found harmless. */
static bool is_under_untried_filter(void)
{
	const char *tried = secure_getenv(TIMER_FILTERS_VARIABLE);
	int64_t filters = status_number("\nSeccomp_filters:");

	return filters < 0 ? prctl(PR_GET_SECCOMP, 0L, 0L, 0L, 0L) > 0
			   : (uint64_t)filters > number_at(tried ?: "");
}

static void start_program(void)
{
	KEEP_ERRNO;
	const char *text = secure_getenv(TIMER_RATE_VARIABLE);
	uint64_t hz = text ? number_at(text) : 0;

	next_pthread_create = NEXT(pthread_create);
	if (!register_at_fork || !hz || hz > NS_PER_S || is_under_valgrind() ||
	    is_under_untried_filter() || !report_start() || !ticks_prepare(NS_PER_S / hz))
		return;
	/* A sanitizer inside the program wraps our wrapper, and crashes in a thread that it has not
	 * begun. */
	times_threads = dlsym(RTLD_DEFAULT, "pthread_join") == NEXT(pthread_join);
	register_at_fork(NULL, NULL, start_in_child, NULL);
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

	if (ticks_are_running())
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

	struct thread_start *kept = times_threads ? malloc(sizeof(*kept)) : NULL;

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

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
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

AGENT_EXPORT int sigaltstack(const stack_t *wanted, stack_t *before)
{
	return signal_stack_change(wanted, before);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/*
 * A seccomp filter may kill for any call of the handler's, and one of these two comes before it.
 * The handler calls this too, but report_start() has done so first.
 */
AGENT_EXPORT int prctl(int option, ...)
{
	static __typeof__(&prctl) next;
	unsigned long words[4];
	va_list arguments;

	va_start(arguments, option);
	for (int i = 0; i < 4; i++)
		words[i] = va_arg(arguments, unsigned long);
	va_end(arguments);
	if ((option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP) && ticks_are_running() &&
	    report_is_own())
		ticks_stop_all();
	next = next ?: NEXT(prctl);
	return next(option, words[0], words[1], words[2], words[3]);
}

/* ASan ends a program in which another library comes before its own. */
AGENT_EXPORT const char *asan_options(void) __asm__("__asan_default_options");

const char *asan_options(void)
{
	return "verify_asan_link_order=0";
}
