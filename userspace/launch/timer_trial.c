#include "launch/timer_trial.h"

#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "agent_channel.h"

#define FILTERS_LABEL "\nSeccomp_filters:"

/* Those of the library that the loader does not make too. They may fail, and change nothing. */
static const long calls[][4] = {
	{ SYS_arch_prctl, ARCH_GET_FS },
	{ SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID },
	{ SYS_connect, -1 },
	{ SYS_fcntl, -1, F_ADD_SEALS },
	{ SYS_fcntl, -1, F_DUPFD_CLOEXEC },
	{ SYS_fcntl, -1, F_GET_SEALS },
	{ SYS_fstat, -1 },
	{ SYS_ftruncate, -1 },
	{ SYS_geteuid },
	{ SYS_getpid },
	{ SYS_getppid },
	{ SYS_getrlimit, RLIMIT_FSIZE },
	{ SYS_getsockopt, -1, SOL_SOCKET, SO_PEERCRED },
	{ SYS_gettid },
	{ SYS_madvise, 0, 0, MADV_DONTDUMP },
	{ SYS_memfd_create, 0, MFD_CLOEXEC | MFD_ALLOW_SEALING },
	{ SYS_msync, 0, 0, MS_ASYNC },
	{ SYS_nanosleep },
	{ SYS_prctl, PR_GET_NAME },
	{ SYS_recvmsg, -1 },
	{ SYS_rt_sigaction },
	{ SYS_rt_sigprocmask, -1 },
	{ SYS_sched_getaffinity },
	{ SYS_sched_yield },
	{ SYS_sendmsg, -1 },
	{ SYS_sigaltstack },
	{ SYS_socket, AF_UNIX, AGENT_SOCKET_TYPE },
	{ SYS_timer_create, CLOCK_THREAD_CPUTIME_ID },
	{ SYS_timer_delete, -1 },
	{ SYS_timer_settime, -1 },
};

static int count_filters(void)
{
	g_autofree char *status = NULL;
	const char *line = g_file_get_contents("/proc/thread-self/status", &status, NULL, NULL)
				   ? strstr(status, FILTERS_LABEL)
				   : NULL;

	return line ? (int)strtol(line + strlen(FILTERS_LABEL), NULL, 10) : 0;
}

static __attribute__((noreturn)) void make_calls(void)
{
	prctl(PR_SET_DUMPABLE, 0);
	for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
		syscall(calls[i][0], calls[i][1], calls[i][2], calls[i][3], 0L, 0L, 0L);
	_exit(0);
}

int timer_try_filters(struct error *err)
{
	int count = count_filters(), status;

	if (!count)
		return 0;

	pid_t pid = fork();

	if (!pid)
		make_calls();
	if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return fail(err, -errno, "cannot start a process: %s; raise the limit on processes",
			    strerror(errno));
	if (status)
		return fail(err, -EPERM,
			    "a seccomp filter would kill the job for a call of the timer's: record "
			    "outside that sandbox");
	return count;
}
