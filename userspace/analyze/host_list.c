#include "analyze/host_list.h"

#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#define MAX_DIGITS 18

/* Moves *text past it. Returns how many digits it has, or 0 if there is none. */
static int read_number(const char **text, uint64_t *number)
{
	size_t digits = strspn(*text, G_CSET_DIGITS);

	*number = g_ascii_strtoull(*text, NULL, 10);
	*text += digits;
	return digits > MAX_DIGITS ? 0 : (int)digits;
}

static const char *expand_name(const char *text, GString *name, GPtrArray *hosts);

/* text follows a bracket. The first number of a range gives the width of all. */
static const char *expand_ranges(const char *text, GString *name, GPtrArray *hosts)
{
	const char *closing = strchr(text, ']'), *end = NULL;
	size_t length = name->len;

	while (closing && text <= closing) {
		uint64_t first, last;
		int width = read_number(&text, &first);

		last = first;
		if (*text == '-' && (text++, !read_number(&text, &last)))
			return NULL;
		if (!width || first > last || (*text != ',' && text != closing))
			return NULL;
		for (uint64_t number = first; number <= last; number++) {
			g_string_truncate(name, length);
			g_string_append_printf(name, "%0*" PRIu64, width, number);
			if (!(end = expand_name(closing + 1, name, hosts)))
				return NULL;
		}
		text++;
	}
	return end;
}

/* Adds each host that begins with name and goes on as text says. Returns its end, or NULL. */
static const char *expand_name(const char *text, GString *name, GPtrArray *hosts)
{
	size_t length = strcspn(text, ",[] ");

	if (name->len + length > HOST_LIST_MAX_NAME || hosts->len == HOST_LIST_MAX_HOSTS)
		return NULL;
	g_string_append_len(name, text, (gssize)length);
	text += length;
	if (*text == '[')
		return expand_ranges(text + 1, name, hosts);
	if (*text == ']')
		return NULL;
	if (name->len)
		g_ptr_array_add(hosts, g_strdup(name->str));
	return text;
}

GPtrArray *host_list_expand(const char *text)
{
	g_autoptr(GPtrArray) hosts = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GString) name = g_string_new(NULL);

	while (*text) {
		if (!(text = expand_name(text, g_string_truncate(name, 0), hosts)))
			return NULL;
		text += *text != '\0';
	}
	return g_steal_pointer(&hosts);
}

/* The length of what comes before the digits at its end. */
static size_t stem_of(const char *host)
{
	size_t length = strlen(host), stem = length;

	while (stem && g_ascii_isdigit(host[stem - 1]) && length - stem < MAX_DIGITS)
		stem--;
	return stem;
}

static bool have_one_stem(const char *a, const char *b)
{
	size_t stem = stem_of(a);

	return a[stem] && stem == stem_of(b) && b[stem] && !strncmp(a, b, stem);
}

static bool is_followed_by(const char *host, const char *next)
{
	const char *digits = host + stem_of(host);
	char expected[MAX_DIGITS + 2];

	g_snprintf(expected, sizeof(expected), "%0*" PRIu64, (int)strlen(digits),
		   (uint64_t)g_ascii_strtoull(digits, NULL, 10) + 1);
	return have_one_stem(host, next) && !strcmp(next + (digits - host), expected);
}

char *host_list_format(const GPtrArray *hosts, guint max_ranges)
{
	const char *const *names = (const void *)hosts->pdata;
	GString *text = g_string_new(NULL);
	bool is_open = false;
	guint first = 0;

	for (guint ranges = 0; first < hosts->len && ranges < max_ranges; ranges++) {
		size_t stem = stem_of(names[first]);
		guint end = first + 1;

		while (end < hosts->len && is_followed_by(names[end - 1], names[end]))
			end++;

		bool goes_on = end < hosts->len && ranges + 1 < max_ranges &&
			       have_one_stem(names[first], names[end]);

		g_string_append(text, first ? "," : "");
		if (!is_open) {
			is_open = goes_on || end - first > 1;
			g_string_append_printf(text, "%.*s%s", (int)stem, names[first],
					       is_open ? "[" : "");
		}
		g_string_append(text, names[first] + stem);
		if (end - first > 1)
			g_string_append_printf(text, "-%s", names[end - 1] + stem);
		g_string_append(text, is_open && !goes_on ? "]" : "");
		is_open = goes_on;
		first = end;
	}
	g_string_append(text, first < hosts->len ? ",…" : "");
	return g_string_free(text, false);
}
