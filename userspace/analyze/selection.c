#include "analyze/selection.h"

#include <errno.h>
#include <string.h>

#include "analyze/rank_list.h"
#include "base/clock.h"
#include "base/moment.h"

#define MAX_CHOICES 8

struct selector {
	const struct selection *selection;
	/* Each holds what passed the tests before its own. */
	GHashTable *jobs, *users, *worlds;
	GHashTable *unnamed_users; /* that were turned down */
	bool has_found_uid;
	GArray *ranks;
};

struct selector *selector_new(const struct selection *selection)
{
	struct selector *selector = g_new(struct selector, 1);

	*selector = (struct selector){
		.selection = selection,
		.jobs = g_hash_table_new(g_str_hash, g_str_equal),
		.users = g_hash_table_new(g_str_hash, g_str_equal),
		.unnamed_users = g_hash_table_new(NULL, NULL),
		.worlds = g_hash_table_new(g_str_hash, g_str_equal),
		.ranks = g_array_new(false, false, sizeof(int64_t)),
	};
	return selector;
}

void selector_free(struct selector *selector)
{
	g_hash_table_unref(selector->jobs);
	g_hash_table_unref(selector->users);
	g_hash_table_unref(selector->unnamed_users);
	g_hash_table_unref(selector->worlds);
	g_array_unref(selector->ranks);
	g_free(selector);
}

static bool passes(GHashTable *offered, const char *wanted, const char *value)
{
	if (value)
		g_hash_table_add(offered, (void *)value);
	return !wanted || !g_strcmp0(wanted, value);
}

static bool passes_as_user(struct selector *selector, const struct user *user)
{
	const char *wanted = selector->selection->user;

	if (passes(selector->users, wanted, user ? user->name : NULL))
		return true;
	if (user && g_ascii_string_to_signed(wanted, 10, user->uid, user->uid, NULL, NULL)) {
		selector->has_found_uid = true;
		return true;
	}
	if (user && !user->is_named)
		g_hash_table_add(selector->unnamed_users, (void *)user);
	return false;
}

static gboolean has_name(void *user, G_GNUC_UNUSED void *value, void *name)
{
	return !g_strcmp0(((const struct user *)user)->name, name);
}

const struct user *selector_missed_user(const struct selector *selector)
{
	return g_hash_table_find(selector->unnamed_users, has_name,
				 (void *)selector->selection->user);
}

bool selector_accepts(struct selector *selector, const struct job *job, const char *world,
		      int64_t rank)
{
	const struct selection *selection = selector->selection;

	if (!passes(selector->jobs, selection->job, job->id) ||
	    !passes_as_user(selector, job->user) ||
	    !passes(selector->worlds, selection->world, world))
		return false;
	if (rank >= 0)
		g_array_append_val(selector->ranks, rank);
	return !selection->ranks || rank_list_has(selection->ranks, rank);
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

char *list_choices(GPtrArray *texts)
{
	GString *list = g_string_new(NULL);

	g_ptr_array_sort(texts, compare_texts);
	for (guint i = 0; i < MIN(texts->len, MAX_CHOICES); i++)
		g_string_append_printf(list, "%s%.80s", i ? ", " : "", (char *)texts->pdata[i]);
	if (texts->len > MAX_CHOICES)
		g_string_append_printf(list, " and %u more", texts->len - MAX_CHOICES);
	return g_string_free(list, false);
}

static int check_name(GHashTable *offered, const char *what, const char *wanted, const char *run,
		      struct error *err)
{
	if (!wanted || g_hash_table_contains(offered, wanted))
		return 0;
	if (!g_hash_table_size(offered))
		return fail(err, -ESRCH,
			    "there is no %s '%.80s' in run %s, which has none: leave out --%s",
			    what, wanted, run, what);

	guint count;
	g_autofree void **keys = g_hash_table_get_keys_as_array(offered, &count);
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	for (guint i = 0; i < count; i++)
		g_ptr_array_add(names, keys[i]);

	g_autofree char *choices = list_choices(names);

	return fail(err, -ESRCH, "there is no %s '%.80s' in run %s: choose from %s", what, wanted,
		    run, choices);
}

static int compare_numbers(const void *a, const void *b)
{
	return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static bool overlaps(const GArray *list, const struct rank_range *wanted)
{
	for (guint i = 0; i < list->len; i++) {
		const struct rank_range *range = &g_array_index(list, struct rank_range, i);

		if (range->first <= wanted->last && wanted->first <= range->last)
			return true;
	}
	return false;
}

static int check_ranks(struct selector *selector, const char *run, struct error *err)
{
	const GArray *wanted = selector->selection->ranks;
	g_autoptr(GArray) offered = g_array_new(false, false, sizeof(struct rank_range));
	g_autoptr(GArray) missing = g_array_new(false, false, sizeof(struct rank_range));

	g_array_sort(selector->ranks, compare_numbers);
	for (guint i = 0; i < selector->ranks->len; i++)
		rank_list_append(offered, g_array_index(selector->ranks, int64_t, i));
	for (guint i = 0; i < wanted->len; i++)
		if (!overlaps(offered, &g_array_index(wanted, struct rank_range, i)))
			g_array_append_val(missing, g_array_index(wanted, struct rank_range, i));
	if (!missing->len)
		return 0;

	g_autofree char *absent = rank_list_format(missing, MAX_CHOICES);
	g_autofree char *choices = rank_list_format(offered, MAX_CHOICES);

	if (!offered->len)
		return fail(
			err, -ENOENT,
			"there is no rank %s in run %s, whose processes have no ranks: leave out "
			"--ranks",
			absent, run);
	return fail(err, -ENOENT, "there is no rank %s in run %s: choose from %s", absent, run,
		    choices);
}

int selector_check(struct selector *selector, const char *run, struct error *err)
{
	const struct selection *selection = selector->selection;
	int result = check_name(selector->jobs, "job", selection->job, run, err);

	if (!result && !selector->has_found_uid)
		result = check_name(selector->users, "user", selection->user, run, err);
	if (!result)
		result = check_name(selector->worlds, "world", selection->world, run, err);
	if (!result && selection->ranks)
		result = check_ranks(selector, run, err);
	return result;
}

char *selection_format_span(int64_t since_ns, int64_t until_ns)
{
	if (!since_ns && !until_ns)
		return NULL;

	g_autofree char *span =
		moment_format_span(since_ns, until_ns ?: MAX(real_now_ns(), since_ns));

	return g_strconcat(since_ns ? "from " : "until ", span, NULL);
}
