#include "timer/ticks.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/index.h"
#include "base/clock.h"
#include "timer/report.h"

#define TICK_SIGNAL 33 /* glibc's SIGSETXID */
#define HAS_RESTORER 0x04000000
/* The program's own SA_ONSTACK handlers come to run on it too. Only what they touch is resident. */
#define SIGNAL_STACK_BYTES (512U << 10)
#define NO_TIMER (-1)

/* x86-64: the kernel's struct sigaction, since glibc's call refuses this signal. */
struct action {
	void (*handler)(int number, siginfo_t *info, void *context);
	unsigned long flags;
	void (*restorer)(void);
	uint64_t mask;
};

void ticks_return(void);
__asm__(".pushsection .text\n"
	".hidden ticks_return\n"
	"ticks_return: movq $15, %rax\n" /* rt_sigreturn */
	"syscall\n"
	".popsection");

static struct action displaced;
static uint64_t period_ns;
static pthread_key_t thread_end;
static __thread int timer = NO_TIMER;
static __thread void *signal_stack;

static long set_action(const struct action *action, struct action *before)
{
	return syscall(SYS_rt_sigaction, TICK_SIGNAL, action, before, sizeof(action->mask));
}

static void stop_timer(void)
{
	int stopped = timer;

	timer = NO_TIMER;
	if (stopped != NO_TIMER)
		syscall(SYS_timer_delete, stopped);
}

static void pass_on(siginfo_t *info, void *context)
{
	if ((uintptr_t)displaced.handler == (uintptr_t)SIG_DFL) {
		set_action(&displaced, NULL);
		syscall(SYS_tgkill, getpid(), syscall(SYS_gettid), TICK_SIGNAL);
	} else if ((uintptr_t)displaced.handler != (uintptr_t)SIG_IGN) {
		displaced.handler(TICK_SIGNAL, info, context);
	}
}

static void on_signal(int number __attribute__((unused)), siginfo_t *info, void *context)
{
	KEEP_ERRNO;

	/* The kernel looks at the timer only on its own ticks, so one signal may stand for several.
	 */
	if (info->si_code != SI_TIMER)
		pass_on(info, context);
	else if (!report_sample(context, 1 + (uint64_t)info->si_overrun))
		stop_timer();
}

static bool claim_signal(void)
{
	struct action ours = { on_signal, SA_SIGINFO | SA_RESTART | SA_ONSTACK | HAS_RESTORER,
			       ticks_return, UINT64_MAX };
	struct action present;

	if (set_action(NULL, &present))
		return false;
	if (present.handler == on_signal)
		return true;
	displaced = present;
	return !set_action(&ours, NULL);
}

void ticks_reclaim_signal(void)
{
	if (period_ns)
		claim_signal();
}

/* It would take our stack for its own, and unmap it. */
static bool is_under_sanitizer(void)
{
	extern void sanitizer_function(void) __asm__("__sanitizer_set_report_path")
		__attribute__((weak, visibility("default")));

	return sanitizer_function;
}

/* A thread or a coroutine may have no room left on its own stack for the signal's frame. */
static void add_signal_stack(void)
{
	stack_t stack;

	if (signal_stack || is_under_sanitizer() || sigaltstack(NULL, &stack) ||
	    !(stack.ss_flags & SS_DISABLE))
		return;
	stack = (stack_t){ .ss_sp = mmap(NULL, SIGNAL_STACK_BYTES, PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK,
					 -1, 0),
			   .ss_size = SIGNAL_STACK_BYTES };
	if (stack.ss_sp == MAP_FAILED)
		return;
	signal_stack = stack.ss_sp;
	sigaltstack(&stack, NULL);
}

static void end_thread(void *unused __attribute__((unused)))
{
	KEEP_ERRNO;
	stack_t stack;

	stop_timer();
	if (!signal_stack || sigaltstack(NULL, &stack) ||
	    (stack.ss_sp == signal_stack &&
	     sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL)))
		return;
	munmap(signal_stack, SIGNAL_STACK_BYTES);
}

bool ticks_prepare(uint64_t period)
{
	if (pthread_key_create(&thread_end, end_thread) || !claim_signal())
		return false;
	period_ns = period;
	return true;
}

static struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){ ns / NS_PER_S, ns % NS_PER_S };
}

void ticks_start(void)
{
	if (!period_ns)
		return;

	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID,
				  .sigev_signo = TICK_SIGNAL,
				  ._sigev_un._tid = syscall(SYS_gettid) };
	/* At random, so that a thread shorter than a period has its chance. */
	uint64_t first_ns = 1 + hash_word(now_ns(), event._sigev_un._tid) % period_ns;
	struct itimerspec times = { timespec_of(period_ns), timespec_of(first_ns) };

	/* The first call allocates, which the handler must not. */
	walk_stack_top((uintptr_t)__builtin_frame_address(0));
	add_signal_stack();
	pthread_setspecific(thread_end, &thread_end);
	timer = NO_TIMER;
	if (!syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &timer))
		syscall(SYS_timer_settime, timer, 0, &times, NULL);
}
