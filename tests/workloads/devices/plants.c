/*
 * plants.c - preloaded, it plays the drivers' part in sysfs, fdinfo and the opening of nodes.
 *
 * $GPU_STAND_IN is the made-up node's directory. A node is opened with O_PATH, which reaches no
 * driver, so a real GPU with the same numbers is safe.
 */
#include "plants.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

static int open_really(const char *path, int flags, mode_t mode)
{
	return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

static int has_prefix(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static void log_question(const char *path)
{
	char log[PLANT_BYTES], real[PLANT_BYTES];

	snprintf(log, sizeof(log), "%s/log", getenv("GPU_STAND_IN"));

	int fd = open_really(log, O_WRONLY | O_APPEND | O_CLOEXEC, 0);

	dprintf(fd, "%s\n", realpath(path, real) ? real : path);
	close(fd);
}

static long long counter(double per_second)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (long long)(per_second * ((double)now.tv_sec + (double)now.tv_nsec / 1e9));
}

static int expand(char *rest, FILE *out)
{
	while (fputs(strsep(&rest, "{"), out), rest) {
		const char *word = strsep(&rest, "}");

		if (!rest)
			abort();
		if (has_prefix(word, "fail "))
			return -atoi(word + strlen("fail "));
		if (has_prefix(word, "reach "))
			(void)!access(word + strlen("reach "), F_OK);
		else
			fprintf(out, "%lld", counter(atof(word)));
	}
	return 0;
}

int plant_read(const char *path, char text[PLANT_BYTES])
{
	char plant[PLANT_BYTES] = "";
	int fd = open_really(path, O_RDONLY | O_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	(void)!read(fd, plant, sizeof(plant) - 1);
	close(fd);
	log_question(path);
	*text = '\0';

	FILE *out = fmemopen(text, PLANT_BYTES, "w");
	int code = expand(plant, out);

	fclose(out);
	return code;
}

static int open_plant(const char *path)
{
	char text[PLANT_BYTES];
	int code = plant_read(path, text);

	if (code) {
		errno = -code;
		return -1;
	}

	int fd = memfd_create("plant", MFD_CLOEXEC);

	(void)!pwrite(fd, text, strlen(text), 0);
	return fd;
}

static int open_node(const char *path)
{
	char plant[PLANT_BYTES], text[PLANT_BYTES];
	struct stat node;

	if (stat(path, &node))
		return -1;
	snprintf(plant, sizeof(plant), "/sys/dev/char/%u:%u/device/answers/open",
		 major(node.st_rdev), minor(node.st_rdev));
	errno = -plant_read(plant, text);
	return errno ? -1 : open_really(path, O_PATH | O_CLOEXEC, 0);
}

/* Each client has a node of its own, /dev/dri/by-client/NAME, and so a name to find its text by. */
static int open_fdinfo(const char *path, int pid, int fd)
{
	static const char clients[] = "/dev/dri/by-client/";
	char link[64], node[256] = "", plant[PLANT_BYTES];

	snprintf(link, sizeof(link), "/proc/%d/fd/%d", pid, fd);
	if (readlink(link, node, sizeof(node) - 1) < 0 || !has_prefix(node, clients))
		return open_really(path, O_RDONLY | O_CLOEXEC, 0);
	snprintf(plant, sizeof(plant), "%s/clients/%s", getenv("GPU_STAND_IN"),
		 node + strlen(clients));
	return open_plant(plant);
}

int open(const char *file, int oflag, ...)
{
	va_list arguments;
	int pid, fd;

	va_start(arguments, oflag);
	mode_t mode = va_arg(arguments, mode_t);
	va_end(arguments);

	if (has_prefix(file, "/dev/dri/"))
		return open_node(file);
	if (sscanf(file, "/proc/%d/fdinfo/%d", &pid, &fd) == 2)
		return open_fdinfo(file, pid, fd);
	if (has_prefix(file, "/sys/bus/pci/devices/") || has_prefix(file, "/sys/class/kfd/") ||
	    has_prefix(file, "/proc/driver/nvidia/"))
		return open_plant(file);
	return open_really(file, oflag, mode);
}
