#include "output/rank_names.h"

#include <inttypes.h>

#include "analyze/rank_list.h"
#include "output/headline.h"
#include "output/layout.h"
#include "output/units.h"

#define MAX_RANGES 8
#define MAX_PROGRAM_WIDTH 40

static char *process_names(const struct profile *profile, const GPtrArray *ranks)
{
	const struct rank *first = ranks->pdata[0];
	g_autofree char *program = text_abridge(first->application->name, MAX_PROGRAM_WIDTH);
	GString *text = g_string_new("process ");

	if (first->application->pid >= 0)
		g_string_append_printf(text, "%" PRId64 " ", first->application->pid);
	g_string_append_printf(text, "(%s", program);
	if (profile->users->len > 1 && first->job->user)
		g_string_append_printf(text, ", of %s", user_name(first->job));
	g_string_append_c(text, ')');
	if (ranks->len > 1)
		g_string_append_printf(text, " and %s",
				       format_counted(ranks->len - 1, "other", "others").text);
	return g_string_free(text, false);
}

char *rank_names(const struct profile *profile, const GPtrArray *ranks)
{
	const struct rank *first = ranks->pdata[0];

	if (first->number == NO_RANK)
		return process_names(profile, ranks);

	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct rank_range));

	for (guint i = 0; i < ranks->len; i++)
		rank_list_append(list, ((const struct rank *)ranks->pdata[i])->number);

	g_autofree char *numbers = rank_list_format(list, MAX_RANGES);
	g_autofree char *world = headline_world(profile, first);

	return g_strconcat(ranks->len == 1 ? "rank " : "ranks ", numbers, world ? " in " : "",
			   world, NULL);
}

char *rank_name(const struct profile *profile, const struct rank *rank)
{
	g_autoptr(GPtrArray) one = g_ptr_array_new();

	g_ptr_array_add(one, (void *)rank);
	return rank_names(profile, one);
}
