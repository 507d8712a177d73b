#include "process/cgroup.h"

#include <fts.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

#include "device/attributes.h"

static bool is_directory_of(const char *path, long file_system)
{
	struct statfs status;

	return g_file_test(path, G_FILE_TEST_IS_DIR) && !statfs(path, &status) &&
	       status.f_type == file_system;
}

bool cgroup_is_version_2(const char *directory)
{
	return is_directory_of(directory, CGROUP2_SUPER_MAGIC);
}

static bool is_cgroup(const char *path)
{
	return cgroup_is_version_2(path) || is_directory_of(path, CGROUP_SUPER_MAGIC);
}

static char *find_under_mounts(const char *path, const char *type)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *mount;
	char *found = NULL;

	while (mounts && !found && (mount = getmntent(mounts))) {
		if (strcmp(mount->mnt_type, type) != 0)
			continue;
		found = g_build_filename(mount->mnt_dir, path, NULL);
		if (!is_cgroup(found))
			g_clear_pointer(&found, g_free);
	}
	if (mounts)
		endmntent(mounts);
	return found;
}

char *cgroup_find(const char *path)
{
	if (is_cgroup(path))
		return g_canonicalize_filename(path, NULL);

	char *found = find_under_mounts(path, "cgroup2");

	return found ? found : find_under_mounts(path, "cgroup");
}

static void add_processes(const char *directory, GHashTable *pids)
{
	g_autofree char *path = g_build_filename(directory, "cgroup.procs", NULL), *text = NULL;

	if (!g_file_get_contents(path, &text, NULL, NULL))
		return;
	for (char *line = text; g_ascii_isdigit(*line); line += *line == '\n')
		g_hash_table_add(pids, GINT_TO_POINTER(g_ascii_strtoull(line, &line, 10)));
}

GHashTable *cgroup_list_processes(const char *directory)
{
	GHashTable *pids = g_hash_table_new(NULL, NULL);
	FTS *tree = fts_open((char *[]){ (char *)directory, NULL },
			     FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	const FTSENT *entry;

	if (!tree)
		return pids;
	while ((entry = fts_read(tree)))
		if (entry->fts_info == FTS_D)
			add_processes(entry->fts_path, pids);
	fts_close(tree);
	return pids;
}

int64_t cgroup_memory_limit(pid_t pid)
{
	g_autofree char *text = attribute_text("/proc/%d/cgroup", pid);
	const char *version_1 = text ? strstr(text, ":memory:/") : NULL;
	const char *line = version_1 ?: text ? strstr(text, "0::/") : NULL;
	int64_t lowest = 0;

	if (!line)
		return 0;
	line = strchr(line, '/');

	g_autofree char *path = g_strndup(line, strcspn(line, "\n"));

	for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
		*end = '\0';

		int64_t limit =
			attribute_number(version_1 ? "/sys/fs/cgroup/memory%s/memory.limit_in_bytes"
						   : "/sys/fs/cgroup%s/memory.max",
					 path);

		if (limit > 0 && (!lowest || limit < lowest))
			lowest = limit;
	}
	return lowest;
}
