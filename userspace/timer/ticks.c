#include "timer/ticks.h"

#include <asm/prctl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/index.h"
#include "base/clock.h"
#include "timer/report.h"
#include "timer/signal_stack.h"

#define TICK_SIGNAL 33 /* glibc's SIGSETXID */
#define HAS_RESTORER 0x04000000
#define NO_TIMER (-1)
/* The wait is bounded, since the child of a fork inherits the count but not the handlers. */
#define STOP_PAUSES_MAX 1000

/* x86-64: the kernel's struct sigaction, since glibc's call refuses this signal. */
struct action {
	void (*handler)(int number, siginfo_t *info, void *context);
	unsigned long flags;
	void (*restorer)(void);
	uint64_t mask;
};

/* Unwinders know these two instructions, if the byte before them is in no function. */
void ticks_return(void);
__asm__(".pushsection .text\n"
	"nop\n"
	".hidden ticks_return\n"
	"ticks_return: movq $15, %rax\n" /* rt_sigreturn */
	"syscall\n"
	".popsection");

static struct action displaced;
static _Atomic uint64_t period_ns; /* 0 while there are to be no ticks */
static atomic_int handlers_running;
static pthread_key_t thread_end;
static __thread int timer = NO_TIMER;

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

/* x86-64 */
static void *thread_pointer(void)
{
	void *pointer = NULL;

	syscall(SYS_arch_prctl, ARCH_GET_FS, &pointer);
	return pointer;
}

/* The kernel looks at the timer only on its own ticks, so one signal may stand for several. */
static __attribute__((noinline)) void tick(const siginfo_t *info, const ucontext_t *interrupted)
{
	KEEP_ERRNO;

	if (!report_sample(interrupted, 1 + (uint64_t)info->si_overrun))
		stop_timer();
}

/* Go and Wine move the thread pointer, and errno and our own variables are then out of reach. */
static void on_signal(int number __attribute__((unused)), siginfo_t *info, void *context)
{
	if (info->si_code != SI_TIMER) {
		pass_on(info, context);
		return;
	}
	handlers_running++;
	if (period_ns && info->si_ptr == thread_pointer())
		tick(info, context);
	handlers_running--;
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

static void end_thread(void *unused __attribute__((unused)))
{
	KEEP_ERRNO;

	if (!period_ns)
		return;
	stop_timer();
	signal_stack_remove();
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
	uint64_t period = period_ns;

	if (!period)
		return;

	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID,
				  .sigev_signo = TICK_SIGNAL,
				  .sigev_value.sival_ptr = thread_pointer(),
				  ._sigev_un._tid = syscall(SYS_gettid) };
	/* At random, so that a thread shorter than a period has its chance. */
	uint64_t first_ns = 1 + hash_word(now_ns(), event._sigev_un._tid) % period;
	struct itimerspec times = { timespec_of(period), timespec_of(first_ns) };

	/* The first call allocates, which the handler must not. */
	walk_stack_top((uintptr_t)__builtin_frame_address(0));
	signal_stack_add();
	pthread_setspecific(thread_end, &thread_end);
	timer = NO_TIMER;
	if (!syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &timer))
		syscall(SYS_timer_settime, timer, 0, &times, NULL);
}

void ticks_stop_all(void)
{
	KEEP_ERRNO;

	period_ns = 0;
	stop_timer();
	for (int i = 0; handlers_running && i < STOP_PAUSES_MAX; i++)
		syscall(SYS_nanosleep, &(struct timespec){ 0, NS_PER_MS }, NULL);
}

bool ticks_are_running(void)
{
	return period_ns;
}
