/* special_frames SECONDS - spend that long under each kind of frame that needs special care. */
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "spin.h"

static double seconds;

static void *volatile *slot; /* in the GOT */
static void *target;

static void leave_stub(int signal_number)
{
	(void)signal_number;
	*slot = target;
}

/* Some CPUs never take an interrupt on a stub's one jump, so this stub jumps to itself. */
FRAME void through_plt(void)
{
	struct itimerval timer = { .it_value = { (time_t)seconds,
						 (long)(seconds * 1e6) % 1000000 } };
	char *stub;
	int32_t distance;

	__asm__("lea pthread_testcancel@PLT(%%rip), %0" : "=r"(stub));

	char *jump = memmem(stub, 16, "\xff\x25", 2);

	memcpy(&distance, jump + 2, sizeof(distance));
	slot = (void **)(jump + 6 + distance);
	if (mprotect((char *)slot - (uintptr_t)slot % 4096, 4096, PROT_READ | PROT_WRITE))
		abort();
	target = *slot;
	*slot = stub;
	signal(SIGPROF, leave_stub);
	setitimer(ITIMER_PROF, &timer, NULL);
	pthread_testcancel();
}

FRAME void through_vdso(void)
{
	struct timespec now;

	for (double end = thread_seconds() + seconds; thread_seconds() < end;)
		for (int i = 0; i < 2000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME void through_kernel(void)
{
	static char buffer[1 << 16];
	int fd = open("/dev/urandom", O_RDONLY);

	for (double end = thread_seconds() + seconds; thread_seconds() < end;)
		if (read(fd, buffer, sizeof(buffer)) < 0)
			abort();
	close(fd);
}

FRAME void handler_work(int signal_number)
{
	(void)signal_number;
	spin(seconds);
}

ALWAYS_INLINE void take_signal(int flags)
{
	struct sigaction action = { .sa_handler = handler_work, .sa_flags = flags };

	if (sigaction(SIGUSR1, &action, NULL) || raise(SIGUSR1))
		abort();
}

FRAME void through_signal(void)
{
	take_signal(0);
}

FRAME void through_signal_stack(void)
{
	static char memory[1 << 17];
	stack_t stack = { .ss_sp = memory, .ss_size = sizeof(memory) };

	if (sigaltstack(&stack, NULL))
		abort();
	take_signal(SA_ONSTACK);
}

FRAME void realigned_work(void)
{
	spin(seconds);
}

/* Its caller's frame can be found only through a pointer that it saves. */
FRAME void through_realigned_frame(int bytes)
{
	_Alignas(128) char aligned[128];

	__asm__ volatile("" : : "r"(aligned), "r"(alloca(bytes)) : "memory");
	realigned_work();
}

int main(int argc, char **argv)
{
	seconds = number_argument(argc, argv, 1);
	through_plt();
	through_vdso();
	through_kernel();
	through_signal();
	through_signal_stack();
	through_realigned_frame(argc * 100);
	return 0;
}
