/* confined SECONDS - spin, and then in two threads under a filter that kills for most calls. */
#include <pthread.h>
#include <seccomp.h>

#include "spin.h"

static double seconds;
static pthread_barrier_t barrier;

FRAME void before_filter(void)
{
	spin(seconds);
}

FRAME void under_filter(void)
{
	spin(seconds);
}

FRAME void *second_thread(void *unused)
{
	for (int i = 0; i < 2; i++)
		pthread_barrier_wait(&barrier);
	under_filter();
	return unused;
}

int main(int argc, char **argv)
{
	static const int allowed[] = { SCMP_SYS(clock_gettime), SCMP_SYS(futex),
				       SCMP_SYS(rt_sigreturn),	SCMP_SYS(rt_sigprocmask),
				       SCMP_SYS(madvise),	SCMP_SYS(exit),
				       SCMP_SYS(exit_group) };
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
	pthread_t thread;

	seconds = number_argument(argc, argv, 1);
	for (size_t i = 0; i < sizeof(allowed) / sizeof(*allowed); i++)
		seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
	seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1);
	pthread_barrier_init(&barrier, NULL, 2);
	if (pthread_create(&thread, NULL, second_thread, NULL))
		return 1;
	before_filter();
	pthread_barrier_wait(&barrier);
	if (seccomp_load(filter))
		return 1;
	pthread_barrier_wait(&barrier);
	under_filter();
	return pthread_join(thread, NULL);
}
