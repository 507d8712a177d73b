#include "base/moment.h"

#include <string.h>

#include "base/clock.h"
#include "base/duration.h"

#define DAY_S 86400
#define LAST_YEAR 2099

static const char pattern[] =
	"^(?:(?<day>&DAY)(?:t|,? +(?:at +)?|$))?"
	"(?:(?<hour>\\d{1,2})(?=:| "
	"*[ap]m)(?::(?<minute>\\d\\d)(?::(?<second>\\d\\d(?:\\.\\d+)?))?)? *(?<half>[ap]m)?"
	" *(?<zone>z|utc|gmt|[+-]\\d\\d(?::?\\d\\d)?)?(?:,? +(?:on +)?(?<later_day>&DAY))?)?$";
static const char day_pattern[] = "\\d{4}[-/]\\d{1,2}[-/]\\d{1,2}|(?:last +)?[a-z]{3,9}";

static const char *const weekdays[] = { "monday", "tuesday",  "wednesday", "thursday",
					"friday", "saturday", "sunday" };

struct reading {
	const char *day;
	int hour, minute;
	double second;
};

static int64_t nanoseconds_of(GDateTime *time)
{
	return g_date_time_to_unix(time) * NS_PER_S + g_date_time_get_microsecond(time) * NS_PER_US;
}

static bool give(GDateTime *time, int64_t *real_ns)
{
	if (!time || g_date_time_to_unix(time) <= 0 || g_date_time_get_year(time) > LAST_YEAR)
		return false;
	*real_ns = nanoseconds_of(time);
	return true;
}

static GDateTime *on_date(const struct reading *reading, GTimeZone *zone, int year, int month,
			  int day)
{
	return g_date_time_new(zone, year, month, day, reading->hour, reading->minute,
			       reading->second);
}

/* By the calendar, so that a change to summer time does not move the hour. */
static GDateTime *days_from(const struct reading *reading, GDateTime *base, int days)
{
	GDate date = { 0 };

	g_date_set_dmy(&date, g_date_time_get_day_of_month(base), g_date_time_get_month(base),
		       g_date_time_get_year(base));
	g_date_set_julian(&date, g_date_get_julian(&date) + days);
	return on_date(reading, g_date_time_get_timezone(base), g_date_get_year(&date),
		       g_date_get_month(&date), g_date_get_day(&date));
}

static GDateTime *not_after(const struct reading *reading, GDateTime *now, int days, int period)
{
	g_autoptr(GDateTime) time = days_from(reading, now, days);

	return time && g_date_time_compare(time, now) > 0 ? days_from(reading, now, days - period)
							  : g_steal_pointer(&time);
}

static GDateTime *on_named_day(const struct reading *reading, GDateTime *now)
{
	bool is_last = g_str_has_prefix(reading->day, "last ");
	const char *name = is_last ? strrchr(reading->day, ' ') + 1 : reading->day;

	if (!is_last && (!strcmp(name, "today") || !strcmp(name, "yesterday")))
		return days_from(reading, now, *name == 't' ? 0 : -1);
	for (int i = 0; i < 7; i++) {
		int back = (g_date_time_get_day_of_week(now) - 1 - i + 7) % 7;

		if (g_str_has_prefix(weekdays[i], name))
			return not_after(reading, now, is_last && !back ? -7 : -back, 7);
	}
	return NULL;
}

static GDateTime *resolve(const struct reading *reading, GDateTime *now, int64_t after_ns)
{
	GTimeZone *zone = g_date_time_get_timezone(now);

	if (g_ascii_isdigit(*reading->day)) {
		g_auto(GStrv) parts = g_strsplit_set(reading->day, "-/", 3);

		return on_date(reading, zone, atoi(parts[0]), atoi(parts[1]), atoi(parts[2]));
	}
	if (*reading->day)
		return on_named_day(reading, now);
	if (!after_ns)
		return not_after(reading, now, 0, 1);

	g_autoptr(GDateTime) utc = g_date_time_new_from_unix_utc(after_ns / NS_PER_S);
	g_autoptr(GDateTime) after = g_date_time_to_timezone(utc, zone);
	g_autoptr(GDateTime) time = days_from(reading, after, 0);

	return time && nanoseconds_of(time) <= after_ns ? days_from(reading, after, 1)
							: g_steal_pointer(&time);
}

