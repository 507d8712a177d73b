#include "output/file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/progress.h"

int fail_to_write(struct error *err, int code, const char *shown)
{
	const char *cure = "choose another place with -o";

	if (code == -ENOSPC || code == -EDQUOT || code == -EFBIG)
		cure = "make room, or choose another place with -o";
	else if (code == -EPIPE)
		cure = "its reader has gone, so write to a file with -o if you need it all";
	return fail(err, code, "cannot write %s: %s; %s", shown, strerror(-code), cure);
}

/* Returns a negative errno. */
static int fill_and_close(FILE *out, file_filler *fill, const void *subject)
{
	errno = 0;
	fill(subject, out);

	int code = fflush(out) || ferror(out) ? -(errno ?: EIO) : 0;

	/* NFS reports a full disk only now. */
	return fclose(out) && !code ? -errno : code;
}

/* Takes fd, which may be the result of a failed call. */
static int fill_descriptor(int fd, file_filler *fill, const void *subject)
{
	cleanup(close_fd) int owned = fd;
	FILE *out = fd < 0 ? NULL : fdopen(fd, "w");

	if (!out)
		return -errno;
	take_fd(&owned);
	return fill_and_close(out, fill, subject);
}

int file_replace(int dir_fd, const char *name, const char *shown, file_filler *fill,
		 const void *subject, struct error *err)
{
	/* Random, since the collectors of many nodes may share a directory and a PID. */
	g_autofree char *temporary =
		g_strdup_printf(".rankflame-%08x%08x.tmp", g_random_int(), g_random_int());
	int fd = openat(dir_fd, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	int code = fill_descriptor(fd, fill, subject);

	if (!code && renameat(dir_fd, temporary, dir_fd, name))
		code = -errno;
	if (code && fd >= 0)
		unlinkat(dir_fd, temporary, 0);
	return code ? fail_to_write(err, code, shown) : 0;
}

static int replace_at_path(const char *path, file_filler *fill, const void *subject,
			   struct error *err)
{
	g_autofree char *directory = g_path_get_dirname(path);
	g_autofree char *name = g_path_get_basename(path);
	cleanup(close_fd) int dir_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (dir_fd < 0)
		return fail_to_write(err, -errno, path);
	return file_replace(dir_fd, name, path, fill, subject, err);
}

int file_write(const char *path, file_filler *fill, const void *subject, struct error *err)
{
	bool is_standard_output = !path || !strcmp(path, "-");
	struct stat status;

	if (!is_standard_output && (lstat(path, &status) || S_ISREG(status.st_mode)))
		return replace_at_path(path, fill, subject, err);

	int fd = is_standard_output ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
				    : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);

	/* Progress and output would overwrite each other. */
	if (fd >= 0 && isatty(fd)) {
		progress_listen(NULL);
		progress_clear();
	}

	int code = fill_descriptor(fd, fill, subject);

	return code ? fail_to_write(err, code, is_standard_output ? "standard output" : path) : 0;
}
