#include "base/duration.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"

#define DIGITS "0123456789"
#define LONGEST_S (3653 * 86400.0)

static const struct {
	const char *name;
	double seconds;
} units[] = {
	{ "ms", 1e-3 }, { "s", 1 },	  { "sec", 1 },	   { "second", 1 },    { "m", 60 },
	{ "min", 60 },	{ "minute", 60 }, { "h", 3600 },   { "hr", 3600 },     { "hour", 3600 },
	{ "d", 86400 }, { "day", 86400 }, { "w", 604800 }, { "week", 604800 },
};

static bool names_unit(const char *word, const char *name)
{
	size_t length = strlen(name);

	return !g_ascii_strncasecmp(word, name, length) &&
	       (!word[length] || (length > 2 && !g_ascii_strcasecmp(word + length, "s")));
}

/* Moves text past a number and its unit. Returns their seconds, or NAN. */
static double take_part(const char **text, bool is_first)
{
	size_t length = strspn(*text, DIGITS ".");
	g_autofree char *digits = g_strndup(*text, length);
	g_autofree char *unit = g_strndup(*text + length, strcspn(*text + length, DIGITS "."));
	char *end;
	double number = g_ascii_strtod(digits, &end);

	*text += length + strlen(unit);
	if (!length || *end)
		return NAN;
	if (is_first && !*g_strstrip(unit) && !**text)
		return number;
	for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
		if (names_unit(g_strstrip(unit), units[i].name))
			return number * units[i].seconds;
	return NAN;
}

bool duration_parse(const char *text, uint64_t *duration_ns)
{
	double seconds = take_part(&text, true);

	while (*text)
		seconds += take_part(&text, false);
	if (!(seconds >= 1e-3 && seconds <= LONGEST_S))
		return false;
	*duration_ns = llround(seconds * NS_PER_S);
	return true;
}
