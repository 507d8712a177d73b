#include "base/size.h"

#include "damaged_text.h"
#include "fuzz_rounds.h"
#include "known_store.h"

static void sizes_are_read_as_people_write_them(G_GNUC_UNUSED void **state)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} cases[] = { { "1", 1 },	   { "0", 0 },		{ "64k", 65536 },
		      { "64 KiB", 65536 }, { "2MB", 2 << 20 },	{ "1.5g", 3 << 29 },
		      { "100 B", 100 },	   { "1T", 1ULL << 40 } };
	static const char *const unclear[] = { "",    "k",    "-1",  "1.5", "1e3",	  "0x10",
					       "1\n", "1,5k", "1kk", "1 i", "9999999999t" };
	uint64_t bytes;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		assert_true(size_parse(cases[i].text, &bytes));
		assert_int_equal(bytes, cases[i].bytes);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(unclear); i++)
		assert_false(size_parse(unclear[i], &bytes));
}

static void damaged_text_is_refused_or_in_range(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (long round = 0; round < fuzz_rounds(5000); round++) {
		g_autofree char *text = damaged_text(random, "1234.5 GiB");
		uint64_t bytes;

		if (size_parse(text, &bytes))
			assert_true(bytes < 1ULL << 62);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_are_read_as_people_write_them),
		cmocka_unit_test(damaged_text_is_refused_or_in_range),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
