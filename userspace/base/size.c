#include "base/size.h"

#include <glib.h>
#include <math.h>
#include <string.h>

bool size_parse(const char *text, uint64_t *bytes)
{
	static const char units[] = "kmgt";
	g_autoptr(GRegex) form =
		g_regex_new("^([0-9]{1,19}(?:\\.[0-9]{1,9})?) ?(?:([kmgt])(?:i?b)?|b)?$",
			    G_REGEX_CASELESS | G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;

	if (!g_regex_match(form, text, 0, &match))
		return false;

	g_auto(GStrv) parts = g_match_info_fetch_all(match);
	int power = parts[2] ? (int)(strchr(units, g_ascii_tolower(*parts[2])) - units) + 1 : 0;
	double value = ldexp(g_ascii_strtod(parts[1], NULL), 10 * power);

	if (value >= 0x1p62 || (!power && value != floor(value)))
		return false;
	*bytes = (uint64_t)value;
	return true;
}
