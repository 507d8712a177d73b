#include "daemon/child.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/descriptors.h"

#define CHORE_NICENESS 10

void child_limit(unsigned int time_limit_s)
{
	alarm(time_limit_s);
	setpriority(PRIO_PROCESS, 0, CHORE_NICENESS);
}

pid_t child_start(const struct child_plan *plan)
{
	pid_t parent = getpid(), pid = fork();
	sigset_t blocked;

	if (pid)
		return pid < 0 ? -errno : pid;
	prctl(PR_SET_NAME, plan->name);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	descriptors_keep_only((int[]){ STDERR_FILENO, plan->kept_fd }, plan->kept_fd < 0 ? 1 : 2);
	/* What is aimed at the daemon's process group is for the daemon to pass on. */
	sigfillset(&blocked);
	sigdelset(&blocked, SIGALRM);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	signal(SIGALRM, SIG_DFL);
	if (plan->time_limit_s)
		child_limit(plan->time_limit_s);
	_exit(getppid() == parent ? plan->run(plan->context, plan->kept_fd) : EXIT_FAILURE);
}
