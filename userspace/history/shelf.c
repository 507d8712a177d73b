#include "history/shelf.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "store/database.h"
#include "store/paths.h"
#include "store/table_reader.h"

#define LABEL_SUFFIX ".label"
/* A window may be thinned away between the listing and the reading. */
#define ATTEMPTS 3

static void clear_job(void *job)
{
	g_free(((struct shelved_job *)job)->job);
}

static void free_shelved(void *data)
{
	struct shelved *window = data;

	store_file_free(window->file);
	g_clear_pointer(&window->jobs, g_array_unref);
	g_free(window);
}

/* "START END", and then a line "UID LAST JOB" for each job. */
static void read_label(struct shelved *window)
{
	g_autofree char *path = g_strconcat(window->file->path, LABEL_SUFFIX, NULL), *text = NULL;
	char *rest;

	if (!g_file_get_contents(path, &text, NULL, NULL) || !g_str_has_suffix(text, "\n"))
		return;
	window->start_ns = g_ascii_strtoll(text, &rest, 10);
	window->end_ns = g_ascii_strtoll(rest, &rest, 10);
	window->jobs = g_array_new(false, false, sizeof(struct shelved_job));
	g_array_set_clear_func(window->jobs, clear_job);
	for (rest = strchr(rest, '\n'); rest && rest[1]; rest = strchr(rest, '\n')) {
		struct shelved_job job = { .uid = g_ascii_strtoll(rest + 1, &rest, 10) };

		job.last_ns = g_ascii_strtoll(rest, &rest, 10);
		rest += *rest == ' ';
		job.job = g_strndup(rest, strcspn(rest, "\n"));
		g_array_append_val(window->jobs, job);
	}
}

static int compare_windows(const void *a, const void *b)
{
	return strcmp((*(struct shelved *const *)a)->file->run,
		      (*(struct shelved *const *)b)->file->run);
}

GPtrArray *shelf_list(const char *directory)
{
	g_autofree char *data = g_build_filename(directory, STORE_DIRECTORY, NULL);
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(store_file_free);
	GPtrArray *windows = g_ptr_array_new_with_free_func(free_shelved);

	store_find(data, files, NULL);
	for (guint i = 0; i < files->len; i++) {
		struct store_file *file = files->pdata[i];
		struct stat status;

		if (!store_is_history(file->run))
			continue;
		if (stat(file->path, &status))
			status = (struct stat){ .st_mtim.tv_sec = time(NULL) };

		struct shelved window = {
			.file = g_steal_pointer(&files->pdata[i]),
			.start_ns = store_run_time(file->run),
			.end_ns = status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec,
			.bytes = status.st_size,
			.is_log = g_str_has_suffix(file->path, STORE_LOG_SUFFIX),
			.is_thinned = g_str_has_suffix(file->run, RUN_THINNED),
		};

		read_label(&window);
		g_ptr_array_add(windows, g_memdup2(&window, sizeof(window)));
	}
	g_ptr_array_sort(windows, compare_windows);
	return windows;
}

int shelf_label(const char *path, struct error *err)
{
	/* A gap before a window is told of by that window. */
	static const char sql[] = "WITH clock(epoch) AS (SELECT real_ns - monotonic_ns FROM "
				  "anchors ORDER BY monotonic_ns LIMIT 1) "
				  "SELECT epoch + min(start_ns, coalesce((SELECT min(start_ns) "
				  "FROM gaps), start_ns)), "
				  "epoch + end_ns, NULL FROM run, clock UNION ALL "
				  "SELECT coalesce(uid, 0), epoch + max(coalesce(p.end_ns, "
				  "run.end_ns)), coalesce(job, '') "
				  "FROM processes p, run, clock GROUP BY 1, 3";
	g_autofree char *label_path = g_strconcat(path, LABEL_SUFFIX, NULL);
	g_autoptr(GString) label = g_string_new(NULL);
	g_autoptr(GError) failure = NULL;
	g_autoptr(sqlite3) db = NULL;
	g_autoptr(sqlite3_stmt) query = NULL;
	int code = store_open(path, &db, err);

	if (code)
		return code;
	sqlite3_prepare_v2(db, sql, -1, &query, NULL);
	while ((code = sqlite3_step(query)) == SQLITE_ROW) {
		g_autofree char *job =
			text_printable((const char *)sqlite3_column_text(query, 2) ?: "");

		g_string_append_printf(label, "%lld %lld %s\n", sqlite3_column_int64(query, 0),
				       sqlite3_column_int64(query, 1), job);
	}
	if (code != SQLITE_DONE)
		return store_fail_in_table(err, path, TABLE_PROCESSES);
	if (!g_file_set_contents(label_path, label->str, (gssize)label->len, &failure))
		return fail(err, -EIO, "%s", failure->message);
	return 0;
}

void shelf_remove(const char *path)
{
	g_autofree char *label = g_strconcat(path, LABEL_SUFFIX, NULL);

	unlink(label);
	unlink(path);
}

int64_t shelf_bytes(const GPtrArray *windows)
{
	int64_t sum = 0;

	for (guint i = 0; i < windows->len; i++)
		sum += ((const struct shelved *)windows->pdata[i])->bytes;
	return sum;
}

static bool may_matter(const struct shelved *window, const struct excerpt_order *order)
{
	if (window->end_ns + NS_PER_S < order->since_ns)
		return false;
	if (!window->jobs)
		return true;
	if (window->start_ns >= order->until_ns)
		return false;
	for_each_row (const struct shelved_job, job, window->jobs)
		if ((order->uid == ANY_USER || job->uid == order->uid) &&
		    (!order->job || !strcmp(job->job, order->job)))
			return true;
	return !order->job && order->uid == ANY_USER;
}

static int try_excerpt(const char *directory, struct excerpt_order order, struct excerpt *excerpt,
		       struct error *err)
{
	g_autoptr(GPtrArray) windows = shelf_list(directory);
	g_autoptr(GPtrArray) files = g_ptr_array_new();
	int64_t span_ns = 0;

	for (guint i = 0; i < windows->len; i++) {
		const struct shelved *window = windows->pdata[i];

		order.horizon_ns = MAX(order.horizon_ns, window->end_ns);
		if (!may_matter(window, &order))
			continue;
		g_ptr_array_add(files, window->file);
		span_ns += MAX(MIN(window->end_ns, order.until_ns) -
				       MAX(store_run_time(window->file->run), order.since_ns),
			       0);
	}
	order.resolution_ns = MIN(excerpt_resolution_for(span_ns), order.resolution_ns);
	return excerpt_make(files, &order, excerpt, err);
}

int shelf_excerpt(const char *directory, struct excerpt_order order, struct excerpt *excerpt,
		  struct error *err)
{
	int code = -ENOENT;

	for (int i = 0; i < ATTEMPTS && code == -ENOENT; i++)
		code = try_excerpt(directory, order, excerpt, err);
	return code;
}
