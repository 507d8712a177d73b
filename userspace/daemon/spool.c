#include "daemon/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/identity.h"
#include "device/attributes.h"
#include "history/shelf.h"
#include "output/file.h"
#include "store/paths.h"
#include "store/table_reader.h"

#define FORGET_NS (2 * 3600 * NS_PER_S) /* more than the longest window */
/* Any user can make up jobs. Past these, theirs wait for a label, and for the next round. */
#define SIGHTINGS_OF_USER_MAX 256
#define PARTS_OF_USER_MAX 256
/* Holds a file for each job, with the time up to which it is in the spool. */
#define MARKS_NAME "spooled"

struct sighting {
	int64_t uid;
	char *job;
	int64_t first_ns, last_ns; /* real */
	bool is_running, was_announced;
};

struct sightings {
	GHashTable *by_name;
	GHashTable *counts; /* by uid */
	int64_t whole_until_ns;
};

static void free_sighting(void *data)
{
	g_free(((struct sighting *)data)->job);
	g_free(data);
}

struct sightings *sightings_new(void)
{
	struct sightings sightings = { g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							     free_sighting),
				       g_hash_table_new(NULL, NULL), 0 };

	return g_memdup2(&sightings, sizeof(sightings));
}

void sightings_free(struct sightings *sightings)
{
	g_hash_table_unref(sightings->by_name);
	g_hash_table_unref(sightings->counts);
	g_free(sightings);
}

/* Returns the new count. */
static int add_count(GHashTable *counts, int64_t uid, int more)
{
	int count = GPOINTER_TO_INT(g_hash_table_lookup(counts, GSIZE_TO_POINTER(uid))) + more;

	g_hash_table_insert(counts, GSIZE_TO_POINTER(uid), GINT_TO_POINTER(count));
	return count;
}

static struct sighting *sight(struct sightings *sightings, int64_t uid, const char *job,
			      int64_t time_ns)
{
	g_autofree char *escaped = store_escape_name(job);
	g_autofree char *name = g_strdup_printf("%" PRId64 ".%s", uid, escaped);
	struct sighting *sighting = g_hash_table_lookup(sightings->by_name, name);

	if (!sighting) {
		sighting = g_new(struct sighting, 1);
		*sighting =
			(struct sighting){ .uid = uid, .job = g_strdup(job), .first_ns = time_ns };
		g_hash_table_insert(sightings->by_name, g_steal_pointer(&name), sighting);
		add_count(sightings->counts, uid, 1);
	}
	sighting->first_ns = MIN(sighting->first_ns, time_ns);
	sighting->last_ns = MAX(sighting->last_ns, time_ns);
	return sighting;
}

bool sightings_add(struct sightings *sightings, const struct snapshot *snapshot)
{
	int64_t time_ns = real_now_ns();
	struct sighting *sighting;
	GHashTableIter each;
	bool has_news = false;

	sightings->whole_until_ns = snapshot->whole_until_ns;
	for_each_row (const struct live_process, process, snapshot->processes)
		if (process->job && process->uid >= 0)
			sight(sightings, process->uid, process->job, time_ns)->last_ns = time_ns;
	g_hash_table_iter_init(&each, sightings->by_name);
	while (g_hash_table_iter_next(&each, NULL, (void **)&sighting)) {
		bool has_left = sighting->last_ns < snapshot->whole_until_ns;

		sighting->is_running = sighting->last_ns == time_ns;
		has_news |= has_left && !sighting->was_announced;
		sighting->was_announced = has_left;
		if (sighting->last_ns + FORGET_NS < time_ns ||
		    (has_left &&
		     add_count(sightings->counts, sighting->uid, 0) > SIGHTINGS_OF_USER_MAX)) {
			add_count(sightings->counts, sighting->uid, -1);
			g_hash_table_iter_remove(&each);
		}
	}
	return has_news;
}

/* Returns a negative errno on failure. Whoever could make it first could have made it a trap. */
static int open_own(int parent, const char *name, const struct identity *user)
{
	cleanup(close_fd) int fd =
		openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return -errno;
	return status.st_uid == user->uid ? take_fd(&fd) : -EPERM;
}

