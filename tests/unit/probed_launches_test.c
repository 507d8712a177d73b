/* probed_launches_test.c - kernels' symbols from CUDA's stubs, and Level Zero's command lists. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "binary/kernel_symbols.h"
#include "collect/probe_lists.h"
#include "fuzz_rounds.h"

#include <cmocka.h>

#define LISTS 3
#define KERNELS 4

/* From nvcc 13 and 12, and the last two from Clang. */
static const struct {
	const char *stub, *kernel;
} stubs[] = {
	{ "_Z34__device_stub__Z10vector_addlPfPKflPfPKf", "_Z10vector_addlPfPKf" },
	{ "_ZL46__device_stub__ZN7physics7stencilIfLi2EEEvlPT_lPf",
	  "_ZN7physics7stencilIfLi2EEEvlPT_" },
	{ "_ZZ25__device_stub__Z7plain_cllE8__handle", "_Z7plain_cl" },
	{ "_Z25__device_stub__vector_addPf", "_Z10vector_addPf" },
	{ "__device_stub__plain_c", "plain_c" },
};

static void a_stub_gives_its_kernels_symbol(void **state G_GNUC_UNUSED)
{
	for (size_t i = 0; i < G_N_ELEMENTS(stubs); i++) {
		g_autofree char *kernel = kernel_symbol_of_stub(stubs[i].stub);

		assert_string_equal(kernel, stubs[i].kernel);
	}
	assert_null(kernel_symbol_of_stub("_Z10vector_addPf"));
	assert_null(kernel_symbol_of_stub("_Z99__device_stub__Z3cut"));
	assert_null(kernel_symbol_of_stub("_Z99999999999999999999999__device_stub__Z3addv"));
}

static void a_damaged_stub_gives_a_shorter_symbol_or_none(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (long round = 0; round < fuzz_rounds(5000); round++) {
		g_autofree char *text = g_strdup(stubs[round % G_N_ELEMENTS(stubs)].stub);
		size_t length = strlen(text);

		for (int left = g_rand_int_range(random, 1, 4); left; left--)
			text[g_rand_int(random) % length] = "0129ZN_"[g_rand_int(random) % 8];

		g_autofree char *stub = g_strdup(text), *kernel = kernel_symbol_of_stub(stub);

		assert_true(!kernel || strlen(kernel) < strlen(stub));
	}
}

static void add_up(void *counts, const struct launch_text *text, uint32_t count)
{
	((uint64_t *)counts)[*text->name - 'a'] += count;
}

/* List 0 is immediate. The creation of list 2 is not seen. */
static void counts_are_those_of_what_ran(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (long round = 0; round < fuzz_rounds(200); round++) {
		uint64_t held[LISTS][KERNELS] = { 0 }, ran[KERNELS] = { 0 };
		uint64_t counted[KERNELS] = { 0 };
		struct probe_lists *lists = probe_lists_new();
		bool old_one_is_reset = false, old_one_has_run = false;

		probe_lists_create(lists, 1, true);
		probe_lists_create(lists, 2, false);
		for (int step = 0; step <= 60; step++) {
			int list = step < 60 ? g_rand_int_range(random, 0, LISTS) : 2;
			int choice = step < 60 ? g_rand_int_range(random, 0, KERNELS + 2) : KERNELS;
			const char name[] = { (char)('a' + choice), '\0' };

			if (choice < KERNELS) {
				counted[choice] += probe_lists_append(
					lists, list + 1, &(struct launch_text){ name, "8", NULL });
				(list ? held[list] : ran)[choice]++;
			} else if (choice == KERNELS && list) {
				assert_int_equal(
					probe_lists_execute(lists, list + 1, add_up, counted),
					list == 1 || old_one_is_reset);
				for (int i = 0; i < KERNELS; i++)
					ran[i] += held[list][i];
				old_one_has_run |= list == 2;
			} else if (list == 1 || (list == 2 && old_one_has_run)) {
				probe_lists_reset(lists, list + 1);
				memset(held[list], 0, sizeof(held[list]));
				old_one_is_reset |= list == 2;
			}
		}
		assert_memory_equal(counted, ran, sizeof(ran));
		probe_lists_free(lists);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_stub_gives_its_kernels_symbol),
		cmocka_unit_test(a_damaged_stub_gives_a_shorter_symbol_or_none),
		cmocka_unit_test(counts_are_those_of_what_ran),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
