/* cuda_injection.c - the entry point that CUDA's driver calls, and the tool's life from then on. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/cuda_tool.h"
#include "base/clock.h"

#define FLUSH_PAUSE_NS (250 * NS_PER_MS)
#define EXIT_PATIENCE_NS (5 * NS_PER_S)

static atomic_bool is_on, has_flusher;
static sem_t exit_has_begun, all_is_flushed;
static void *subscriber;

AGENT_EXPORT int InitializeInjection(void);

void cuda_note(const char *format, ...)
{
	char text[sizeof(((struct agent_note *)NULL)->text)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	agent_report_note(CUDA_RUNTIME, text);
}

bool cuda_is_on(void)
{
	return is_on;
}

void cuda_switch_off(void)
{
	is_on = false;
}

static bool await(sem_t *event, uint64_t patience_ns)
{
	uint64_t end_ns = now_ns() + patience_ns;
	struct timespec end = { end_ns / NS_PER_S, end_ns % NS_PER_S };

	return !TEMP_FAILURE_RETRY(sem_clockwait(event, CLOCK_MONOTONIC, &end));
}

static void withdraw(void)
{
	cuda_leave_records();
	cupti.cuptiUnsubscribe(subscriber);
}

/* CUPTI keeps a buffer until it is full, which a job that is killed would take with it. */
static void *flush_often(void *unused __attribute__((unused)))
{
	pthread_setname_np(pthread_self(), "rf-cupti");
	while (cuda_is_on() && !await(&exit_has_begun, FLUSH_PAUSE_NS))
		cupti.cuptiActivityFlushAll(0);
	if (cuda_is_on())
		cupti.cuptiActivityFlushAll(CUPTI_FLUSH_ALL);
	else
		withdraw();
	sem_post(&all_is_flushed);
	return NULL;
}

/* Not on this thread, which may have called exit() from a signal, with CUPTI's locks held. */
static void flush_at_exit(void)
{
	KEEP_ERRNO;

	if (!has_flusher)
		return;
	sem_post(&exit_has_begun);
	await(&all_is_flushed, EXIT_PATIENCE_NS);
}

/* CUDA cannot be used in the child, and the records are the parent's. */
static void leave_to_parent(void)
{
	is_on = has_flusher = false;
}

/* None of the job's signals may come to it. */
static bool start_flusher(void)
{
	sigset_t all, before;
	pthread_t thread;

	sem_init(&exit_has_begun, 0, 0);
	sem_init(&all_is_flushed, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	has_flusher = !pthread_create(&thread, NULL, flush_often, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!has_flusher)
		return false;
	pthread_detach(thread);
	pthread_atfork(NULL, NULL, leave_to_parent);
	atexit(flush_at_exit);
	return true;
}

static void note_refusal(int result)
{
	const char *text = NULL;

	if (result == CUPTI_HAS_SUBSCRIBER) {
		cuda_note(CUDA_UNSEEN "another tool has CUPTI, which serves only one: run without "
				      "that tool, or attach to the job for counts.");
		return;
	}
	cupti.cuptiGetResultString(result, &text);
	cuda_note(CUDA_UNSEEN "CUPTI answered %s (%d): use a libcupti that knows this GPU and is "
			      "no newer than the driver, or attach to the job for counts.",
		  text ?: "an error", result);
}

static void start(void)
{
	int result = cupti.cuptiSubscribe(&subscriber, cuda_on_call, NULL);

	if (result) {
		note_refusal(result);
		return;
	}
	is_on = true;
	result = cuda_follow_calls(subscriber) ?: cuda_follow_records();
	if (result)
		note_refusal(result);
	else if (start_flusher())
		return;
	else
		cuda_note(CUDA_UNSEEN "the agent could not start a thread: raise ulimit -u.");
	cuda_switch_off();
	withdraw();
}

/* The driver calls it from cuInit(). Any other result might be taken for a reason to fail. */
int InitializeInjection(void)
{
	static atomic_flag was_called = ATOMIC_FLAG_INIT;
	KEEP_ERRNO;

	if (!atomic_flag_test_and_set(&was_called) && agent_is_recording() && cupti_load()) {
		start();
		agent_warm_up(&CALLER());
	}
	return 1;
}
