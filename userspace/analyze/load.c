#include "analyze/load.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "analyze/merge.h"
#include "analyze/read_ahead.h"
#include "base/progress.h"
#include "base/text.h"
#include "history/excerpt.h"
#include "store/paths.h"

struct loader {
	const struct selection *selection;
	GPtrArray *files; /* the latest run first, and each run by host */
	GPtrArray *warnings;
	int64_t handover_ns;
	struct read_ahead *ahead;
};

static const struct store_file *file_at(const struct loader *loader, guint index)
{
	return loader->files->pdata[index];
}

/* Of two copies of a store, the one that has more comes first. */
static int compare_copies(const struct store_file *first, const struct store_file *second)
{
	return COMPARE(first->is_log, second->is_log) ?: COMPARE(second->size, first->size);
}

/* What the daemon has just sent takes over from the files, and so comes last. */
static int compare_files(const void *a, const void *b)
{
	const struct store_file *first = *(void *const *)a, *second = *(void *const *)b;

	return strcmp(store_run_of(second), store_run_of(first)) ?: strverscmp(first->host, second->host) ?:
	       COMPARE(!!first->content, !!second->content) ?: strcmp(first->run, second->run) ?: compare_copies(first, second);
}

static bool is_in_run(const struct loader *loader, guint index, const char *run)
{
	return index < loader->files->len && !strcmp(store_run_of(file_at(loader, index)), run);
}

/* The texts are the files' own. */
static GPtrArray *list_runs(const struct loader *loader)
{
	GPtrArray *runs = g_ptr_array_new();

	for (guint i = 0; i < loader->files->len; i++)
		if (i == 0 || !is_in_run(loader, i - 1, store_run_of(file_at(loader, i))))
			g_ptr_array_add(runs, (void *)store_run_of(file_at(loader, i)));
	return runs;
}

static int read_store(const struct loader *loader, const struct store_file *file,
		      struct profile *profile, struct selector *selector, struct error *err)
{
	struct node_rows rows = { 0 };
	int code = read_ahead_take(loader->ahead, file, &rows, err);

	if (!code)
		profile_merge(profile, &rows, file->host, selector);
	if (!code && loader->selection->keeps_stores)
		((struct node *)profile->nodes->pdata[profile->nodes->len - 1])->store =
			store_file_copy(file);
	node_rows_release(&rows);
	return code;
}

/* Whether one store can be read as it is. The daemon has cut its answer to size already. */
static bool needs_no_cut(const struct selection *selection, const struct store_file *file)
{
	return file->content ||
	       (!selection->since_ns && !selection->until_ns && !file->is_a_users &&
		(!store_is_history(file->run) || g_str_has_suffix(file->run, RUN_PART)));
}

/* -ESRCH if they hold nothing of the span or the job. */
static int read_excerpt(const struct loader *loader, const GPtrArray *files,
			struct profile *profile, struct selector *selector, struct error *err)
{
	const struct selection *selection = loader->selection;
	const struct store_file *first = files->pdata[0], *last = files->pdata[files->len - 1];
	g_autofree char *job =
		selection->job && profile->is_history ? text_printable(selection->job) : NULL;
	struct excerpt_order order = { .since_ns = selection->since_ns,
				       .until_ns = selection->until_ns ?: FOREVER,
				       .job = job,
				       .uid = ANY_USER,
				       .suffix = RUN_PART,
				       .handover_ns = last->content ? loader->handover_ns : 0 };
	struct excerpt excerpt = { 0 };

	if (files->len == 1 && needs_no_cut(selection, first))
		return read_store(loader, first, profile, selector, err);
	order.resolution_ns =
		excerpt_resolution_for(MIN(store_run_time(last->run), order.until_ns) -
				       MAX(store_run_time(first->run), order.since_ns));

	int code = excerpt_make(files, &order, &excerpt, err)
			   ?: read_store(loader, excerpt.file, profile, selector, err);

	store_file_free(excerpt.file);
	return code;
}

/* Returns false if another copy of them is worth trying. */
static bool read_node(struct loader *loader, const GPtrArray *files, struct profile *profile,
		      struct selector *selector)
{
	struct error err;
	int code = read_excerpt(loader, files, profile, selector, &err);

	if (!code || code == -ESRCH)
		return true;
	g_ptr_array_add(loader->warnings, g_strdup(err.text));
	return false;
}

