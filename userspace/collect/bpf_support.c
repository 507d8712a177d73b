#include "collect/bpf_support.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define KERNEL_TYPES "/sys/kernel/btf/vmlinux"

static FILE *log_file;

static int write_log(enum libbpf_print_level level, const char *format, va_list arguments)
{
	if (!log_file || level == LIBBPF_DEBUG)
		return 0;
	vfprintf(log_file, format, arguments);
	return fflush(log_file);
}

void bpf_prepare(void)
{
	const char *path = secure_getenv("RANKFLAME_BPF_LOG");

	if (path && !log_file)
		log_file = fopen(path, "wxe");
	libbpf_set_print(write_log);
}

static const char *cure(int code)
{
	bool was_forbidden = code == -EPERM || code == -EACCES;

	if (was_forbidden && geteuid() != 0)
		return "run rankflame with sudo, or give it CAP_BPF and CAP_PERFMON";
	if (code == -EPERM)
		return "a container, seccomp filter or kernel lockdown forbids it even to root: "
		       "allow bpf() and perf_event_open(), with CAP_BPF and CAP_PERFMON";
	if (code == -ENOMEM || code == -EMFILE)
		return "raise the limits on memory, locked memory and open files";
	if (code == -ENOSYS || access(KERNEL_TYPES, R_OK))
		return "use Linux 5.10 or later, built with BPF and BTF (" KERNEL_TYPES ")";
	return "use Linux 5.10 or later; if this is one, set RANKFLAME_BPF_LOG to a new file and "
	       "report what it holds";
}

int bpf_explain(struct error *err, int code, const char *action)
{
	return fail(err, code, "the kernel refused to %s (%s): %s", action, strerror(-code),
		    cure(code));
}

int wake_on(int wake_fd, int fd)
{
	/* A ring that is never empty must not keep the loop awake. */
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	return epoll_ctl(wake_fd, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

void wake_acknowledge(int wake_fd)
{
	struct epoll_event events[64];

	while (epoll_wait(wake_fd, events, G_N_ELEMENTS(events), 0) == G_N_ELEMENTS(events))
		;
}
