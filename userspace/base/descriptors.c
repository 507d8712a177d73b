#include "base/descriptors.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/mount.h>
#include <stdbool.h>
#include <stdlib.h>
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

/*
 * An open file keeps its mount busy, and the job's umount would fail. One opened through a copy of
 * the mount does not. That takes CAP_SYS_ADMIN, and a mount of our own namespace.
 */
int descriptor_open_for_reading(int place)
{
	struct stat root, file;
	bool is_permanent = !stat("/", &root) && !fstat(place, &file) && root.st_dev == file.st_dev;
	cleanup(close_fd) int copy =
		is_permanent ? -1
			     : syscall(SYS_open_tree, place, "",
				       AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", copy < 0 ? place : copy);
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}
