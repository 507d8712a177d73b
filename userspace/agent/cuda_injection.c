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
#define LAST_FLUSH_PATIENCE_NS (5 * NS_PER_S)

static atomic_bool is_on, has_flusher, is_wanted_by_job;
static sem_t end_has_come, all_is_flushed;
static __thread bool is_flusher;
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

/* In this order, so that no buffer of ours is left for the next client. */
static void withdraw(void)
{
	cuda_leave_records();
	cupti.cuptiActivityFlushAll(CUPTI_FLUSH_ALL);
	cuda_switch_off();
	cupti.cuptiUnsubscribe(subscriber);
}

/* CUPTI keeps a buffer until it is full, which a job that is killed would take with it. */
static void *flush_often(void *unused __attribute__((unused)))
{
	pthread_setname_np(pthread_self(), "rf-cupti");
	is_flusher = true;
	while (cuda_is_on() && !await(&end_has_come, FLUSH_PAUSE_NS))
		cupti.cuptiActivityFlushAll(0);
	if (is_wanted_by_job || !cuda_is_on())
		withdraw();
	else
		cupti.cuptiActivityFlushAll(CUPTI_FLUSH_ALL);
	sem_post(&all_is_flushed);
	return NULL;
}

/* Not on this thread, which may have called exit() from a signal, with CUPTI's locks held. */
static void flush_for_last_time(void)
{
	KEEP_ERRNO;

	if (!has_flusher)
		return;
	sem_post(&end_has_come);
	await(&all_is_flushed, LAST_FLUSH_PATIENCE_NS);
	has_flusher = false;
	/* Another thread may be waiting too. */
	sem_post(&all_is_flushed);
}

void cuda_hand_over(const char *call)
{
	KEEP_ERRNO;

	if (is_flusher || !has_flusher)
		return;
	if (!atomic_exchange(&is_wanted_by_job, true))
		cuda_note("The job called %s for a profiler of its own, and was left CUPTI, which "
			  "serves only one. Later kernels, copies, waits and changes of device "
			  "memory are unseen: turn that profiler off to see them.",
			  call);
	flush_for_last_time();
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

	sem_init(&end_has_come, 0, 0);
	sem_init(&all_is_flushed, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	has_flusher = !pthread_create(&thread, NULL, flush_often, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!has_flusher)
		return false;
	pthread_detach(thread);
	pthread_atfork(NULL, NULL, leave_to_parent);
	atexit(flush_for_last_time);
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

static void start(void *library)
{
	int result = cupti.cuptiSubscribe(&subscriber, cuda_on_call, NULL);

	if (result) {
		note_refusal(result);
		return;
	}
	is_on = true;
	result = cuda_follow_calls(subscriber) ?: cuda_follow_records();
	if (!result && start_flusher()) {
		cupti_watch_for_clients(library);
		return;
	}
	if (result)
		note_refusal(result);
	else
		cuda_note(CUDA_UNSEEN "the agent could not start a thread: raise ulimit -u.");
	withdraw();
}

/* The driver calls it from cuInit(). Any other result might be taken for a reason to fail. */
int InitializeInjection(void)
{
	static atomic_flag was_called = ATOMIC_FLAG_INIT;
	KEEP_ERRNO;

	if (atomic_flag_test_and_set(&was_called) || !agent_is_recording())
		return 1;

	void *library = cupti_load();

	if (library) {
		start(library);
		agent_warm_up(&CALLER());
	}
	return 1;
}
