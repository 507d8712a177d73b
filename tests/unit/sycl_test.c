/* sycl_test.c - names and ranges of SYCL kernels. The symbols are as DPC++ 2025.3 makes them. */
#include <setjmp.h>
#include <stdarg.h>

#include "agent/sycl_range.h"
#include "analyze/sycl_names.h"
#include "damaged_text.h"
#include "fuzz_rounds.h"

#include <cmocka.h>

#define WRAPPED_PRIME "_ZTSN4sycl3_V16detail19__pf_kernel_wrapperI5PrimeEE"
#define KERNEL ((void *)0x1000)

static const struct {
	const char *symbol, *name;
} names[] = {
	{ "_ZTS6VecAdd", "VecAdd" },
	{ "_ZTSN3app5ScaleIfLi3EEE", "app::Scale<float, 3>" },
	{ WRAPPED_PRIME, "Prime" },
	{ "_ZTSZZ4mainENKUlRN4sycl3_V17handlerEE0_clES2_EUlNS0_2idILi1EEEE_",
	  "main::{lambda#2}::{lambda#1}" },
	{ "_ZTSN4sycl3_V16detail19__pf_kernel_wrapperIZZ4mainENKUlRNS0_7handlerEE_clES4_E6InlineEE",
	  "main::Inline" },
	{ "_ZTSN4sycl3_V16detail18RoundedRangeKernelINS0_4itemILi1ELb1EEELi1EZZ4mainENKUlRNS0_7"
	  "handlerEE1_clES6_EUlNS0_2idILi1EEEE_EE",
	  "main::{lambda#3}::{lambda#1}" },
	{ "_ZTSN4sycl3_V16detail9reduction7MainKrnI3SumLNS2_8strategyE1EJNS0_8accessorIiLi1ELNS0_6"
	  "access4modeE1026ELNS7_6targetE2014ELNS7_11placeholderE0ENS0_3ext6oneapi22"
	  "accessor_property_listIJEEEEEEEE",
	  "Sum" },
	/* On CUDA and HIP, for a launch with an offset. */
	{ "_ZTS6VecAdd_with_offset", "VecAdd" },
	{ "_ZTS13K_with_offset", "K_with_offset" },
	/* Before 2023. */
	{ "_ZTSN2cl4sycl6detail19__pf_kernel_wrapperI5PrimeEE", "Prime" },
	/* The user's own, which only looks like the runtime's. */
	{ "_ZTSN3app19__pf_kernel_wrapperI5PrimeEE", "app::__pf_kernel_wrapper<Prime>" },
	{ "_ZTSZN12_GLOBAL__N_13runIfEEvRN4sycl3_V15queueEE4Step",
	  "(anonymous namespace)::run<float>::Step" },
};

static void kernels_read_as_they_were_written(void **state G_GNUC_UNUSED)
{
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		g_autofree char *name = sycl_kernel_name(names[i].symbol);

		assert_non_null(name);
		assert_string_equal(name, names[i].name);
	}
	assert_null(sycl_kernel_name("vector_add"));
	assert_null(sycl_kernel_name("_Z6vecAddPf"));
	assert_null(sycl_kernel_name("_ZTS"));
}

static void a_damaged_symbol_gives_a_name_or_none(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(7);

	for (long round = 0; round < fuzz_rounds(5000); round++) {
		g_autofree char *symbol =
			damaged_text(random, names[round % G_N_ELEMENTS(names)].symbol);
		g_autofree char *name = sycl_kernel_name(symbol);

		assert_true(!name || (*name && !g_str_has_prefix(name, "typeinfo")));
	}
}

static struct agent_shape launch(const char *name, struct agent_shape shape, const uint64_t *words,
				 size_t count, enum sycl_dimensions dimensions)
{
	if (count)
		sycl_note_first_argument(KERNEL, words, count * sizeof(*words));
	sycl_find_range(KERNEL, name, &shape, dimensions);
	return shape;
}

static void any_rounded_range_is_found(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(7);

	for (long round = 0; round < fuzz_rounds(20000); round++) {
		uint32_t count = g_rand_int_range(random, 1, 4);
		uint64_t range[3] = { 0 }, argument[3];
		struct agent_shape shape = { .global_dimensions = count, .global = { 1, 1, 1 } };

		for (uint32_t i = 0; i < 3; i++) {
			argument[i] = i ? g_rand_int_range(random, 1, 3)
					: g_rand_int_range(random, 1025, 99999);
			if (i < count)
				shape.global[count - 1 - i] = range[i] = argument[i];
		}
		shape.global[count - 1] = (range[0] + 31) / 32 * 32;

		struct agent_shape found =
			launch(WRAPPED_PRIME, shape, argument, round % 2 ? 3 : count,
			       round % 4 < 2 ? SYCL_ONES_LEFT_OUT : SYCL_DIMENSIONS_AS_PASSED);

		assert_int_equal(found.global_dimensions, count);
		assert_memory_equal(found.range, range, sizeof(range));
	}
}

static void a_range_is_never_guessed(void **state G_GNUC_UNUSED)
{
	struct agent_shape shape = { .global_dimensions = 1, .global = { 1056, 1, 1 } };
	const uint64_t pointer = UINT64_C(0x7f0000001000), range = 1031;

	assert_int_equal(launch(WRAPPED_PRIME, shape, &range, 1, SYCL_ONES_LEFT_OUT).range[0],
			 1031);
	/* The argument was that of an earlier launch. */
	assert_int_equal(launch(WRAPPED_PRIME, shape, NULL, 0, SYCL_ONES_LEFT_OUT).range[0], 0);
	assert_int_equal(launch(WRAPPED_PRIME, shape, &pointer, 1, SYCL_ONES_LEFT_OUT).range[0], 0);
	assert_int_equal(launch("vector_add", shape, &range, 1, SYCL_ONES_LEFT_OUT).range[0], 0);
	assert_int_equal(launch("_ZTSN4sycl3_V16detail9reduction7MainKrnI3SumEE", shape, &range, 1,
				SYCL_ONES_LEFT_OUT)
				 .range[0],
			 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kernels_read_as_they_were_written),
		cmocka_unit_test(a_damaged_symbol_gives_a_name_or_none),
		cmocka_unit_test(any_rounded_range_is_found),
		cmocka_unit_test(a_range_is_never_guessed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
