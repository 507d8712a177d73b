#include "base/text.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

static bool is_printable(gunichar character)
{
	if (!g_unichar_validate(character) || character == 0xfffe || character == 0xffff)
		return false;

	GUnicodeType type = g_unichar_type(character);

	return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT &&
	       type != G_UNICODE_LINE_SEPARATOR && type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

char *text_printable(const char *text)
{
	GString *safe = g_string_new(NULL);

	while (*text) {
		if (g_ascii_isprint(*text)) {
			g_string_append_c(safe, *text++);
		} else if (is_printable(g_utf8_get_char_validated(text, -1))) {
			const char *next = g_utf8_next_char(text);

			g_string_append_len(safe, text, next - text);
			text = next;
		} else {
			g_string_append_printf(safe, "\\x%02x", (unsigned char)*text++);
		}
	}
	return g_string_free(safe, false);
}

char **text_split_at_nuls(const char *text, size_t size)
{
	GPtrArray *strings = g_ptr_array_new();

	for (size_t start = 0; start < size; start += strnlen(text + start, size - start) + 1)
		g_ptr_array_add(strings, g_strndup(text + start, size - start));
	g_ptr_array_add(strings, NULL);
	return (char **)g_ptr_array_free(strings, false);
}
