#include "analyze/rank_list.h"

#include <string.h>

#include "fuzz_rounds.h"
#include "known_store.h"

#define MAX_RANK 64

static void a_list_holds_just_its_ranks(G_GNUC_UNUSED void **state)
{
	g_autoptr(GArray) list = NULL;

	assert_int_equal(rank_list_parse("9,0,4-7,5,2147483647", &list, NULL), 0);
	for (int rank = -1; rank < 12; rank++)
		assert_int_equal(rank_list_has(list, rank),
				 rank == 0 || rank == 9 || (rank >= 4 && rank <= 7));
	assert_true(rank_list_has(list, INT32_MAX));
}

static void a_malformed_list_gets_the_cause_and_an_example(G_GNUC_UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "", "is empty" },	{ "1,", "comma" },	     { "1,,2", "comma" },
		{ "3-1", "backwards" }, { "-1", "no rank" },	     { "1-", "no rank" },
		{ "1-2-3", "no rank" }, { "+1", "no rank" },	     { " 1", "no rank" },
		{ "0x1", "no rank" },	{ "2147483648", "no rank" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		GArray *list = NULL;
		struct error err;

		assert_true(rank_list_parse(cases[i][0], &list, &err) < 0);
		assert_null(list);
		assert_says(err.text, cases[i][1]);
		assert_says(err.text, "0,4-7");
	}
}

static void any_set_survives_writing_and_parsing(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (long round = 0; round < fuzz_rounds(2000); round++) {
		uint64_t set = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random) | 1 << 9;
		g_autoptr(GArray) written = g_array_new(false, false, sizeof(struct rank_range));
		g_autoptr(GArray) parsed = NULL;

		for (int rank = 0; rank < MAX_RANK; rank++)
			if (set >> rank & 1)
				rank_list_append(written, rank);

		g_autofree char *text = rank_list_format(written, MAX_RANK);

		assert_int_equal(rank_list_parse(text, &parsed, NULL), 0);
		assert_int_equal(parsed->len, __builtin_popcountll(set & ~(set << 1)));
		for (int rank = 0; rank < MAX_RANK; rank++)
			assert_int_equal(rank_list_has(parsed, rank), set >> rank & 1);
	}
}

static void only_what_the_grammar_allows_is_accepted(G_GNUC_UNUSED void **state)
{
	static const char alphabet[] = "0119,,-- +x\n\xff";
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	g_autoptr(GRegex) grammar =
		g_regex_new("\\A\\d+(-\\d+)?(,\\d+(-\\d+)?)*\\z", G_REGEX_RAW, 0, NULL);

	for (long round = 0; round < fuzz_rounds(20000); round++) {
		g_autoptr(GArray) list = NULL;
		char text[9] = { 0 };
		struct error err;

		for (int i = g_rand_int_range(random, 0, sizeof(text)); i > 0; i--)
			text[i - 1] = alphabet[g_rand_int_range(random, 0, strlen(alphabet))];

		bool is_accepted = rank_list_parse(text, &list, &err) == 0;

		if (g_regex_match(grammar, text, 0, NULL))
			assert_true(is_accepted || strstr(err.text, "backwards"));
		else
			assert_false(is_accepted);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_list_holds_just_its_ranks),
		cmocka_unit_test(a_malformed_list_gets_the_cause_and_an_example),
		cmocka_unit_test(any_set_survives_writing_and_parsing),
		cmocka_unit_test(only_what_the_grammar_allows_is_accepted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
