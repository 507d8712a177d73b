#include "process/mapped_file.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"

#define DELETED " (deleted)"

enum code_origin mapped_code_origin(const struct mapping_event *event)
{
	static const char *const anonymous[] = { "//", "/dev/zero", "/anon_hugepage", "/SYSV" };

	/* A 32-bit process has another vDSO than the one we can read. */
	if (!strcmp(event->path, "[vdso]") && event->start > UINT32_MAX)
		return CODE_IN_VDSO;
	if (event->path[0] != '/')
		return CODE_IN_NO_FILE;
	for (size_t i = 0; i < G_N_ELEMENTS(anonymous); i++)
		if (g_str_has_prefix(event->path, anonymous[i]))
			return CODE_IN_NO_FILE;
	return CODE_IN_FILE;
}

char *mapped_file_path(const struct mapping_event *event)
{
	size_t length = strlen(event->path);

	return g_strndup(event->path, g_str_has_suffix(event->path, DELETED)
					      ? length - strlen(DELETED)
					      : length);
}

/* Every 64-bit process of a node has the same one. */
static int copy_vdso(void)
{
	const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

	if (!image)
		return -ENOENT;

	ssize_t size = image->e_shoff + image->e_shnum * image->e_shentsize;
	cleanup(close_fd) int fd = memfd_create("vdso", MFD_CLOEXEC);

	if (fd < 0 || write(fd, image, size) != size)
		return -errno;
	return take_fd(&fd);
}

static bool was_born_after(const struct statx *status, uint64_t time_ns)
{
	int64_t real_ns = clock_read_ns(CLOCK_REALTIME) - (now_ns() - time_ns);

	return (status->stx_mask & STATX_BTIME) &&
	       status->stx_btime.tv_sec * NS_PER_S + status->stx_btime.tv_nsec > real_ns;
}

/*
 * Devices are not compared, nor an inode's high bits: btrfs and overlayfs report other ones than
 * the mapping has. A deleted file's inode number is soon used again, but not while it is mapped.
 */
static int open_if_same(const char *path, const struct mapping_event *event, bool is_mapped)
{
	cleanup(close_fd) int place = open(path, O_PATH | O_CLOEXEC);
	struct statx status;

	/* None of this changes, and Apptainer's squashfuse may never answer if it is asked. */
	if (place < 0 || statx(place, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
			       STATX_BASIC_STATS | STATX_BTIME, &status))
		return -errno;
	if (!S_ISREG(status.stx_mode) || (uint32_t)status.stx_ino != (uint32_t)event->file.inode)
		return -ESTALE;

	cleanup(close_fd) int fd = descriptor_open_for_reading(place, event->pid);
	long generation = 0;

	if (fd < 0)
		return fd;
	if (event->file.generation && !ioctl(fd, FS_IOC_GETVERSION, &generation)) {
		if ((uint32_t)generation != (uint32_t)event->file.generation)
			return -ESTALE;
	} else if (!is_mapped && was_born_after(&status, event->time_ns)) {
		return -ESTALE;
	}
	return take_fd(&fd);
}

int mapped_file_open(const struct mapping_event *event, const struct identity *owner)
{
	if (mapped_code_origin(event) == CODE_IN_VDSO)
		return copy_vdso();

	g_autofree char *path = mapped_file_path(event);
	g_autofree char *mapped = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
						  event->pid, event->start, event->end);
	g_autofree char *program = g_strdup_printf("/proc/%d/exe", event->pid);
	g_autofree char *inside = g_strdup_printf("/proc/%d/root%s", event->pid, path);

	identity_borrow(owner);

	int fd = open_if_same(mapped, event, true);

	if (fd < 0)
		fd = open_if_same(program, event, true);
	if (fd < 0)
		fd = open_if_same(inside, event, false);
	if (fd < 0)
		fd = open_if_same(path, event, false);
	identity_return();
	return fd;
}

int mapped_file_open_root(pid_t pid)
{
	g_autofree char *mounts = g_strdup_printf("/proc/%d/ns/mnt", pid);
	g_autofree char *root = g_strdup_printf("/proc/%d/root", pid);
	struct stat theirs, ours;

	if (stat(mounts, &theirs) || stat("/proc/self/ns/mnt", &ours) ||
	    theirs.st_ino == ours.st_ino)
		return -1;
	return open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

struct file_stamp file_stamp_read(int fd)
{
	struct stat status;

	if (fstat(fd, &status))
		return (struct file_stamp){ .size = -1 };
	return (struct file_stamp){ status.st_size,
				    status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec };
}
