#include "binary/debug_search.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/descriptors.h"

#define DEBUG_ROOT "/usr/lib/debug"
#define DWZ_FOLDER "/.dwz/"

static void add_by_build_id(GPtrArray *paths, const char *build_id)
{
	if (strlen(build_id) > 2 && !build_id[strspn(build_id, "0123456789abcdef")])
		g_ptr_array_add(paths, g_strdup_printf(DEBUG_ROOT "/.build-id/%.2s/%s.debug",
						       build_id, build_id + 2));
}

static void add_by_link(GPtrArray *paths, const char *path, const char *link)
{
	g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(link);
	const char *shared = strstr(link, DWZ_FOLDER);

	if (shared && !strstr(shared, ".."))
		g_ptr_array_add(paths, g_strconcat(DEBUG_ROOT, shared, NULL));
	if (!g_path_is_absolute(folder))
		return;
	g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
	g_ptr_array_add(paths, g_build_filename(folder, ".debug", name, NULL));
	g_ptr_array_add(paths, g_build_filename(DEBUG_ROOT, folder, name, NULL));
}

/* O_PATH has no effect on a device and never waits for a FIFO's writer. */
static int find_path(int root_fd, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };

	if (root_fd < 0)
		return open(path, O_PATH | O_CLOEXEC);
	return syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
}

struct search {
	/* The file itself, then the candidates. */
	struct stat seen[1 + DEBUG_CANDIDATES_MAX];
	size_t count;
	int *fds;
};

static void try_path(struct search *search, int root_fd, const char *path)
{
	cleanup(close_fd) int place = find_path(root_fd, path);
	char magic[SELFMAG];
	struct stat status;

	if (place < 0 || fstat(place, &status) || !S_ISREG(status.st_mode))
		return;
	for (size_t i = 0; i <= search->count; i++)
		if (search->seen[i].st_dev == status.st_dev &&
		    search->seen[i].st_ino == status.st_ino)
			return;

	cleanup(close_fd) int fd = descriptor_open_for_reading(place, 0);

	if (fd < 0 || pread(fd, magic, SELFMAG, 0) != SELFMAG ||
	    memcmp(magic, ELFMAG, SELFMAG) != 0)
		return;
	search->fds[search->count++] = take_fd(&fd);
	search->seen[search->count] = status;
}

static void try_paths(struct search *search, int root_fd, const GPtrArray *paths)
{
	for (guint i = 0; i < paths->len && search->count < DEBUG_CANDIDATES_MAX; i++)
		try_path(search, root_fd, paths->pdata[i]);
}

size_t debug_search(const struct binary_file *file, const struct debug_query *query,
		    int fds[DEBUG_CANDIDATES_MAX])
{
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
	struct search search = { .fds = fds };

	if (query->build_id)
		add_by_build_id(paths, query->build_id);
	if (query->link)
		add_by_link(paths, file->path, query->link);
	if (fstat(file->fd, &search.seen[0]))
		return 0;
	identity_borrow(file->owner);
	if (file->root_fd >= 0)
		try_paths(&search, file->root_fd, paths);
	/* The node may have debug files that a container lacks. The worker checks the build. */
	try_paths(&search, -1, paths);
	identity_return();
	return search.count;
}