/* Two jobs' parts may have one name, but two windows may not. taken is sorted by name. */
static bool is_taken(const GPtrArray *taken, const struct store_file *file)
{
	for (guint i = taken->len; i > 0; i--) {
		const struct store_file *other = taken->pdata[i - 1];

		if (strcmp(file->run, other->run) != 0)
			break;
		if (!g_str_has_suffix(file->run, RUN_PART) ||
		    (file->uid == other->uid && store_files_match(file, other)))
			return true;
	}
	return false;
}

/* The history of the host of file *index, which moves to its last. Any other store is alone. */
static GPtrArray *take_stores(const struct loader *loader, guint *index)
{
	GPtrArray *files = g_ptr_array_new();
	const struct store_file *last = file_at(loader, *index);

	g_ptr_array_add(files, (void *)last);
	while (store_is_history(last->run) && is_in_run(loader, *index + 1, HISTORY_RUN) &&
	       !strcmp(file_at(loader, *index + 1)->host, last->host)) {
		const struct store_file *file = file_at(loader, ++*index);

		if (!is_taken(files, file))
			g_ptr_array_add(files, (void *)file);
		last = file;
	}
	return files;
}

/* Notes each host of the run, and returns the first stores of those that are read as they are. */
static GPtrArray *list_hosts(const struct loader *loader, const char *run, struct profile *profile)
{
	GPtrArray *whole = g_ptr_array_new();

	for (guint i = 0; i < loader->files->len; i++) {
		const struct store_file *file = file_at(loader, i);

		if (!is_in_run(loader, i, run) ||
		    (i && is_in_run(loader, i - 1, run) &&
		     !strcmp(file->host, file_at(loader, i - 1)->host)))
			continue;
		g_ptr_array_add(profile->stored_hosts, (void *)profile_text(profile, file->host));
		if (!profile->is_history && needs_no_cut(loader->selection, file))
			g_ptr_array_add(whole, (void *)file);
	}
	return whole;
}

/* A store that was named twice, or copied, must not count twice. A log is an earlier copy. */
static void pass_over(const struct loader *loader, const struct store_file *file,
		      const struct store_file *read)
{
	if (!file->is_log && !store_files_match(file, read))
		g_ptr_array_add(
			loader->warnings,
			g_strdup_printf("%s is left out: it differs from %s, which is of the "
					"same node and run; name it alone to read it",
					file->path, read->path));
}

static struct profile *read_nodes(struct loader *loader, const char *run, struct selector *selector)
{
	struct profile *profile = profile_new();
	const struct store_file *last_read = NULL;

	profile->run = profile_text(profile, run);
	profile->is_history = !strcmp(run, HISTORY_RUN);
	profile->since_ns = loader->selection->since_ns;
	profile->until_ns = loader->selection->until_ns;
	profile->has_chosen_ranks = loader->selection->ranks;
	profile->is_overview = loader->selection->is_overview;
	profile->may_skip_memory = profile->is_overview && !loader->selection->ranks;
	loader->ahead = read_ahead_new(list_hosts(loader, run, profile), profile);
	profile->unread_stores = profile->stored_hosts->len;
	for (guint i = 0; i < loader->files->len; i++) {
		const struct store_file *file = file_at(loader, i);

		if (!is_in_run(loader, i, run))
			continue;
		if (last_read && !strcmp(file->host, last_read->host)) {
			pass_over(loader, file, last_read);
			continue;
		}
		progress_report("reading the profile", i, loader->files->len);

		g_autoptr(GPtrArray) files = take_stores(loader, &i);

		if (read_node(loader, files, profile, selector)) {
			last_read = file;
			profile->unread_stores--;
		}
	}
	g_clear_pointer(&loader->ahead, read_ahead_free);
	return profile;
}

int fail_to_find(struct error *err, const struct selection *selection, const char *place)
{
	g_autofree char *span = selection_format_span(selection->since_ns, selection->until_ns);

	return fail(err, -ESRCH,
		    "%s has nothing%s%.80s%s%.80s%s%s: see what it has with 'rankflame report "
		    "--table jobs --since 7d'",
		    place, selection->job ? " of job " : "", selection->job ?: "",
		    selection->user ? " of user " : "", selection->user ?: "", span ? " " : "",
		    span ?: "");
}

/* -EBADMSG, with no text, if none of the run's stores can be read. */
static int read_run(struct loader *loader, const char *run, struct profile **result,
		    struct error *err)
{
	struct selection selection = *loader->selection;
	struct selector *selector = selector_new(&selection);
	guint earlier_warnings = loader->warnings->len;
	g_autoptr(owned_profile) profile = read_nodes(loader, run, selector);
	const struct user *missed = selector_missed_user(selector);
	g_autofree char *uid = missed ? g_strdup_printf("%" PRId64, missed->uid) : NULL;

