#include "daemon/retention.h"

#include <errno.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "device/attributes.h"
#include "history/shelf.h"
#include "store/paths.h"
#include "store/writer.h"

#define WINDOWS_IN_GROUP 12
/* Holds a thinned store's path, and then those of its windows, until they are gone. */
#define INTENT_NAME "thinning"

struct tending {
	const struct config *config;
	const char *oldest_open;
	GPtrArray *windows;
	char *data, *intent;
	bool has_failed;
};

static const struct shelved *window_at(const struct tending *tending, guint index)
{
	return tending->windows->pdata[index];
}

static void list_again(struct tending *tending)
{
	g_clear_pointer(&tending->windows, g_ptr_array_unref);
	tending->windows = shelf_list(tending->config->directory);
}

static bool is_open(const struct tending *tending, const struct shelved *window)
{
	return window->is_log && tending->oldest_open &&
	       strcmp(window->file->run, tending->oldest_open) >= 0;
}

/* A full disk fails for each window, and once is enough to say so. */
static int report(struct tending *tending, int code, const struct error *err)
{
	if (code && !tending->has_failed)
		complain("%s", err->text);
	tending->has_failed |= code;
	return code;
}

static void carry_out_intent(const struct tending *tending)
{
	g_autofree char *text = attribute_text("%s", tending->intent);
	g_auto(GStrv) paths = g_strsplit(text ?: "", "\n", 0);

	for (guint i = 1; paths[0] && !access(paths[0], F_OK) && paths[i]; i++)
		shelf_remove(paths[i]);
	unlink(tending->intent);
}

static void remove_leftovers(const struct tending *tending)
{
	g_auto(GStrv) names = attribute_names("", "%s", tending->data);

	for (char **name = names; *name; name++) {
		g_autofree char *path = g_build_filename(tending->data, *name, NULL);

		if (g_pattern_match_simple("*.db.part-??????", *name) ||
		    g_pattern_match_simple("*.db.??????", *name) ||
		    g_pattern_match_simple("*.label.??????", *name))
			unlink(path);
	}
	carry_out_intent(tending);
}

static void seal(struct tending *tending, const struct shelved *window)
{
	g_autofree char *sealed = window->is_log ? store_sealed_path(window->file->path)
						 : g_strdup(window->file->path);
	struct error err;
	int code = window->is_log ? report(tending, store_seal(window->file->path, &err), &err) : 0;

	/* Nothing can be had from such a log, or from what follows the damage in one. */
	if (window->is_log && (!code || code == -EBADMSG))
		unlink(window->file->path);
	if (!code && (code = shelf_label(sealed, &err)) != -EBADMSG)
		report(tending, code, &err);
}

static bool can_be_thinned(const struct shelved *window)
{
	return !window->is_thinned && window->jobs;
}

static int64_t group_of(const struct tending *tending, const struct shelved *window)
{
	return store_run_time(window->file->run) /
	       (int64_t)(WINDOWS_IN_GROUP * tending->config->window_ns);
}

static int put_in_place(const struct tending *tending, const struct store_file *thinned,
			const GPtrArray *files, struct error *err)
{
	g_autofree char *name = store_log_name(thinned->host, thinned->run);
	g_autofree char *log = g_build_filename(tending->data, name, NULL);
	g_autofree char *path = store_sealed_path(log);
	g_autoptr(GString) intent = g_string_new(path);
	g_autoptr(GError) failure = NULL;
	size_t size;
	const char *content = g_bytes_get_data(thinned->content, &size);

	for (guint i = 0; i < files->len; i++)
		g_string_append_printf(intent, "\n%s",
				       ((const struct store_file *)files->pdata[i])->path);
	if (!access(path, F_OK))
		return fail(err, -EEXIST,
			    "cannot thin into %s, which is there already: was the clock set back?",
			    path);
	if (!g_file_set_contents(tending->intent, intent->str, -1, &failure) ||
	    !g_file_set_contents_full(path, content, (gssize)size,
				      G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
				      0600, &failure))
		return fail(err, -EIO, "cannot thin the history (%s): make room there",
			    failure->message);
	carry_out_intent(tending);
	return shelf_label(path, err);
}

