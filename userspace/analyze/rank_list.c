#include "analyze/rank_list.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define CURE "write ranks and ranges with commas between them, such as 0,4-7"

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

int rank_list_parse(const char *text, GArray **list, struct error *err)
{
	g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct rank_range));
	g_auto(GStrv) items = g_strsplit(text, ",", -1);

	if (!*text)
		return fail(err, -EINVAL, "the rank list is empty: " CURE);
	for (char **item = items; *item; item++) {
		struct rank_range range;

		if (!**item)
			return fail(err, -EINVAL,
				    "the rank list '%.80s' has a comma too many: " CURE, text);
		if (!parse_range(*item, &range))
			return fail(err, -EINVAL,
				    "'%.80s' in the rank list is no rank or range: " CURE, *item);
		if (range.first > range.last)
			return fail(
				err, -EINVAL,
				"the range %.80s in the rank list runs backwards: write %" PRId64
				"-%" PRId64,
				*item, range.last, range.first);
		g_array_append_val(ranges, range);
	}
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
