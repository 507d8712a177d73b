/*
 * signal_traps SECONDS - spin that long in each of the ways that break a profiler's signal. It
 * fails, with the line, if it gets a signal that it did not ask for or misses one that it did.
 */
#include <asm/prctl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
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
	const struct timespec moment = { 0, 1000 };
	int watcher = epoll_create1(0);
	struct epoll_event event;

	for (double end = thread_seconds() + seconds; thread_seconds() < end;) {
		count_to(500000);
		EXPECT(!nanosleep(&moment, NULL) && !ppoll(NULL, 0, &moment, NULL));
		EXPECT(!pselect(0, NULL, NULL, NULL, &moment, NULL));
		EXPECT(!poll(NULL, 0, 0) && !epoll_wait(watcher, &event, 1, 0));
	}
}

static char *pages_over_guard(size_t bytes)
{
	char *guard = mmap(NULL, PAGE + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);

	EXPECT(!mprotect(guard, PAGE, PROT_NONE));
	return guard + PAGE;
}

FRAME void in_handler(int number __attribute__((unused)))
{
	stack_t stack;

	EXPECT(!sigaltstack(NULL, &stack) && stack.ss_flags == SS_ONSTACK);
	spin(seconds);
}

/* First there is no room for a signal's frame, and then room for the program's alone. */
FRAME void with_small_signal_stack(void)
{
	size_t size = sysconf(_SC_MINSIGSTKSZ) + 512;
	stack_t own = { .ss_sp = pages_over_guard(size), .ss_size = 2048 }, seen;

	EXPECT(!sigaltstack(&own, &seen) && seen.ss_flags == SS_DISABLE);
	spin(seconds);
	own.ss_size = size;
	EXPECT(!sigaltstack(&own, &seen) && seen.ss_sp == own.ss_sp && seen.ss_size == 2048);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = in_handler, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR1);
	EXPECT(!sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, &seen) && seen.ss_size == size);
}

/* As Go does. All that the C library would look for there is out of reach. */
FRAME void with_own_thread_pointer(void)
{
	char *own = mmap(NULL, 64 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned long usual;

	own += 32 * PAGE;
	EXPECT(!mprotect(own, PAGE, PROT_READ) && !syscall(SYS_arch_prctl, ARCH_GET_FS, &usual));
	syscall(SYS_arch_prctl, ARCH_SET_FS, own);
	spin(seconds / 2);
	syscall(SYS_arch_prctl, ARCH_SET_FS, usual);
}

/* It comes first, while stacks are still copied. */
FRAME void under_guard_page(void)
{
	char pages[PAGE] __attribute__((aligned(PAGE)));

	EXPECT(!mprotect(pages, PAGE, PROT_NONE));
	spin(seconds / 2);
	mprotect(pages, PAGE, PROT_READ | PROT_WRITE);
}

FRAME void *spin_until_cancelled(void *unused)
{
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	for (;;)
		count_to(100000);
	return unused;
}

FRAME void cancel_busy_threads(void)
{
	for (int i = 0; i < 10; i++) {
		pthread_t thread;
		void *result;

		EXPECT(!pthread_create(&thread, NULL, spin_until_cancelled, NULL));
		usleep(5000);
		EXPECT(!pthread_cancel(thread) && !pthread_join(thread, &result));
		EXPECT(result == PTHREAD_CANCELED);
	}
}

/* The new program has no handler, and would die of a tick that was still on its way. */
FRAME void exec_without_the_library(void)
{
	for (volatile int i = 0; i < 20; i++) {
		int status;

		if (i % 2) {
			if (!vfork()) /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
				_exit(execve("/bin/true", (char *[]){ "true", NULL }, NULL));
		} else if (!fork()) {
			spin(0.0005 * i);
			_exit(execve("/bin/true", (char *[]){ "true", NULL }, NULL));
		}
		EXPECT(wait(&status) > 0 && !status);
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
	ucontext_t caller, coroutine;

	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = pages_over_guard(PAGE), .ss_size = 1024 };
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
	under_guard_page();
	with_defaults();
	with_handlers();
	with_all_blocked();
	with_own_profiler();
	between_sleeps();
	with_small_signal_stack();
	with_own_thread_pointer();
	change_ids_and_cancel();
	cancel_busy_threads();
	exec_without_the_library();
	EXPECT(!thrd_create(&thread, in_c11_thread, NULL) && !thrd_join(thread, &result));
	EXPECT(result == 7);
	run_coroutine();
	if (!fork())
		in_fork();
	EXPECT(wait(&result) > 0 && !result);
	return 0;
}
