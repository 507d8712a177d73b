#include "process/glimpse.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "device/attributes.h"
#include "process/description.h"

/* Names of functions matter more than the moment of an exit. */
#define DESCRIPTORS_FOR_OTHERS 128

/* The first version of the kernel's struct pidfd_info, which older headers lack. */
struct pidfd_facts {
	uint64_t mask, cgroup;
	uint32_t ids[11];
	int32_t status;
};

#define GET_PIDFD_FACTS _IOWR(0xff, 11, struct pidfd_facts)
#define FACT_OF_EXIT (1U << 3)

int glimpse_open(pid_t pid)
{
	int fd = syscall(SYS_pidfd_open, pid, 0);

	if (fd < 0 || fd < descriptors_limit() - DESCRIPTORS_FOR_OTHERS)
		return fd;
	close(fd);
	return -1;
}

bool glimpse_has_ended(pid_t pid, int pidfd)
{
	if (pidfd >= 0)
		return poll(&(struct pollfd){ pidfd, POLLIN, 0 }, 1, 0) > 0;
	return kill(pid, 0) && errno == ESRCH;
}

int glimpse_status(pid_t pid, int pidfd, bool has_proc)
{
	g_autofree char *text = has_proc ? attribute_text("/proc/%d/stat", pid) : NULL;
	struct pidfd_facts facts = { .mask = FACT_OF_EXIT };
	struct process_state state;

	if (!ioctl(pidfd, GET_PIDFD_FACTS, &facts) && (facts.mask & FACT_OF_EXIT))
		return facts.status;
	/* The last field is 0 for a process that we may not signal, whatever its status. */
	if (!text || !process_state_parse(text, &state) || !state.has_ended ||
	    (kill(pid, 0) && errno == EPERM))
		return STATUS_UNKNOWN;
	return (int)g_ascii_strtoll(strrchr(text, ' '), NULL, 10);
}

uint64_t glimpse_file(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/exe", pid);
	struct stat file;

	return stat(path, &file) ? 0 : file.st_ino;
}

GArray *glimpse_children(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
	g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);
	GArray *children = g_array_new(false, false, sizeof(pid_t));
	const char *name;

	while (threads && (name = g_dir_read_name(threads))) {
		g_autofree char *list = attribute_text("%s/%s/children", path, name);
		pid_t child;

		for (char *next = list; next && (child = g_ascii_strtoll(next, &next, 10)) > 0;)
			g_array_append_val(children, child);
	}
	return children;
}
