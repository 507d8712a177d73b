/* Slurm's host lists are read as scontrol reads them, and written so that they read the same. */
#include <string.h>

#include "analyze/host_list.h"
#include "fuzz_rounds.h"
#include "store_fixture.h"

static char *joined(const GPtrArray *hosts)
{
	GString *text = g_string_new(NULL);

	for (guint i = 0; i < hosts->len; i++)
		g_string_append_printf(text, "%s%s", i ? " " : "", (char *)hosts->pdata[i]);
	return g_string_free(text, false);
}

static void lists_expand_and_are_written_again(G_GNUC_UNUSED void **state)
{
	static const char *const cases[][3] = {
		{ "n[01-04,7],gpu1", "n01 n02 n03 n04 n7 gpu1", "n[01-04,7],gpu1" },
		{ "n[8-11]", "n8 n9 n10 n11", "n[8-11]" },
		{ "n[099-100]", "n099 n100", "n[099-100]" },
		{ "r[1-2]n[1,3]", "r1n1 r1n3 r2n1 r2n3", "r1n[1,3],r2n[1,3]" },
		{ "a[1-2].x,login", "a1.x a2.x login", "a1.x,a2.x,login" },
		{ "", "", "" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GPtrArray) hosts = host_list_expand(cases[i][0]);
		g_autofree char *names = joined(hosts);
		g_autofree char *list = host_list_format(hosts, G_MAXUINT);

		assert_string_equal(names, cases[i][1]);
		assert_string_equal(list, cases[i][2]);
	}

	g_autoptr(GPtrArray) hosts = host_list_expand("n[1-3,5,7],m");
	g_autofree char *abridged = host_list_format(hosts, 2);

	assert_string_equal(abridged, "n[1-3,5],…");
}

static void what_is_malformed_or_endless_is_refused(G_GNUC_UNUSED void **state)
{
	static const char *const cases[] = { "n[",
					     "n]",
					     "n[]",
					     "n[1-]",
					     "n[2-1]",
					     "n[1,]",
					     "n[a]",
					     "n[[1]]",
					     "n[1-2-3]",
					     "n[0-99999999999999999999]",
					     "n[0-999]m[0-999999999]" };

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_null(host_list_expand(cases[i]));
}

static void any_list_survives_a_round_trip(G_GNUC_UNUSED void **state)
{
	static const char *const tokens[] = { "n", "g", "0", "1",     "9",	   ",",
					      "-", "[", "]", "[1-3]", "[08-10,0]", "[9,10]" };
	g_autoptr(GRand) random = g_rand_new_with_seed(6);
	long rounds = fuzz_rounds(5000), readable = 0;

	for (long round = 0; round < rounds; round++) {
		g_autoptr(GString) text = g_string_new(NULL);

		for (int i = g_rand_int_range(random, 1, 8); i > 0; i--)
			g_string_append(text,
					tokens[g_rand_int_range(random, 0, G_N_ELEMENTS(tokens))]);

		g_autoptr(GPtrArray) hosts = host_list_expand(text->str);

		if (!hosts)
			continue;

		g_autofree char *list = host_list_format(hosts, G_MAXUINT);
		g_autoptr(GPtrArray) again = host_list_expand(list);
		g_autofree char *before = joined(hosts);
		g_autofree char *after = joined(again);

		assert_string_equal(after, before);
		readable++;
	}
	assert_true(readable > rounds / 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lists_expand_and_are_written_again),
		cmocka_unit_test(what_is_malformed_or_endless_is_refused),
		cmocka_unit_test(any_list_survives_a_round_trip),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
