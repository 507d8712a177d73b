#include "collect/trace_format.h"

#include <glib.h>
#include <string.h>

/* The kernel's PERF_MAX_TRACE_SIZE. */
#define RECORD_BYTES_MAX 8192

/* The groups of the first line that matches, for g_strfreev(), or NULL. */
static char **match_line(const char *pattern, const char *text)
{
	g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;

	return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch_all(match) : NULL;
}

uint32_t trace_format_id(const char *format)
{
	g_auto(GStrv) groups = match_line("^ID: ([0-9]{1,9})$", format);

	return groups ? g_ascii_strtoull(groups[1], NULL, 10) : 0;
}

bool trace_format_field(const char *format, const char *name, struct field_place *place)
{
	g_autofree char *pattern = g_strdup_printf(
		"^\tfield:([^;\n]*[ *])\\Q%s\\E;\toffset:([0-9]{1,4});\tsize:([1248]);", name);
	g_auto(GStrv) groups = match_line(pattern, format);

	if (!groups)
		return false;

	struct field_place found = { .offset = g_ascii_strtoull(groups[2], NULL, 10),
				     .size = g_ascii_digit_value(groups[3][0]),
				     .is_data_loc = g_str_has_prefix(groups[1], "__data_loc ") };

	if (found.offset + found.size > RECORD_BYTES_MAX || strstr(groups[1], "__rel_loc") ||
	    (found.is_data_loc && found.size != sizeof(uint32_t)))
		return false;
	*place = found;
	return true;
}
