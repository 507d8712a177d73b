#include "launch/job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"

struct failure {
	int status;
	struct error err;
};

static int explain_exec(struct error *err, const char *name, int code)
{
	if (code != ENOENT)
		return fail(err, EXIT_CANNOT_RUN,
			    "cannot run '%s': %s; give a program that the job's user may execute",
			    name, strerror(code));
	if (strchr(name, '/') && !access(name, F_OK))
		return fail(err, EXIT_NOT_FOUND,
			    "cannot run '%s': its interpreter or loader is not found; check its "
			    "first line",
			    name);
	return fail(err, EXIT_NOT_FOUND,
		    "cannot run '%s': command not found; check its name and PATH", name);
}

static __attribute__((noreturn)) void run_child(const struct job_plan *plan, int gate)
{
	struct failure failure = { .status = EXIT_CANNOT_START };
	char go;

	if (TEMP_FAILURE_RETRY(recv(gate, &go, 1, 0)) != 1)
		_exit(EXIT_CANNOT_START);
	if (!identity_become(plan->user, &failure.err)) {
		if (plan->signals.ignores_children)
			signal(SIGCHLD, SIG_IGN);
		sigprocmask(SIG_SETMASK, &plan->signals.mask, NULL);
		environ = plan->environment; /* whose PATH is searched */
		execvp(plan->arguments[0], plan->arguments);
		failure.status = explain_exec(&failure.err, plan->arguments[0], errno);
	}
	send(gate, &failure, sizeof(failure), MSG_NOSIGNAL);
	_exit(failure.status);
}

int job_prepare(struct job *job, const struct job_plan *plan, struct error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) || (job->pid = fork()) < 0)
		return fail(
			err, -errno,
			"cannot start a process: %s; raise the limits on processes and open files",
			strerror(errno));
	if (!job->pid) {
		close(ends[0]);
		run_child(plan, ends[1]);
	}
	close(ends[1]);
	job->gate = ends[0];
	return 0;
}

int job_release(struct job *job, struct error *err)
{
	struct failure failure;

	send(job->gate, "", 1, MSG_NOSIGNAL);
	if (TEMP_FAILURE_RETRY(recv(job->gate, &failure, sizeof(failure), 0)) != sizeof(failure)) {
		close_fd(&job->gate);
		return 0;
	}
	job_cancel(job);
	*err = failure.err;
	return failure.status;
}

void job_cancel(struct job *job)
{
	close_fd(&job->gate);
	waitpid(job->pid, NULL, 0);
}

int job_end_alike(int wait_status)
{
	if (!WIFSIGNALED(wait_status))
		return WEXITSTATUS(wait_status);

	int number = WTERMSIG(wait_status);
	sigset_t only;

	/* Our core file must not replace the command's. */
	prctl(PR_SET_DUMPABLE, 0);
	signal(number, SIG_DFL);
	sigemptyset(&only);
	sigaddset(&only, number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	kill(getpid(), number);
	return 128 + number; /* the first process of a namespace cannot signal itself */
}