static char *part(const GMatchInfo *match, const char *name)
{
	return g_match_info_fetch_named(match, name) ?: g_strdup("");
}

static double number(const GMatchInfo *match, const char *name)
{
	g_autofree char *text = part(match, name);

	return g_ascii_strtod(text, NULL);
}

static GDateTime *read_words(const char *text, GDateTime *now, int64_t after_ns)
{
	g_auto(GStrv) pieces = g_strsplit(pattern, "&DAY", 0);
	g_autofree char *whole = g_strjoinv(day_pattern, pieces);
	g_autoptr(GRegex) regex = g_regex_new(whole, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;

	if (!*text || !g_regex_match(regex, text, 0, &match))
		return NULL;

	g_autofree char *day = part(match, "day"), *later_day = part(match, "later_day");
	g_autofree char *half = part(match, "half"), *zone_name = part(match, "zone");
	struct reading reading = { *day ? day : later_day, (int)number(match, "hour"),
				   (int)number(match, "minute"), number(match, "second") };
	g_autoptr(GTimeZone) zone =
		!*zone_name
			? g_time_zone_ref(g_date_time_get_timezone(now))
			: g_time_zone_new_identifier(g_ascii_isalpha(*zone_name) ? "Z" : zone_name);

	if ((*day && *later_day) || !zone || (*half && (reading.hour < 1 || reading.hour > 12)))
		return NULL;
	if (*half)
		reading.hour = reading.hour % 12 + (*half == 'p' ? 12 : 0);

	g_autoptr(GDateTime) there = g_date_time_to_timezone(now, zone);

	return resolve(&reading, there, after_ns);
}

static bool read_age(char *text, GDateTime *now, int64_t *real_ns)
{
	size_t length = strlen(text) - (g_str_has_suffix(text, "ago") ? strlen("ago") : 0);
	g_autofree char *age = g_strchomp(g_strndup(text, length));
	uint64_t age_ns;

	/* A bare number could as well be an hour of the day. */
	if (!*age || !g_ascii_isalpha(age[strlen(age) - 1]) ||
	    !duration_parse(age + (*age == '-'), &age_ns))
		return false;
	*real_ns = nanoseconds_of(now) - (int64_t)age_ns;
	return true;
}

bool moment_parse(const char *text, GDateTime *now, int64_t after_ns, int64_t *real_ns)
{
	g_autofree char *words = g_strstrip(g_ascii_strdown(text, -1));
	g_autofree char *capitals = g_ascii_strup(words, -1);
	gint64 seconds;

	if (!strcmp(words, "now"))
		return give(now, real_ns);
	if (read_age(words, now, real_ns))
		return true;

	g_autoptr(GDateTime) time =
		*words == '@' && g_ascii_string_to_signed(words + 1, 10, 1, UINT32_MAX, &seconds, NULL)
			? g_date_time_new_from_unix_utc(seconds)
			: read_words(words, now, after_ns)
				  ?: g_date_time_new_from_iso8601(capitals, g_date_time_get_timezone(now));

	return give(time, real_ns);
}

char *moment_format_span(int64_t since_ns, int64_t until_ns)
{
	g_autoptr(GDateTime) since = g_date_time_new_from_unix_local(since_ns / NS_PER_S);
	g_autoptr(GDateTime) until = g_date_time_new_from_unix_local(until_ns / NS_PER_S);
	GTimeSpan offset = g_date_time_get_utc_offset(until);
	bool has_one_zone = g_date_time_get_utc_offset(since) == offset;
	bool has_one_day = until_ns - since_ns < DAY_S * NS_PER_S &&
			   g_date_time_get_day_of_year(since) == g_date_time_get_day_of_year(until);
	g_autofree char *first = g_date_time_format(since, has_one_zone ? "%F %T" : "%F %T %Z");
	g_autofree char *last = g_date_time_format(until, has_one_day ? "%T %Z" : "%F %T %Z");
	g_autofree char *zone = g_date_time_format(until, offset ? " (UTC%:z)" : "");

	return g_strconcat(since_ns ? first : "", since_ns ? " to " : "", last, zone, NULL);
}
