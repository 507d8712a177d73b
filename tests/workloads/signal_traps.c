/*
 * signal_traps SECONDS - spin that long in each of the ways that break a profiler's signal. It
 * fails, with the line, if it gets a signal that it did not ask for or misses one that it did.
 */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <threads.h>
#include <ucontext.h>

#include "spin.h"

#define EXPECT(condition) ((condition) ? 0 : (printf("line %d\n", __LINE__), exit(1), 0))
#define PAGE 4096

static double seconds;
static volatile int counts[NSIG];
static volatile int is_finished;

static void count(int number)
{
	counts[number]++;
}

static void set_all(void (*handler)(int))
{
	for (int number = 1; number < NSIG; number++)
		signal(number, handler);
}

FRAME void with_defaults(void)
{
	set_all(SIG_DFL);
	spin(seconds);
}

FRAME void with_handlers(void)
{
	set_all(count);
	spin(seconds);
	for (int number = 1; number < NSIG; number++)
		EXPECT(!counts[number]);
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		EXPECT(!raise(number) && counts[number] == 1);
	set_all(SIG_DFL);
}

FRAME void with_all_blocked(void)
{
	sigset_t all, before;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	spin(seconds);
	EXPECT(sigtimedwait(&all, NULL, &(struct timespec){ 0 }) < 0);
	EXPECT(!ppoll(NULL, 0, &(struct timespec){ 0 }, &before));
	sigprocmask(SIG_SETMASK, &before, NULL);
}

FRAME void with_own_profiler(void)
{
	signal(SIGPROF, count);
	setitimer(ITIMER_PROF, &(struct itimerval){ { 0, 10000 }, { 0, 10000 } }, NULL);
	spin(seconds);
	setitimer(ITIMER_PROF, &(struct itimerval){ 0 }, NULL);
	EXPECT(counts[SIGPROF] > 0);
}

FRAME void between_sleeps(void)
{
	for (double end = thread_seconds() + seconds; thread_seconds() < end;) {
		count_to(500000);
		EXPECT(!nanosleep(&(struct timespec){ 0, 1000 }, NULL));
	}
}

FRAME void *in_thread(void *unused)
{
	spin(seconds);
	is_finished = 1;
	for (;;)
		pause();
	return unused;
}

/* glibc changes ids by a signal to every thread, and waits for each to answer. */
FRAME void change_ids_and_cancel(void)
{
	pthread_t thread;
	void *result;

	EXPECT(!pthread_create(&thread, NULL, in_thread, NULL));
	while (!is_finished)
		EXPECT(!setgid(getgid()) && !usleep(10000));
	EXPECT(!pthread_cancel(thread) && !pthread_join(thread, &result));
	EXPECT(result == PTHREAD_CANCELED);
}

FRAME int in_c11_thread(void *unused __attribute__((unused)))
{
	spin(seconds);
	return 7;
}

FRAME void in_coroutine(void)
{
	spin(seconds);
}

/* The stack has room for the coroutine, and none for a signal's frame. */
FRAME void run_coroutine(void)
{
	char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ucontext_t caller, coroutine;

	mprotect(pages, PAGE, PROT_NONE);
	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = pages + PAGE, .ss_size = 1024 };
	coroutine.uc_link = &caller;
	makecontext(&coroutine, in_coroutine, 0);
	swapcontext(&caller, &coroutine);
}

FRAME void in_fork(void)
{
	set_all(SIG_DFL);
	spin(seconds);
	_exit(0);
}

int main(int argc, char **argv)
{
	thrd_t thread;
	int result;

	seconds = number_argument(argc, argv, 1);
	with_defaults();
	with_handlers();
	with_all_blocked();
	with_own_profiler();
	between_sleeps();
	change_ids_and_cancel();
	EXPECT(!thrd_create(&thread, in_c11_thread, NULL) && !thrd_join(thread, &result));
	EXPECT(result == 7);
	run_coroutine();
	if (!fork())
		in_fork();
	EXPECT(wait(&result) > 0 && !result);
	return 0;
}
