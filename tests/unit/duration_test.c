#include "base/duration.h"

#include "base/clock.h"
#include "damaged_text.h"
#include "fuzz_rounds.h"
#include "known_store.h"

static void times_are_read_as_people_write_them(G_GNUC_UNUSED void **state)
{
	static const struct {
		const char *text;
		int64_t ms;
	} cases[] = { { "30", 30000 },	  { "30s", 30000 },	  { "0.5", 500 },
		      { ".25s", 250 },	  { "500ms", 500 },	  { "1.5m", 90000 },
		      { "2min", 120000 }, { "30 s", 30000 },	  { "1h30m", 5400000 },
		      { "1H", 3600000 },  { "1h 1sec", 3601000 }, { "2d", 172800000 } };

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		uint64_t duration_ns;

		assert_true(duration_parse(cases[i].text, &duration_ns));
		assert_int_equal(duration_ns, cases[i].ms * NS_PER_MS);
	}
}

static void what_is_unclear_is_refused(G_GNUC_UNUSED void **state)
{
	static const char *const cases[] = { "",    "0",     "0s",   "-1",  "s",     ".",    "1..2",
					     "1e3", "1h30",  "1:30", "inf", "nan",   "0x10", "1,5s",
					     "1us", "9999d", "3 4",  "5sm", "0.0001" };
	uint64_t duration_ns;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_false(duration_parse(cases[i], &duration_ns));
}

static void damaged_text_is_refused_or_in_range(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (long round = 0; round < fuzz_rounds(20000); round++) {
		g_autofree char *text = damaged_text(random, "1d2.5h30m15s250ms");
		uint64_t duration_ns;

		if (duration_parse(text, &duration_ns))
			assert_in_range(duration_ns, NS_PER_MS, 3653 * (86400 * NS_PER_S));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(times_are_read_as_people_write_them),
		cmocka_unit_test(what_is_unclear_is_refused),
		cmocka_unit_test(damaged_text_is_refused_or_in_range),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
