/* find.c - list the stores of a recording. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/cleanup.h"
#include "store/database.h"
#include "store/merged.h"
#include "store/paths.h"
#include "store/reader.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

struct store_file *store_file_copy(const struct store_file *file)
{
	struct store_file *copy = g_memdup2(file, sizeof(*file));

	copy->path = g_strdup(file->path);
	copy->host = g_strdup(file->host);
	copy->run = g_strdup(file->run);
	copy->merged_path = g_strdup(file->merged_path);
	copy->content = file->content ? g_bytes_ref(file->content) : NULL;
	return copy;
}

void store_file_free(void *file)
{
	struct store_file *freed = file;

	if (!freed)
		return;
	g_free(freed->path);
	g_free(freed->host);
	g_free(freed->run);
	g_free(freed->merged_path);
	g_bytes_unref(freed->content);
	g_free(freed);
}

const char *store_run_of(const struct store_file *file)
{
	return store_is_history(file->run) ? HISTORY_RUN : file->run;
}

static uint32_t checksum_of(const struct store_file *file)
{
	if (file->merged_path)
		return file->checksum;

	cleanup(close_fd) int fd = open(file->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	Bytef buffer[1 << 16];
	uint32_t checksum = 0;
	ssize_t size;

	for (off_t at = 0;
	     fd >= 0 && at < file->size && (size = pread(fd, buffer, sizeof(buffer), at)) > 0;
	     at += size)
		checksum = crc32_z(checksum, buffer, size);
	return checksum;
}

bool store_files_match(const struct store_file *a, const struct store_file *b)
{
	return !a->content && !b->content && a->size == b->size && checksum_of(a) == checksum_of(b);
}

static void add_file(GPtrArray *files, const char *path, const char *host, const char *run)
{
	struct store_file *file = g_new(struct store_file, 1);
	struct stat status;

	*file = (struct store_file){ .path = g_strdup(path),
				     .host = g_strdup(host),
				     .run = g_strdup(run),
				     .is_log = !g_str_has_suffix(path, STORE_SEALED_SUFFIX),
				     .size = stat(path, &status) ? 0 : status.st_size };
	g_ptr_array_add(files, file);
}

/* Outside a data directory, a name such as slurm.8812.log is more likely the job's own file. */
static bool is_plausible(const char *path, const char *run)
{
	g_autofree char *directory = g_path_get_dirname(path);
	g_autofree char *directory_name = g_path_get_basename(directory);

	return strcmp(directory_name, STORE_DIRECTORY) == 0 ||
	       g_pattern_match_simple("????????T*Z-*", run);
}

static bool add_if_named_as_store(GPtrArray *files, const char *path)
{
	g_autofree char *name = g_path_get_basename(path);
	g_autofree char *host = NULL;
	g_autofree char *run = NULL;

	if (!store_parse_name(name, &host, &run) || !is_plausible(path, run))
		return false;
	add_file(files, path, host, run);
	return true;
}

/* A store that was given another name has to be asked. */
static int add_renamed(GPtrArray *files, const char *path, struct error *err)
{
	g_autoptr(sqlite3) db = NULL;
	g_autoptr(sqlite3_stmt) run = NULL;
	int status = store_open(path, &db, err);

	if (status)
		return status;
	if (sqlite3_prepare_v2(db, "SELECT coalesce(host, ''), coalesce(id, '') FROM run", -1, &run,
			       NULL) ||
	    sqlite3_step(run) != SQLITE_ROW)
		return fail(err, -EIO, "cannot read %s: %s; copy it again", path,
			    sqlite3_errmsg(db));
	add_file(files, path, (const char *)sqlite3_column_text(run, 0),
		 (const char *)sqlite3_column_text(run, 1));
	return 0;
}

static bool is_superseded(const char *path)
{
	g_autofree char *sealed = store_sealed_path(path);

	return g_str_has_suffix(path, STORE_LOG_SUFFIX) && g_file_test(sealed, G_FILE_TEST_EXISTS);
}

static int compare_paths(const void *left, const void *right)
{
	return strcmp((*(struct store_file *const *)left)->path,
		      (*(struct store_file *const *)right)->path);
}

static int fail_to_read(struct error *err, int code, const char *path)
{
	return fail(err, code, "cannot read %s: %s; %s", path, strerror(-code),
		    code == -EACCES ? "ask its owner for access"
				    : "name a directory that rankflame record wrote");
}

static int add_directory(GPtrArray *files, const char *directory, GPtrArray *warnings,
			 struct error *err)
{
	g_autoptr(DIR) entries = opendir(directory);
	size_t before = files->len;
	int last_failure = 0;

	if (!entries)
		return fail_to_read(err, -errno, directory);
	for (const struct dirent *entry; (entry = readdir(entries));) {
		g_autofree char *path = g_build_filename(directory, entry->d_name, NULL);
		int code =
			g_str_has_suffix(path, MERGED_SUFFIX) ? merged_list(path, files, err) : 0;

		if (code && !warnings)
			return code;
		if (code)
			g_ptr_array_add(warnings, g_strdup(err->text));
		last_failure = code ?: last_failure;
		if (!is_superseded(path))
			add_if_named_as_store(files, path);
	}
	/* err has the same text. */
	if (files->len == before && last_failure) {
		g_ptr_array_remove_index(warnings, warnings->len - 1);
		return last_failure;
	}
	if (files->len == before)
		return fail(err, -ENOENT,
			    "%s holds no profile; name a directory that rankflame record wrote",
			    directory);
	qsort(files->pdata + before, files->len - before, sizeof(void *), compare_paths);
	return 0;
}

int store_find(const char *path, GPtrArray *files, struct error *err)
{
	return store_find_readable(path, files, NULL, err);
}

int store_find_readable(const char *path, GPtrArray *files, GPtrArray *warnings, struct error *err)
{
	g_autofree char *data = g_build_filename(path, STORE_DIRECTORY, NULL);
	struct stat file;

	if (stat(path, &file))
		return fail_to_read(err, -errno, path);
	if (S_ISDIR(file.st_mode))
		return add_directory(files, g_file_test(data, G_FILE_TEST_IS_DIR) ? data : path,
				     warnings, err);
	if (add_if_named_as_store(files, path))
		return 0;
	return merged_is_at(path) ? merged_list(path, files, err) : add_renamed(files, path, err);
}