	if (uid) {
		selector_free(selector);
		profile_free(profile);
		g_ptr_array_set_size(loader->warnings, earlier_warnings);
		selection.user = uid;
		selector = selector_new(&selection);
		profile = read_nodes(loader, run, selector);
	}

	int code = profile->nodes->len ? selector_check(selector, run, err)
		   : profile->unread_stores
			   ? -EBADMSG
			   : fail_to_find(err, loader->selection,
					  profile->is_history ? "the history" : "the recording");

	selector_free(selector);
	if (code)
		return code;
	profile_finish(profile);
	*result = g_steal_pointer(&profile);
	return 0;
}

/* If no run will do, err is about the latest that could be read. */
static int read_latest_run(struct loader *loader, const GPtrArray *runs, struct profile **profile,
			   struct error *err)
{
	int result = -EBADMSG;

	for (guint i = 0; i < runs->len; i++) {
		struct error reason;
		int code = read_run(loader, runs->pdata[i], profile, &reason);

		if (code == 0)
			return 0;
		if (code == -ENOENT)
			return fail(err, code, "%s", reason.text);
		if (code == -ESRCH && result == -EBADMSG)
			result = fail(err, code, "%s", reason.text);
	}
	return result;
}

static int read_named_run(struct loader *loader, GPtrArray *runs, struct profile **profile,
			  struct error *err)
{
	const char *run = loader->selection->run;

	if (g_ptr_array_find_with_equal_func(runs, run, g_str_equal, NULL))
		return read_run(loader, run, profile, err);

	g_autofree char *choices = list_choices(runs);

	return fail(err, -ENOENT, "there is no run '%.80s' here: choose from %s", run, choices);
}

/* The latest run among the files from first on. */
static const char *latest_run(const GPtrArray *files, guint first)
{
	const char *latest = "";

	for (guint i = first; i < files->len; i++)
		if (strcmp(store_run_of(files->pdata[i]), latest) > 0)
			latest = store_run_of(files->pdata[i]);
	return latest;
}

/* Whoever names several paths expects them to add up. runs has the latest of each. */
static void warn_of_other_runs(const char *const *paths, const GPtrArray *runs, const char *run,
			       GPtrArray *warnings)
{
	guint count = 0, first = 0;

	for (guint i = 0; i < runs->len; i++)
		if (strcmp(runs->pdata[i], run) < 0 && !count++)
			first = i;
	if (!count)
		return;

	g_autofree char *others = g_strdup_printf(", with %u more of the paths", count - 1);

	g_ptr_array_add(warnings,
			g_strdup_printf("%s is left out%s: it is of run %s, not of %s, and "
					"different runs are never added up; choose one with --run",
					paths[first], count > 1 ? others : "",
					(const char *)runs->pdata[first], run));
}

int profile_load(const char *const *paths, const struct selection *selection, GPtrArray *warnings,
		 struct profile **profile, struct error *err)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(store_file_free);
	g_autoptr(GPtrArray) runs = g_ptr_array_new();
	guint earlier_warnings = warnings->len;
	int result = 0;

	for (guint i = 0; paths[i] && !result; i++) {
		guint before = files->len;

		result = store_find_readable(paths[i], files, warnings, err);
		g_ptr_array_add(runs, (void *)latest_run(files, before));
	}

	guint unread_merges = warnings->len - earlier_warnings;

	result = result ?: profile_load_files(files, 0, selection, warnings, profile, err);
	if (!result)
		(*profile)->unread_merges = unread_merges;
	if (!result && !selection->run && runs->len > 1)
		warn_of_other_runs(paths, runs, (*profile)->run, warnings);
	return result;
}

int profile_load_files(GPtrArray *files, int64_t handover_ns, const struct selection *selection,
		       GPtrArray *warnings, struct profile **profile, struct error *err)
{
	struct loader loader = { selection, files, warnings, handover_ns, NULL };

	g_ptr_array_sort(files, compare_files);

	g_autoptr(GPtrArray) runs = list_runs(&loader);
	int result = selection->run ? read_named_run(&loader, runs, profile, err)
				    : read_latest_run(&loader, runs, profile, err);

	if (result == -EBADMSG) {
		g_autofree char *last = g_ptr_array_steal_index(warnings, warnings->len - 1);

		return fail(err, result, "%s", last);
	}
	if (!result)
		(*profile)->other_runs = runs->len - 1;
	return result;
}
