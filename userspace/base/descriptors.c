#include "base/descriptors.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/mount.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cleanup.h"

void descriptors_reserve_standard(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR | O_CLOEXEC);
}

static bool is_among(int fd, const int *fds, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (fds[i] == fd)
			return true;
	return false;
}

void descriptors_keep_only(const int *kept, size_t count)
{
	DIR *all = opendir("/proc/self/fd");
	const struct dirent *entry;

	if (!all)
		return;
	while ((entry = readdir(all))) {
		int fd = atoi(entry->d_name);

		if (entry->d_name[0] != '.' && fd != dirfd(all) && !is_among(fd, kept, count))
			close(fd);
	}
	closedir(all);
	descriptors_reserve_standard();
}

int descriptors_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) ? INT_MAX : (int)MIN(limit.rlim_cur, INT_MAX);
}

struct mount_copy {
	int place, mounts, fd;
};

static int copy_mount(int place)
{
	return syscall(SYS_open_tree, place, "",
		       AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
}

static void *copy_mount_from_inside(void *data)
{
	struct mount_copy *copy = data;

	if (!unshare(CLONE_FS) && !setns(copy->mounts, CLONE_NEWNS))
		copy->fd = copy_mount(copy->place);
	return NULL;
}

/* Only a member of a mount's namespace can copy it, so a thread joins that for a moment. */
static int copy_mount_of(pid_t pid, int place)
{
	int fd = copy_mount(place);

	if (fd >= 0 || errno != EINVAL || !pid)
		return fd;

	g_autofree char *path = g_strdup_printf("/proc/%d/ns/mnt", pid);
	cleanup(close_fd) int mounts = open(path, O_RDONLY | O_CLOEXEC);
	struct mount_copy copy = { place, mounts, -1 };
	pthread_t thread;

	if (mounts >= 0 && !pthread_create(&thread, NULL, copy_mount_from_inside, &copy))
		pthread_join(thread, NULL);
	return copy.fd;
}

/*
 * An open file keeps its mount busy, and the job's umount would fail. One opened through a copy of
 * the mount does not. That takes CAP_SYS_ADMIN.
 */
int descriptor_open_for_reading(int place, pid_t pid)
{
	struct stat root, file;
	bool is_permanent = !stat("/", &root) && !fstat(place, &file) && root.st_dev == file.st_dev;
	cleanup(close_fd) int copy = is_permanent ? -1 : copy_mount_of(pid, place);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", copy < 0 ? place : copy);
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}
