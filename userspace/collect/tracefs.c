#include "collect/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <mntent.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

/* Its path under debugfs is never tried: that would mount it for everyone. */
static int open_mounted(const char *mode)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *mount;
	int root = -1;

	while (mounts && root < 0 && (mount = getmntent(mounts)))
		if (strcmp(mount->mnt_type, "tracefs") == 0 && hasmntopt(mount, mode))
			root = open(mount->mnt_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (mounts)
		endmntent(mounts);
	return root;
}

static int mount_unseen(void)
{
	cleanup(close_fd) int context = syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -errno;

	int root = syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);

	return root < 0 ? -errno : root;
}

int tracefs_open(struct error *err)
{
	int root = open_mounted(MNTOPT_RW), code = 0;

	if (root < 0)
		root = code = mount_unseen();
	if (root < 0 && (root = open_mounted(MNTOPT_RO)) < 0)
		return fail(err, code,
			    "tracefs can be neither read nor mounted (%s): mount it at "
			    "/sys/kernel/tracing, and record as root",
			    strerror(-code));
	return root;
}

char *tracefs_read_format(int tracefs, const char *system, const char *event)
{
	g_autofree char *path = g_strdup_printf("events/%s/%s/format", system, event);
	cleanup(close_fd) int fd = openat(tracefs, path, O_RDONLY | O_CLOEXEC);
	g_autoptr(GString) text = g_string_new(NULL);
	char piece[4096];
	ssize_t size = -1;

	while (fd >= 0 && (size = read(fd, piece, sizeof(piece))) > 0)
		g_string_append_len(text, piece, size);
	return size < 0 ? NULL : g_string_free(g_steal_pointer(&text), FALSE);
}

int perf_event_attach(struct perf_event_attr attributes, int program_fd)
{
	attributes.size = sizeof(attributes);

	/* The program belongs to the event as a whole, so any online CPU will do. */
	cleanup(close_fd) int fd = syscall(SYS_perf_event_open, &attributes, -1, sched_getcpu(), -1,
					   PERF_FLAG_FD_CLOEXEC);

	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd))
		return -errno;
	return take_fd(&fd);
}

int trace_event_attach(uint32_t id, int program_fd)
{
	return perf_event_attach(
		(struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT, .config = id }, program_fd);
}
