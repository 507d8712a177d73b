#include "output/result_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/progress.h"
#include "output/file.h"
#include "output/flame_svg.h"
#include "output/table_formats.h"
#include "output/tree_formats.h"

#define RANKS_FOLDER "ranks"
#define RANKS_FOLDER_DEPTH 2 /* the world, then the rank */
#define MAX_WORLD_NAME 100
#define SIGNATURE_REACH 256

static void write_kernels(const void *subject, FILE *out)
{
	const struct tree_view *view = subject;
	g_autoptr(owned_table) table = kernels_table_of(view->profile, view->rank);

	table_write_csv(table, out);
}

static const struct result {
	const char *name, *signature;
	file_filler *write;
	enum measure measure;
	bool is_graph;
} results[] = {
	{ CPU_GRAPH_FILE, FLAME_SVG_SIGNATURE, flame_graph_write, MEASURE_CPU, true },
	{ GPU_GRAPH_FILE, FLAME_SVG_SIGNATURE, flame_graph_write, MEASURE_GPU, true },
	{ LAUNCH_GRAPH_FILE, FLAME_SVG_SIGNATURE, flame_graph_write, MEASURE_LAUNCHES, true },
	{ MEMORY_GRAPH_FILE, FLAME_SVG_SIGNATURE, flame_graph_write, MEASURE_PEAK, true },
	{ "kernels.csv", "rank,device,kernel,global_items,", write_kernels, MEASURE_GPU, false },
};

/* The job can write here too, so links are never followed. */
static int open_folder(int dir_fd, const char *name)
{
	return openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool is_ours(int dir_fd, const struct result *result)
{
	cleanup(close_fd) int fd =
		openat(dir_fd, result->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	char start[SIGNATURE_REACH + 1] = { 0 };

	return fd >= 0 && pread(fd, start, SIGNATURE_REACH, 0) > 0 &&
	       strstr(start, result->signature);
}

static bool remove_files(int dir_fd)
{
	bool has_removed = false;

	for (size_t i = 0; i < G_N_ELEMENTS(results); i++)
		if (is_ours(dir_fd, &results[i]))
			has_removed |= unlinkat(dir_fd, results[i].name, 0) == 0;
	return has_removed;
}

/* Returns whether anything was removed. A folder that held none of our files is not ours. */
static bool remove_folder(int parent_fd, const char *name, int depth)
{
	cleanup(close_fd) int fd = open_folder(parent_fd, name);
	DIR *entries = fd < 0 ? NULL : fdopendir(fd);

	if (!entries)
		return false;

	int dir_fd = take_fd(&fd);
	bool has_removed = g_ascii_isdigit(*name) && remove_files(dir_fd);

	for (const struct dirent *entry; depth > 0 && (entry = readdir(entries));)
		if (entry->d_name[0] != '.')
			has_removed |= remove_folder(dir_fd, entry->d_name, depth - 1);
	closedir(entries);
	if (has_removed)
		unlinkat(parent_fd, name, AT_REMOVEDIR);
	return has_removed;
}

void result_files_remove(int dir_fd)
{
	remove_files(dir_fd);
	remove_folder(dir_fd, RANKS_FOLDER, RANKS_FOLDER_DEPTH);
}

struct folder {
	int fd;
	char *path;
};

static void folder_close(struct folder *folder)
{
	close_fd(&folder->fd);
	g_clear_pointer(&folder->path, g_free);
}

/* Makes it if need be, and closes what *folder was before. */
static int folder_enter(struct folder *folder, const struct folder *parent, const char *name,
			struct error *err)
{
	folder_close(folder);
	folder->path = g_build_filename(parent->path, name, NULL);
	if (mkdirat(parent->fd, name, 0777) == 0 || errno == EEXIST)
		folder->fd = open_folder(parent->fd, name);
	return folder->fd < 0 ? fail_to_write(err, -errno, folder->path) : 0;
}

bool result_files_have_graph(const struct profile *profile, const struct rank *rank,
			     enum measure measure)
{
	if (measure == MEASURE_GPU)
		return rank ? rank->has_gpu_time : profile->has_gpu_time;
	if (measure == MEASURE_PEAK)
		return rank ? rank->memory.peak_bytes[POOL_REQUESTED] > 0
			    : profile->has_memory && !profile->has_skipped_memory;
	/* Where the device timed the kernels, the graph of that time shows the same stacks. */
	if (measure == MEASURE_LAUNCHES)
		return rank ? rank->has_launches && !rank->has_device_time
			    : profile->has_launches && !profile->has_device_time;
	return true;
}

static int write_files(const struct folder *folder, const struct profile *profile,
		       const struct rank *rank, struct error *err)
{
	enum grouping grouping = !rank && has_several_jobs(profile) ? GROUP_JOBS : GROUP_NOTHING;
	int code = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(results) && !code; i++) {
		const struct result *result = &results[i];
		struct tree_view view = { profile, rank, result->measure, grouping };
		g_autofree char *path = g_build_filename(folder->path, result->name, NULL);

		if (!result->is_graph || result_files_have_graph(profile, rank, result->measure))
			code = file_replace(folder->fd, result->name, path, result->write, &view,
					    err);
	}
	return code;
}

const char *result_files_name_world(GHashTable *taken, const struct rank *rank)
{
	g_autofree char *safe = g_strndup(rank->world_label, MAX_WORLD_NAME);

	g_strcanon(safe, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-@+", '_');
	if (*safe == '.' || *safe == '-')
		*safe = '_';

	char *name = g_strdup(*safe ? safe : "_");

	/* No safe name has a tilde. */
	if (g_hash_table_contains(taken, name)) {
		g_free(name);
		name = g_strdup_printf("%s~%u", safe, g_hash_table_size(taken) + 1);
	}
	g_hash_table_add(taken, name);
	return name;
}

static int write_rank(const struct folder *parent, const struct profile *profile,
		      const struct rank *rank, struct error *err)
{
	cleanup(folder_close) struct folder folder = { .fd = -1 };
	g_autofree char *name = g_strdup_printf("%04" PRId64, rank->number);

	return folder_enter(&folder, parent, name, err) ?: write_files(&folder, profile, rank, err);
}

static int write_ranks(const struct folder *top, const struct profile *profile, GHashTable *chosen,
		       struct error *err)
{
	cleanup(folder_close) struct folder ranks = { .fd = -1 };
	cleanup(folder_close) struct folder world = { .fd = -1 };
	g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	const struct rank *last = NULL;
	int code = folder_enter(&ranks, top, RANKS_FOLDER, err);

	for (guint i = 0; i < profile->ranked_count && !code; i++) {
		const struct rank *rank = profile_rank_at(profile, i);

		if (!g_hash_table_contains(chosen, rank))
			continue;
		progress_report("drawing each rank", i, profile->ranked_count);
		if (profile->has_several_worlds && !(last && in_same_world(last, rank)))
			code = folder_enter(&world, &ranks, result_files_name_world(taken, rank),
					    err);
		if (!code)
			code = write_rank(profile->has_several_worlds ? &world : &ranks, profile,
					  rank, err);
		last = rank;
	}
	return code;
}

int result_files_write(int dir_fd, const char *directory, const struct profile *profile,
		       GHashTable *chosen, struct error *err)
{
	const struct folder top = { dir_fd, (char *)directory };
	int code = write_files(&top, profile, NULL, err);

	return code || !profile->ranked_count ? code : write_ranks(&top, profile, chosen, err);
}
