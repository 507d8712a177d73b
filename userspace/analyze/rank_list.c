#include "analyze/rank_list.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static bool parse_rank(const char *text, int64_t *rank)
{
	guint64 value;

	if (!g_ascii_string_to_unsigned(text, 10, 0, INT32_MAX, &value, NULL))
		return false;
	*rank = value;
	return true;
}

static bool parse_range(const char *text, struct rank_range *range)
{
	const char *dash = strchr(text, '-');
	g_autofree char *first = g_strndup(text, strcspn(text, "-"));

	return parse_rank(first, &range->first) && parse_rank(dash ? dash + 1 : text, &range->last);
}

/* Returns what is wrong with item, or NULL. */
static const char *add_range(GArray *ranges, const char *item)
{
	struct rank_range range;

	if (!*item)
		return "has a comma too many";
	if (!parse_range(item, &range))
		return "has something that is no rank or range";
	if (range.first > range.last)
		return "has a range that runs backwards";
	g_array_append_val(ranges, range);
	return NULL;
}

int rank_list_parse(const char *text, GArray **list, struct error *err)
{
	g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct rank_range));
	g_auto(GStrv) items = g_strsplit(text, ",", -1);
	const char *fault = *text ? NULL : "is empty";

	for (char **item = items; *item && !fault; item++)
		fault = add_range(ranges, *item);
	if (fault)
		return fail(err, -EINVAL, "the rank list '%.200s' %s: write it like 0,4-7", text,
			    fault);
	*list = g_steal_pointer(&ranges);
	return 0;
}

bool rank_list_has(const GArray *list, int64_t rank)
{
	for (guint i = 0; i < list->len; i++) {
		const struct rank_range *range = &g_array_index(list, struct rank_range, i);

		if (rank >= range->first && rank <= range->last)
			return true;
	}
	return false;
}

void rank_list_append(GArray *list, int64_t rank)
{
	struct rank_range single = { rank, rank };
	struct rank_range *last =
		list->len ? &g_array_index(list, struct rank_range, list->len - 1) : NULL;

	if (last && rank - 1 <= last->last)
		last->last = rank;
	else
		g_array_append_val(list, single);
}

char *rank_list_format(const GArray *list, guint max_ranges)
{
	GString *text = g_string_new(NULL);

	for (guint i = 0; i < MIN(list->len, max_ranges); i++) {
		const struct rank_range *range = &g_array_index(list, struct rank_range, i);

		g_string_append_printf(text, "%s%" PRId64, i ? "," : "", range->first);
		if (range->last != range->first)
			g_string_append_printf(text, "-%" PRId64, range->last);
	}
	if (list->len > max_ranges)
		g_string_append(text, ",…");
	return g_string_free(text, false);
}