/* As the user where the spool is open to all, since root may be squashed there; else as root. */
static int open_folder(const char *spool, const struct identity *user, const char *job)
{
	g_autofree char *uid = g_strdup_printf("%u", user->uid);
	cleanup(close_fd) int root = open(spool, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (root < 0)
		return -errno;
	if (mkdirat(root, uid, 0700) && errno == EACCES) {
		identity_return();
		if (!mkdirat(root, uid, 0700) &&
		    fchownat(root, uid, user->uid, user->gid, AT_SYMLINK_NOFOLLOW))
			unlinkat(root, uid, AT_REMOVEDIR);
		identity_borrow(user);
	}

	cleanup(close_fd) int users = open_own(root, uid, user);

	if (users < 0)
		return users == -ENOENT ? -EACCES : users;
	if (mkdirat(users, job, 0700) && errno != EEXIST)
		return -errno;
	return open_own(users, job, user);
}

static void fill(const void *content, FILE *out)
{
	size_t size;
	const void *data = g_bytes_get_data((GBytes *)content, &size);

	if (fwrite(data, 1, size, out) == size && !fflush(out))
		fsync(fileno(out));
}

static int deliver(const char *spool, const struct sighting *sighting,
		   const struct store_file *part, struct error *err)
{
	cleanup(identity_release) struct identity user = identity_of_user(sighting->uid);
	g_autofree char *job = store_escape_name(sighting->job);
	g_autofree char *log = store_log_name(part->host, part->run),
			*name = store_sealed_path(log);

	identity_borrow(&user);

	cleanup(close_fd) int folder = open_folder(spool, &user, job);
	int code =
		folder < 0 ? folder : file_replace(folder, name, name, fill, part->content, NULL);

	identity_return();
	if (!code)
		return 0;
	return fail(err, code, "cannot write job %.80s to %s/%u: %s; %s", sighting->job, spool,
		    user.uid, strerror(-code),
		    code == -EPERM || code == -ELOOP || code == -ENOTDIR
			    ? "make that, and what is in it, directories of that user's"
			    : "the spool needs room, and mode 1777 if root is squashed there");
}

/* The end of the part that is due after since_ns, or 0 if none is. */
static int64_t end_of_part(const struct config *config, const struct sighting *sighting,
			   int64_t since_ns, int64_t until_ns, bool is_last)
{
	int64_t step_ns = (int64_t)config->thin_to_ns, every_ns = (int64_t)config->spool_every_ns;

	if (sighting->last_ns <= since_ns)
		return 0;
	if (is_last || !sighting->is_running)
		return is_last || sighting->last_ns < until_ns ? until_ns : 0;
	if (until_ns - MAX(since_ns, sighting->first_ns) < every_ns)
		return 0;
	/* The next part may come from thinned history, in which a step cannot be split. */
	return every_ns >= step_ns ? until_ns - until_ns % step_ns : until_ns;
}

static int spool_job(const struct config *config, const struct sighting *sighting, const char *mark,
		     int64_t since_ns, int64_t until_ns, struct error *err)
{
	struct excerpt_order order = { .since_ns = since_ns,
				       .until_ns = until_ns,
				       .job = sighting->job,
				       .uid = sighting->uid,
				       .hides_private = sighting->uid,
				       .is_exact = true,
				       .resolution_ns = (int64_t)config->thin_to_ns,
				       .suffix = RUN_PART };
	g_autofree char *text = g_strdup_printf("%" PRId64 "\n", until_ns);
	struct excerpt excerpt = { 0 };
	int code = shelf_excerpt(config->directory, order, &excerpt, err)
			   ?: deliver(config->spool, sighting, excerpt.file, err);

	store_file_free(excerpt.file);
	if (code && code != -ESRCH)
		return code;
	/* Without it the part is written again, in the place of this one. */
	g_file_set_contents(mark, text, -1, NULL);
	return 0;
}

static struct sightings *gather(const struct config *config, const struct sightings *seen)
{
	g_autoptr(GPtrArray) windows = shelf_list(config->directory);
	struct sightings *all = sightings_new();
	const struct sighting *sighting;
	GHashTableIter each;

	for (guint i = 0; i < windows->len; i++) {
		const GArray *jobs = ((const struct shelved *)windows->pdata[i])->jobs;

		if (!jobs)
			continue;
		for_each_row (const struct shelved_job, job, jobs)
			if (*job->job)
				sight(all, job->uid, job->job, job->last_ns);
	}
	g_hash_table_iter_init(&each, seen->by_name);
	while (g_hash_table_iter_next(&each, NULL, (void **)&sighting)) {
		sight(all, sighting->uid, sighting->job, sighting->first_ns);
		sight(all, sighting->uid, sighting->job, sighting->last_ns)->is_running =
			sighting->is_running;
	}
	return all;
}

bool spool_write(const struct config *config, const struct sightings *sightings, bool is_last)
{
	g_autofree char *marks = g_build_filename(config->directory, MARKS_NAME, NULL);
	g_auto(GStrv) marked = attribute_names("", "%s", marks);
	struct sightings *all = gather(config, sightings);
	int64_t until_ns = is_last ? real_now_ns() : sightings->whole_until_ns;
	g_autoptr(GHashTable) parts = g_hash_table_new(NULL, NULL); /* both by uid */
	g_autoptr(GHashTable) failures = g_hash_table_new(NULL, NULL);
	const struct sighting *sighting;
	const char *name;
	GHashTableIter each;
	struct error err;

	mkdir(marks, 0700);
	g_hash_table_iter_init(&each, all->by_name);
	while (g_hash_table_iter_next(&each, (void **)&name, (void **)&sighting)) {
		g_autofree char *mark = g_build_filename(marks, name, NULL);
		int64_t since_ns = MAX(attribute_number("%s", mark), 0);
		int64_t end_ns = end_of_part(config, sighting, since_ns, until_ns, is_last);

		if (end_ns && add_count(parts, sighting->uid, 1) <= PARTS_OF_USER_MAX &&
		    spool_job(config, sighting, mark, since_ns, end_ns, &err) &&
		    add_count(failures, sighting->uid, 1) == 1)
			complain("%s", err.text);
	}
	for (char **old = marked; *old; old++) {
		g_autofree char *mark = g_build_filename(marks, *old, NULL);

		if (!g_hash_table_contains(all->by_name, *old))
			unlink(mark);
	}
	sightings_free(all);
	return !g_hash_table_size(failures);
}
