#include "base/moment.h"

#include "base/clock.h"
#include "damaged_text.h"
#include "fuzz_rounds.h"
#include "known_store.h"

#define ZONE "Europe/Berlin"
#define FRIDAY "2026-12-25T10:30:00"

static GDateTime *at(const char *text)
{
	g_autoptr(GTimeZone) zone = g_time_zone_new_identifier(ZONE);

	assert_non_null(zone);
	return g_date_time_new_from_iso8601(text, zone);
}

static int64_t nanoseconds_at(const char *text)
{
	g_autoptr(GDateTime) time = text ? at(text) : NULL;

	return time ? g_date_time_to_unix(time) * NS_PER_S +
			       g_date_time_get_microsecond(time) * NS_PER_US
		    : 0;
}

static const struct {
	const char *text, *meant, *now, *after;
} cases[] = {
	/* clang-format off */
	{ "03:00", "2026-12-25T03:00:00", NULL, NULL },
	{ " 3:00:15.5 ", "2026-12-25T03:00:15.5", NULL, NULL },
	{ "23:00", "2026-12-24T23:00:00", NULL, NULL },
	{ "3 PM", "2026-12-24T15:00:00", NULL, NULL },
	{ "12:05am", "2026-12-25T00:05:00", NULL, NULL },
	{ "03:00 UTC", "2026-12-25T04:00:00", NULL, NULL },
	{ "01:00", "2026-12-23T01:00:00", NULL, "2026-12-22T23:00:00" },
	{ "11:00", "2026-12-25T11:00:00", NULL, "2026-12-25T10:00:00" },
	{ "2026-12-24", "2026-12-24T00:00:00", NULL, NULL },
	{ "2026-12-24 03:00", "2026-12-24T03:00:00", NULL, NULL },
	{ "2026/7/4 3:00", "2026-07-04T01:00:00Z", NULL, NULL },
	{ "2026-12-24T03:00", "2026-12-24T03:00:00", NULL, NULL },
	{ "2026-12-24T03:00:00.250Z", "2026-12-24T04:00:00.25", NULL, NULL },
	{ "2026-12-24 03:00:00 -0500", "2026-12-24T09:00:00", NULL, NULL },
	{ "20261224T030000Z", "2026-12-24T04:00:00", NULL, NULL },
	{ "2026-W52-4T03:00:00", "2026-12-24T03:00:00", NULL, NULL },
	{ "Now", FRIDAY, NULL, NULL },
	{ "today", "2026-12-25T00:00:00", NULL, NULL },
	{ "yesterday at 3am", "2026-12-24T03:00:00", NULL, NULL },
	{ "03:00 last Tuesday", "2026-12-22T03:00:00", NULL, NULL },
	{ "tue, 03:00", "2026-12-22T03:00:00", NULL, NULL },
	{ "friday 09:00", "2026-12-25T09:00:00", NULL, NULL },
	{ "friday 11:00", "2026-12-18T11:00:00", NULL, NULL },
	{ "last friday 09:00", "2026-12-18T09:00:00", NULL, NULL },
	{ "2h ago", "2026-12-25T08:30:00", NULL, NULL },
	{ "1 hour 30 minutes ago", "2026-12-25T09:00:00", NULL, NULL },
	{ "-2 weeks", "2026-12-11T10:30:00", NULL, NULL },
	{ "7d", "2026-12-18T10:30:00", NULL, NULL },
	{ "@1798000000", "2026-12-23T04:26:40Z", NULL, NULL },
	/* Summer time ended in between. */
	{ "yesterday 12:00", "2026-10-24T10:00:00Z", "2026-10-25T12:00:00", NULL },
	{ "1d ago", "2026-10-24T11:00:00Z", "2026-10-25T12:00:00", NULL },
	/* clang-format on */
};

static void times_are_read_as_people_type_them(G_GNUC_UNUSED void **state)
{
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GDateTime) now = at(cases[i].now ?: FRIDAY);
		int64_t real_ns = 0;

		moment_parse(cases[i].text, now, nanoseconds_at(cases[i].after), &real_ns);
		assert_string_equal(real_ns == nanoseconds_at(cases[i].meant) ? "" : cases[i].text,
				    "");
	}
}

static void what_is_unclear_is_refused(G_GNUC_UNUSED void **state)
{
	static const char *const texts[] = {
		"",	      "3",	    "ago",	  "3 ago",	"24:00",
		"03:60",      "13pm",	    "12/24/2026", "24.12.2026", "2026-02-30",
		"1969-01-01", "9999-01-01", "tomorrow",	  "last today", "monday 03:00 tuesday",
		"03:00 +99",  "@",	    "@-1",	  "03:00 EST"
	};
	g_autoptr(GDateTime) now = at(FRIDAY);

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		assert_string_equal(
			moment_parse(texts[i], now, 0, &(int64_t){ 0 }) ? texts[i] : "-", "-");
}

static void a_span_is_stated_with_its_zone(G_GNUC_UNUSED void **state)
{
	g_setenv("TZ", ZONE, true);

	g_autofree char *short_one =
		moment_format_span(nanoseconds_at("2026-12-25T03:00:00"), nanoseconds_at(FRIDAY));
	g_autofree char *long_one =
		moment_format_span(nanoseconds_at("2026-07-01T03:00:00"), nanoseconds_at(FRIDAY));

	assert_string_equal(short_one, "2026-12-25 03:00:00 to 10:30:00 CET (UTC+01:00)");
	assert_string_equal(long_one,
			    "2026-07-01 03:00:00 CEST to 2026-12-25 10:30:00 CET (UTC+01:00)");
}

static void damaged_text_is_refused_or_in_range(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GDateTime) now = at(FRIDAY);

	for (long round = 0; round < fuzz_rounds(3000); round++) {
		g_autofree char *text =
			damaged_text(random, cases[round % G_N_ELEMENTS(cases)].text);
		int64_t real_ns;

		if (moment_parse(text, now, round % 2 * nanoseconds_at(FRIDAY), &real_ns))
			assert_in_range(real_ns, 1, nanoseconds_at("2100-01-02T00:00:00"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(times_are_read_as_people_type_them),
		cmocka_unit_test(what_is_unclear_is_refused),
		cmocka_unit_test(a_span_is_stated_with_its_zone),
		cmocka_unit_test(damaged_text_is_refused_or_in_range),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
