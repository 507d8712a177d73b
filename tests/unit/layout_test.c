#include "output/layout.h"

#include "fuzz_rounds.h"
#include "known_store.h"
#include "output/units.h"

static void figures_have_three_digits_and_a_unit(G_GNUC_UNUSED void **state)
{
	assert_string_equal(format_time(0).text, "0 s");
	assert_string_equal(format_time(999).text, "999 ns");
	assert_string_equal(format_time(999600).text, "1.00 ms");
	assert_string_equal(format_time(9.996e9).text, "10.0 s");
	assert_string_equal(format_time(41.3e9).text, "41.3 s");
	assert_string_equal(format_time(86400e9).text, "86400 s");
	assert_string_equal(format_bytes(1023).text, "1023 B");
	assert_string_equal(format_bytes(3 << 29).text, "1.50 GiB");
	assert_string_equal(format_count(999).text, "999");
	assert_string_equal(format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

static void only_the_whole_is_a_hundred_percent(G_GNUC_UNUSED void **state)
{
	assert_string_equal(format_share(1).text, "100%");
	assert_string_equal(format_share(0.99999).text, "99.9%");
	assert_string_equal(format_share(0.00001).text, "<0.1%");
	assert_string_equal(format_share(0).text, "0%");
}

static void a_name_gives_up_what_matters_least(G_GNUC_UNUSED void **state)
{
	static const char name[] =
		"ns::deep::Grid<std::vector<double>, 3>::step(int, char const*) const";
	static const struct {
		const char *name;
		size_t width;
		const char *expected;
	} cases[] = {
		{ name, 100, name },
		{ name, 60, "ns::deep::Grid<std::vector<double>, 3>::step(…) const" },
		{ name, 50, "ns::deep::Grid<std::vector<…>, 3>::step(…) const" },
		{ name, 35, "ns::deep::Grid<…>::step(…) const" },
		{ name, 26, "…::Grid<…>::step(…) const" },
		{ "Stream<char>::operator<<(long long)", 25, "Stream<…>::operator<<(…)" },
		{ "Functor<a, b, c>::operator()(int)", 26, "Functor<…>::operator()(…)" },
		{ "(anonymous namespace)::f(int, int)", 30, "(anonymous namespace)::f(…)" },
		{ "a_very_long_name_in_plain_c", 10, "a_very…n_c" },
		{ "計算計算計算計算計算", 10, "計算計…算" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *shortened = name_shorten(cases[i].name, cases[i].width);

		assert_string_equal(shortened, cases[i].expected);
	}
}

static char *random_name(GRand *random)
{
	static const char *const pieces[] = { "<", ">", "(",  ")",	 "::",	     "->",  " ",
					      "1", "é", "計", "e\u0301", "operator", "name" };
	GString *name = g_string_new(NULL);

	for (int i = g_rand_int_range(random, 0, 150); i > 0; i--)
		g_string_append(name, pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
	return g_string_free(name, false);
}

static void any_name_fits_and_is_untouched_if_it_did(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);

	for (long round = 0; round < fuzz_rounds(3000); round++) {
		g_autofree char *name = random_name(random);
		size_t width = g_rand_int_range(random, 1, PAGE_WIDTH);
		g_autofree char *shortened = name_shorten(name, width);

		assert_true(g_utf8_validate(shortened, -1, NULL));
		assert_true(text_width(shortened) <= width);
		if (text_width(name) <= width)
			assert_string_equal(shortened, name);
	}
}

static char *without_space(const char *text)
{
	g_auto(GStrv) words = g_strsplit_set(text, " \n", -1);

	return g_strjoinv("", words);
}

static void wrapping_fits_and_loses_nothing(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(4);

	for (long round = 0; round < fuzz_rounds(1000); round++) {
		g_autofree char *text = random_name(random);
		g_autofree char *page = NULL;
		size_t size;
		FILE *out = open_memstream(&page, &size);

		print_paragraph(out, 2, "%s", text);
		fclose(out);
		assert_fits_terminal(page);

		g_autofree char *before = without_space(text);
		g_autofree char *after = without_space(page);

		assert_string_equal(before, after);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(figures_have_three_digits_and_a_unit),
		cmocka_unit_test(only_the_whole_is_a_hundred_percent),
		cmocka_unit_test(a_name_gives_up_what_matters_least),
		cmocka_unit_test(any_name_fits_and_is_untouched_if_it_did),
		cmocka_unit_test(wrapping_fits_and_loses_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
