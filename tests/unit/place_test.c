#include "process/place.h"

#include "damaged_text.h"
#include "fuzz_rounds.h"
#include "known_store.h"

static void slurms_counts_of_tasks_are_read(G_GNUC_UNUSED void **state)
{
	static const struct {
		const char *text;
		int node, tasks;
	} cases[] = { { "4", 0, 4 },	     { "4", 1, -1 },	    { "4(x2),3", 1, 4 },
		      { "4(x2),3", 2, 3 },   { "4(x2),3", 3, -1 },  { "1,2(x3),5", 4, 5 },
		      { "", 0, -1 },	     { "4(x", 0, -1 },	    { "4(x2", 0, -1 },
		      { "4x", 0, -1 },	     { "-4", 0, -1 },	    { "99999999999", 0, -1 } };

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_int_equal(place_parse_tasks(cases[i].text, cases[i].node), cases[i].tasks);
}

static void damaged_counts_are_refused_or_in_the_text(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (long round = 0; round < fuzz_rounds(20000); round++) {
		g_autofree char *text = damaged_text(random, "128(x3),64,7(x12)");
		int tasks = place_parse_tasks(text, g_rand_int_range(random, 0, 20));
		g_autofree char *digits = g_strdup_printf("%d", tasks);

		assert_true(tasks == -1 || strstr(text, digits));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(slurms_counts_of_tasks_are_read),
		cmocka_unit_test(damaged_counts_are_refused_or_in_the_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
