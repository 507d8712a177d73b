#include "output/layout.h"

#include <glib.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

#define ELLIPSIS "…"
#define MAX_KEPT_NESTING 3

static size_t character_width(const char *text)
{
	if (!(*text & 0x80))
		return 1;

	gunichar character = g_utf8_get_char(text);

	return g_unichar_iszerowidth(character) ? 0 : g_unichar_iswide(character) ? 2 : 1;
}

size_t text_width(const char *text)
{
	size_t width = 0;

	for (; *text; text = g_utf8_next_char(text))
		width += character_width(text);
	return width;
}

/* The end of the longest start of text that fits. */
static const char *advance(const char *text, size_t width)
{
	for (; *text && character_width(text) <= width; text = g_utf8_next_char(text))
		width -= character_width(text);
	return text;
}

char *text_abridge(const char *text, size_t width)
{
	size_t rest = text_width(text);

	if (rest <= width)
		return g_strdup(text);

	size_t room = MAX(width, 1) - 1, tail_width = room / 3;
	const char *head_end = advance(text, room - tail_width), *tail = text;

	for (; rest > tail_width; tail = g_utf8_next_char(tail))
		rest -= character_width(tail);
	return g_strdup_printf("%.*s" ELLIPSIS "%s", (int)(head_end - text), text, tail);
}

/* How many bytes at text hold brackets that enclose nothing, as in operator<< and ->. */
static size_t false_brackets(const char *text)
{
	static const char anonymous[] = "(anonymous namespace)", keyword[] = "operator";

	if (g_str_has_prefix(text, anonymous))
		return strlen(anonymous);
	if (g_str_has_prefix(text, keyword))
		return strlen(keyword) + strspn(text + strlen(keyword), "<=>-");
	return g_str_has_prefix(text, "->") ? 2 : 0;
}

/* Leaves out what is inside brackets, once more than kept of them are open. */
static char *collapse(const char *name, const char brackets[2], size_t kept)
{
	GString *text = g_string_new(NULL);
	size_t depth = 0;

	while (*name) {
		size_t length = false_brackets(name);
		bool opens = !length && *name == brackets[0];

		if (!length && *name == brackets[1] && depth)
			depth--;
		length = MAX(length, 1);
		if (depth <= kept)
			g_string_append_len(text, name, length);
		name += length;
		if (opens && depth++ == kept && *name != brackets[1])
			g_string_append(text, ELLIPSIS);
	}
	return g_string_free(text, false);
}

/* Drops scopes from the front, but keeps the last two: a class and its method. */
static char *drop_scopes(const char *name, size_t width)
{
	const char *rest = name, *scope_end;
	size_t rest_width = text_width(name);

	while (rest_width + (rest != name ? strlen("x::") : 0) > width &&
	       (scope_end = strstr(rest, "::")) && strstr(scope_end + 2, "::"))
		for (; rest < scope_end + 2; rest = g_utf8_next_char(rest))
			rest_width -= character_width(rest);
	return g_strconcat(rest == name ? "" : ELLIPSIS "::", rest, NULL);
}

static void replace(char **text, char *shorter)
{
	g_free(*text);
	*text = shorter;
}

char *name_shorten(const char *name, size_t width)
{
	g_autofree char *text = g_strdup(name);

	if (text_width(text) > width)
		replace(&text, collapse(text, "()", 0));
	for (size_t kept = MAX_KEPT_NESTING + 1; kept > 0 && text_width(text) > width; kept--)
		replace(&text, collapse(text, "<>", kept - 1));
	replace(&text, drop_scopes(text, width));
	return text_abridge(text, width);
}

const char *without_directory(const char *command)
{
	const char *slash = memrchr(command, '/', strcspn(command, " "));

	return slash ? slash + 1 : command;
}

char *capitalise(char *text)
{
	*text = g_ascii_toupper(*text);
	return text;
}

/* Breaks at the last space that fits, and inside a word only if there is none. */
static const char *end_of_line(const char *text, size_t width)
{
	const char *limit = advance(text, width);

	if (!*limit)
		return limit;
	for (const char *at = limit; at > text; at--)
		/* A number stays with its unit, or with what it counts. */
		if (*at == ' ' && !g_ascii_isdigit(at[-1]))
			return at;
	return limit;
}

void print_paragraph(FILE *out, size_t indent, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	for (const char *line = text; *line;) {
		size_t margin = line == text ? 0 : indent;
		const char *end = end_of_line(line, PAGE_WIDTH - margin);

		fprintf(out, "%*s%.*s\n", (int)margin, "", (int)(end - line), line);
		line = end + strspn(end, " ");
	}
}
