/* demangle_test.c - C++ names against c++filt, Fortran's schemes, and names made to hurt. */
#include <setjmp.h>
#include <stdarg.h>

#include "binary/demangle.h"
#include "binary_files.h"
#include "fuzz_rounds.h"

#include <cmocka.h>

#define LIST_CPP_SYMBOLS                                   \
	"nm -DP --defined-only --without-symbol-versions " \
	"$(gcc -print-file-name=libstdc++.so.6) | awk '$2 ~ /[TW]/ { print $1 }'"

static void assert_reads(const char *symbol, const char *expected)
{
	g_autofree char *name = demangle(NULL, symbol);

	assert_string_equal(name, expected);
}

static GStrv lines_of(const char *command)
{
	g_autofree char *text = output_of("%s", command);

	return g_strsplit(g_strchomp(text), "\n", -1);
}

static void the_functions_of_libstdcxx_read_as_in_cxxfilt(void **state G_GNUC_UNUSED)
{
	g_auto(GStrv) symbols = lines_of(LIST_CPP_SYMBOLS);
	g_auto(GStrv) names =
		lines_of(LIST_CPP_SYMBOLS " | c++filt -p -i | sed 's/\\[abi:cxx11\\]//g'");

	assert_true(g_strv_length(symbols) > 1000);
	assert_int_equal(g_strv_length(symbols), g_strv_length(names));
	for (size_t i = 0; symbols[i]; i++)
		assert_reads(symbols[i], names[i]);
}

static void fortran_reads_as_module_and_procedure(void **state G_GNUC_UNUSED)
{
	assert_reads("__heat_MOD_relax", "heat::relax");
	assert_reads("__heat.inner_MOD_relax", "heat::inner::relax");
	assert_reads("__heat_MOD___final_heat_Grid", "heat::__final_heat_Grid");
	assert_reads("heat_mp_relax_", "heat::relax");
	assert_reads("_QMheatPrelax", "heat::relax");
	assert_reads("_QMheatSinnerFhostPrelax", "heat::inner::host::relax");
	assert_reads("_QFPrelax", "relax");
}

static void other_names_stay_as_they_are(void **state G_GNUC_UNUSED)
{
	const char *symbols[] = { "a",
				  "f",
				  "Ss",
				  "",
				  "dgemm_",
				  "MAIN__",
				  "_Z",
				  "_Zebra",
				  "_ZGVdN4v_sin",
				  "_ZGVeN8vv_pow",
				  "_QQmain",
				  "__MOD_x",
				  "__heat_MOD_",
				  "a_mp_b_mp_c_",
				  "heat_mp_",
				  "heat_mp_relax",
				  ".omp_outlined..3" };

	for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++)
		assert_reads(symbols[i], symbols[i]);
}

static void copies_of_a_function_merge_and_parallel_regions_do_not(void **state G_GNUC_UNUSED)
{
	assert_reads("solve.constprop.0.isra.0.cold", "solve");
	assert_reads("_ZN4grid5solveEv.part.3", "grid::solve");
	assert_reads("_ZN4grid5solveEv._omp_fn.1.cold", "grid::solve._omp_fn.1");
	assert_reads("__heat.inner_MOD_relax._omp_fn.0", "heat::inner::relax._omp_fn.0");
}

static void a_long_name_is_demangled(void **state G_GNUC_UNUSED)
{
	g_autoptr(GString) symbol = g_string_new("_ZN"), expected = g_string_new(NULL);

	for (int i = 0; i < 500; i++) {
		g_string_append(symbol, "4grid");
		g_string_append(expected, i ? "::grid" : "grid");
	}
	assert_reads(g_string_append(symbol, "Ev")->str, expected->str);
}

static void a_name_that_explodes_or_nests_too_deep_stays_mangled(void **state G_GNUC_UNUSED)
{
	g_autoptr(GString) doubling = g_string_new("_Z1fI1AIiiE"), deep = g_string_new("_Z1fI");

	/* Each argument is A<x, x> of the argument x before it. */
	for (const char *last = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *last; last++)
		g_string_append_printf(doubling, "S0_IS%c_S%c_E", *last, *last);
	g_string_append(doubling, "Evv");
	assert_reads(doubling->str, doubling->str);
	while (deep->len < 16000)
		g_string_append_c(deep, 'P');
	g_string_append(deep, "iEvv");
	assert_reads(deep->str, deep->str);
}

static void any_symbol_gets_a_name(void **state G_GNUC_UNUSED)
{
	const char *pieces[] = { "_Z", "_Q",   "__", "_MOD_", "_mp_", ".", "cold", "0",	 "M",	"P",
				 "F",  "heat", "_",  "N",     "1a",   "I", "E",	   "S_", "\xff" };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (long round = 0; round < fuzz_rounds(20000); round++) {
		g_autoptr(GString) symbol = g_string_new(NULL);

		for (int left = g_rand_int_range(random, 1, 8); left; left--)
			g_string_append(symbol, pieces[g_rand_int(random) % G_N_ELEMENTS(pieces)]);

		g_autofree char *name = demangle(NULL, symbol->str);

		if (!*name)
			fail_msg("%s has lost its name", symbol->str);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_functions_of_libstdcxx_read_as_in_cxxfilt),
		cmocka_unit_test(fortran_reads_as_module_and_procedure),
		cmocka_unit_test(other_names_stay_as_they_are),
		cmocka_unit_test(copies_of_a_function_merge_and_parallel_regions_do_not),
		cmocka_unit_test(a_long_name_is_demangled),
		cmocka_unit_test(a_name_that_explodes_or_nests_too_deep_stays_mangled),
		cmocka_unit_test(any_symbol_gets_a_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
