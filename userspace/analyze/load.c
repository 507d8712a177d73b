#include "analyze/load.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "analyze/merge.h"
#include "base/progress.h"
#include "store/reader.h"

struct loader {
	const struct selection *selection;
	GPtrArray *files; /* the latest run first, and each run by host */
	GPtrArray *warnings;
};

static const struct store_file *file_at(const struct loader *loader, guint index)
{
	return loader->files->pdata[index];
}

static int compare_files(const void *a, const void *b)
{
	const struct store_file *first = *(void *const *)a, *second = *(void *const *)b;

	return strcmp(second->run, first->run) ?: strverscmp(first->host, second->host);
}

static bool is_in_run(const struct loader *loader, guint index, const char *run)
{
	return index < loader->files->len && !strcmp(file_at(loader, index)->run, run);
}

/* The texts are the files' own. */
static GPtrArray *list_runs(const struct loader *loader)
{
	GPtrArray *runs = g_ptr_array_new();

	for (guint i = 0; i < loader->files->len; i++)
		if (i == 0 || !is_in_run(loader, i - 1, file_at(loader, i)->run))
			g_ptr_array_add(runs, file_at(loader, i)->run);
	return runs;
}

static bool read_node(struct loader *loader, const struct store_file *file, struct profile *profile,
		      struct selector *selector)
{
	struct node_rows rows = { 0 };
	struct error err;
	bool is_read = node_rows_read(&rows, file->path, profile, &err) == 0;

	if (is_read) {
		profile_merge(profile, &rows, file->host, selector);
	} else {
		g_ptr_array_add(loader->warnings, g_strdup(err.text));
		profile->unread_stores++;
	}
	node_rows_release(&rows);
	return is_read;
}

static struct profile *read_nodes(struct loader *loader, const char *run, struct selector *selector)
{
	struct profile *profile = profile_new();
	const char *last_host = NULL;

	profile->run = profile_text(profile, run);
	for (guint i = 0; i < loader->files->len; i++) {
		const struct store_file *file = file_at(loader, i);

		/* A store that was named twice, or copied, must not count twice. */
		if (!is_in_run(loader, i, run) || !g_strcmp0(file->host, last_host))
			continue;
		progress_report("reading the profile", i, loader->files->len);
		if (read_node(loader, file, profile, selector))
			last_host = file->host;
	}
	return profile;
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

	int code = profile->nodes->len ? selector_check(selector, run, err) : -EBADMSG;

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

int profile_load(const char *const *paths, const struct selection *selection, GPtrArray *warnings,
		 struct profile **profile, struct error *err)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(store_file_free);
	struct loader loader = { .selection = selection, .files = files, .warnings = warnings };
	int result = 0;

	for (; *paths && !result; paths++)
		result = store_find(*paths, files, err);
	if (result)
		return result;
	g_ptr_array_sort(files, compare_files);

	g_autoptr(GPtrArray) runs = list_runs(&loader);

	result = selection->run ? read_named_run(&loader, runs, profile, err)
				: read_latest_run(&loader, runs, profile, err);
	if (result == -EBADMSG) {
		g_autofree char *last = g_ptr_array_steal_index(warnings, warnings->len - 1);

		return fail(err, result, "%s", last);
	}
	if (!result)
		(*profile)->other_runs = runs->len - 1;
	return result;
}
