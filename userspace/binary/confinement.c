#include "binary/confinement.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/identity.h"
#include "binary/protocol.h"

/* libbfd holds all of a file's DWARF, which for a large C++ program is a gigabyte or more. */
#define MEMORY_LIMIT (UINT64_C(4) << 30)

static void close_other_descriptors(void)
{
	if (!syscall(SYS_close_range, WORKER_SOCKET_FD + 1, ~0U, 0))
		return;
	for (long fd = WORKER_SOCKET_FD + 1, end = MIN(sysconf(_SC_OPEN_MAX), 1 << 20); fd < end;
	     fd++)
		close(fd);
}

static void wipe_environment(void)
{
	for (char **variable = environ; *variable; variable++)
		explicit_bzero(*variable, strlen(*variable));
	clearenv();
}

void volunteer_for_oom_killer(void)
{
	cleanup(close_fd) int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	if (fd >= 0)
		dprintf(fd, "1000");
}

static void lower_limit(int resource, rlim_t most)
{
	struct rlimit limit;

	if (!getrlimit(resource, &limit))
		setrlimit(resource,
			  &(struct rlimit){ MIN(limit.rlim_cur, most), MIN(limit.rlim_max, most) });
}

static void lower_limits(void)
{
	lower_limit(RLIMIT_CORE, 0);
	lower_limit(RLIMIT_FSIZE, 0);
	lower_limit(RLIMIT_NPROC, 0);
#ifndef __SANITIZE_ADDRESS__ /* whose shadow memory counts as data */
	lower_limit(RLIMIT_DATA, MEMORY_LIMIT);
#endif
}

/* A change of user clears the setting, so this comes after it. */
static void die_with_parent(void)
{
	struct ucred parent;
	socklen_t size = sizeof(parent);

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getsockopt(WORKER_SOCKET_FD, SOL_SOCKET, SO_PEERCRED, &parent, &size) ||
	    parent.pid != getppid())
		_exit(EXIT_FAILURE);
}

int confine_worker(struct error *err)
{
	struct identity user = { .uid = getuid(), .gid = getgid() };

	prctl(PR_SET_NAME, "rf-worker");
	close_other_descriptors();
	wipe_environment();
	volunteer_for_oom_killer();
	if (user.uid == 0)
		user = (struct identity){ .uid = NOBODY, .gid = NOBODY };
	if (chdir("/") || identity_become(&user, NULL) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_DUMPABLE, 0))
		return fail(err, -EPERM,
			    "not read, since the worker cannot become user %u: give rankflame "
			    "CAP_SETUID and CAP_SETGID",
			    user.uid);
	lower_limits();
	die_with_parent();
	return 0;
}
