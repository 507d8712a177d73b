#include "launch/roll.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "store/paths.h"
#include "store/reader.h"

/* The entries: run-ID, in-HOST, out-RANKS-HOST and results-NODES. */
#define RUN "run-"
#define IN "in-"
#define OUT "out-"
#define RESULTS "results-"

/* A roll that nobody has signed for so long is that of an earlier launch with the same name. */
#define STALE_S 600
#define GENERATIONS_MAX 100000
#define LOOK_PAUSE_US 100000

struct tally {
	char *run;
	unsigned int joined, left;
	uint64_t ranks; /* of the nodes that left */
};

static void release_tally(struct tally *tally)
{
	g_free(tally->run);
}

static struct tally count(const char *path)
{
	g_autoptr(GDir) entries = g_dir_open(path, 0, NULL);
	struct tally tally = { 0 };

	for (const char *name; entries && (name = g_dir_read_name(entries));) {
		tally.joined += g_str_has_prefix(name, IN);
		if (g_str_has_prefix(name, OUT)) {
			tally.left++;
			tally.ranks += g_ascii_strtoull(name + strlen(OUT), NULL, 10);
		} else if (!tally.run && g_str_has_prefix(name, RUN)) {
			tally.run = g_strdup(name + strlen(RUN));
		}
	}
	return tally;
}

static char *entry_path(const char *folder, const char *kind, const char *name)
{
	g_autofree char *escaped = store_escape_name(name);

	return g_strconcat(folder, "/", kind, escaped, NULL);
}

static int sign(const char *folder, const char *kind, const char *name)
{
	g_autofree char *path = entry_path(folder, kind, name);
	cleanup(close_fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	return fd < 0 ? -errno : 0;
}

static void strike(const char *folder, const char *kind, const char *name)
{
	g_autofree char *path = entry_path(folder, kind, name);

	unlink(path);
}

/* now is by the file server's clock, as the roll's own time is. */
static bool is_open(const char *path, const struct tally *tally, int size, time_t now)
{
	struct stat status;

	return tally->run && store_run_time(tally->run) && tally->ranks < (uint64_t)size &&
	       !stat(path, &status) && now - status.st_mtime < STALE_S;
}

/* A folder cannot be renamed onto one that has entries. Returns -EEXIST to try the next. */
static int begin_or_join(struct roll *roll, const char *draft, time_t now)
{
	roll->is_first = !rename(draft, roll->path);

	int code = roll->is_first ? 0 : -errno;

	/* NFS may say so of a rename that it has done, when it had to ask twice. */
	if (code == -ENOENT && !access(roll->path, F_OK)) {
		roll->is_first = true;
		code = 0;
	}
	if (!code || access(roll->path, F_OK))
		return code;

	cleanup(release_tally) struct tally tally = count(roll->path);

	if (!is_open(roll->path, &tally, roll->size, now))
		return -EEXIST;
	if ((code = sign(roll->path, IN, g_get_host_name())))
		return code == -EACCES ? -EEXIST : code;
	g_free(roll->run);
	roll->run = g_steal_pointer(&tally.run);
	return 0;
}

static int join_in(struct roll *roll, const char *data, const char *launch, const char *run)
{
	g_autofree char *unique = g_uuid_string_random();
	g_autofree char *draft = g_strdup_printf("%s/.draft-%s", data, unique);
	struct stat status;

	if (g_mkdir_with_parents(draft, 0777) || stat(draft, &status))
		return -errno;

	int code = sign(draft, RUN, run) ?: sign(draft, IN, g_get_host_name()) ?: -EEXIST;

	for (int generation = 1; code == -EEXIST && generation < GENERATIONS_MAX; generation++) {
		g_free(roll->path);
		roll->path = g_strdup_printf("%s/.launch-%s-%d", data, launch, generation);
		code = begin_or_join(roll, draft, status.st_mtime);
	}
	if (!roll->is_first) {
		strike(draft, RUN, run);
		strike(draft, IN, g_get_host_name());
		rmdir(draft);
	}
	return code;
}

int roll_join(struct roll *roll, const char *directory, const struct place *place, const char *run,
	      struct error *err)
{
	g_autofree char *data = g_build_filename(directory, STORE_DIRECTORY, NULL);

	*roll = (struct roll){ .run = g_strdup(run), .size = place->size, .joined_ns = now_ns() };

	int code = join_in(roll, data, place->launch, run);

	if (!code)
		return 0;
	roll_release(roll);
	return fail(err, code, "cannot write %s: %s; %s", data, strerror(-code),
		    store_cure_for(code));
}

bool roll_follows_earlier_run(const struct roll *roll, const char *directory, struct error *notice)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(store_file_free);
	const char *latest = NULL;

	store_find(directory, files, NULL);
	for (guint i = 0; i < files->len; i++) {
		const char *run = ((const struct store_file *)files->pdata[i])->run;

		if (strcmp(run, roll->run) != 0 && g_strcmp0(run, latest) > 0)
			latest = run;
	}
	if (latest)
		fail(notice, 0,
		     "%s holds an earlier run, whose graphs this one will replace: 'rankflame "
		     "report --run %s %s' still reads it",
		     directory, latest, directory);
	return latest;
}

void roll_withdraw(const struct roll *roll)
{
	if (roll->path)
		strike(roll->path, IN, g_get_host_name());
}

/* A node that comes later still finds more nodes gone, and so writes the results once more. */
static int claim_results(const struct roll *roll)
{
	for (;; g_usleep(LOOK_PAUSE_US)) {
		cleanup(release_tally) struct tally tally = count(roll->path);

		if (tally.left < tally.joined)
			return 0;
		if (tally.ranks < (uint64_t)roll->size &&
		    now_ns() < roll->joined_ns + STRAGGLER_GRACE_NS)
			continue;

		g_autofree char *nodes = g_strdup_printf("%u", tally.left);
		int code = sign(roll->path, RESULTS, nodes);

		return code == -EEXIST ? 0 : code ?: 1;
	}
}

int roll_leave(const struct roll *roll, unsigned int ranks, struct error *err)
{
	g_autofree char *kind = g_strdup_printf(OUT "%u-", ranks);
	int code = sign(roll->path, kind, g_get_host_name()) ?: claim_results(roll);

	return code >= 0 ? code
			 : fail(err, code,
				"cannot tell the other nodes in %s that this one has ended: %s; "
				"'rankflame report' reads what they all recorded",
				roll->path, strerror(-code));
}

void roll_release(struct roll *roll)
{
	g_clear_pointer(&roll->path, g_free);
	g_clear_pointer(&roll->run, g_free);
}