/* Thins the group that begins at first, and returns how many windows that is. */
static guint thin(struct tending *tending, guint first)
{
	const struct shelved *head = window_at(tending, first);
	struct excerpt_order order = { .until_ns = FOREVER,
				       .uid = ANY_USER,
				       .is_thinning = true,
				       .resolution_ns = (int64_t)tending->config->thin_to_ns,
				       .suffix = RUN_THINNED };
	g_autoptr(GPtrArray) files = g_ptr_array_new();
	struct excerpt excerpt = { 0 };
	struct error err;

	for (guint i = first; i < tending->windows->len; i++) {
		const struct shelved *window = window_at(tending, i);

		if (!can_be_thinned(window) ||
		    group_of(tending, window) != group_of(tending, head) ||
		    strcmp(window->file->host, head->file->host) != 0)
			break;
		g_ptr_array_add(files, window->file);
	}

	int code = excerpt_make(files, &order, &excerpt, &err);

	if (code != -ESRCH)
		report(tending, code ?: put_in_place(tending, excerpt.file, files, &err), &err);
	store_file_free(excerpt.file);
	return files->len;
}

static void thin_the_old(struct tending *tending)
{
	int64_t group_ns = (int64_t)(WINDOWS_IN_GROUP * tending->config->window_ns);
	int64_t old_ns = real_now_ns() - (int64_t)tending->config->thin_after_ns;

	for (guint i = 0; i < tending->windows->len;) {
		const struct shelved *window = window_at(tending, i);
		bool is_due = can_be_thinned(window) &&
			      (group_of(tending, window) + 1) * group_ns <= old_ns;

		i += is_due ? thin(tending, i) : 1;
	}
}

static int64_t bytes_over_limit(const struct tending *tending)
{
	struct statvfs disk;
	uint64_t limit = tending->config->max_disk_bytes;

	/* On a node without a disk, it is memory that the jobs need. */
	if (!statvfs(tending->data, &disk) && disk.f_blocks)
		limit = MIN(limit, disk.f_blocks * disk.f_frsize / 2);
	return shelf_bytes(tending->windows) - (int64_t)limit;
}

static void make_room(struct tending *tending)
{
	for (guint i = 0; i < tending->windows->len && bytes_over_limit(tending) > 0; i++) {
		const struct shelved *window = window_at(tending, i);

		/* Thinned by itself, each new window would be a file of its own for good. */
		if (can_be_thinned(window) &&
		    group_of(tending, window) <
			    group_of(tending, window_at(tending, tending->windows->len - 1))) {
			thin(tending, i);
			list_again(tending);
		}
	}

	int64_t excess = bytes_over_limit(tending);

	for (guint i = 0;
	     i < tending->windows->len && excess > 0 && !is_open(tending, window_at(tending, i));
	     i++) {
		shelf_remove(window_at(tending, i)->file->path);
		excess -= window_at(tending, i)->bytes;
	}
}

bool retention_tend(const struct config *config, const char *oldest_open)
{
	g_autofree char *data = g_build_filename(config->directory, STORE_DIRECTORY, NULL);
	g_autofree char *intent = g_build_filename(data, INTENT_NAME, NULL);
	struct tending tending = { config, oldest_open, .data = data, .intent = intent };

	remove_leftovers(&tending);
	list_again(&tending);
	for (guint i = 0; i < tending.windows->len; i++) {
		const struct shelved *window = window_at(&tending, i);

		if (is_open(&tending, window))
			continue;
		if (window->end_ns < real_now_ns() - (int64_t)config->max_age_ns)
			shelf_remove(window->file->path);
		else if (!window->jobs)
			seal(&tending, window);
	}
	list_again(&tending);
	thin_the_old(&tending);
	list_again(&tending);
	make_room(&tending);
	g_ptr_array_unref(tending.windows);
	return !tending.has_failed;
}
