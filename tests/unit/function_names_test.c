/* function_names_test.c - the names that a worker gives, against nm and objdump. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "binary/mpi_names.h"
#include "binary_files.h"

#include <cmocka.h>

static struct code_range in_plain(const char *symbol)
{
	return range_of_symbol(binary_path("libplain.so"), symbol);
}

/* Checks the first and the last byte, and returns is_mpi. root is the job's root, or NULL. */
static bool assert_name_under(const char *root, const char *path, struct code_range code,
			      const char *expected)
{
	const uint64_t offsets[] = { code.start, MAX(code.start + 1, code.end) - 1 };
	struct binary_file file = open_binary(path);

	if (root) {
		file.root_fd = open(root, O_PATH | O_CLOEXEC);
		file.path += strlen(root);
	}

	struct symbols found = symbols_at(&file, offsets, G_N_ELEMENTS(offsets));
	bool is_mpi = found.symbols[0].is_mpi;

	assert_string_equal(found.symbols[0].name, expected);
	assert_string_equal(found.symbols[1].name, expected);
	symbols_release(&found);
	close(file.fd);
	if (root)
		close(file.root_fd);
	return is_mpi;
}

static bool assert_name(const char *path, struct code_range code, const char *expected)
{
	return assert_name_under(NULL, path, code, expected);
}

static bool assert_symbol_reads(const char *name, const char *symbol, const char *expected)
{
	return assert_name(binary_path(name), range_of_symbol(binary_path(name), symbol), expected);
}

static void assert_unnamed(const char *root, const char *path, struct code_range code)
{
	g_autofree char *expected = g_strdup_printf("%s+0x%x", strrchr(path, '/') + 1, code.start);

	assert_name_under(root, path, code, expected);
}

static void symtab_names_local_and_exported_functions(void **state G_GNUC_UNUSED)
{
	const char *files[] = { "libplain.so", "libbased.so", "liblld.so" };
	const char *symbols[] = { "before", "unexported", "local_assembly", "sizeless" };

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
		for (size_t j = 0; j < G_N_ELEMENTS(symbols); j++)
			assert_symbol_reads(files[i], symbols[j], symbols[j]);
}

static void of_aliases_the_public_one_is_chosen(void **state G_GNUC_UNUSED)
{
	assert_symbol_reads("libplain.so", "__GI_after", "after");
}

static void names_are_demangled_and_c_is_left_alone(void **state G_GNUC_UNUSED)
{
	assert_symbol_reads("libplain.so", "a", "a");
	assert_symbol_reads("libplain.so", "f", "f");
	assert_symbol_reads("libfortran.so", "__heat_solver_MOD_relax_grid",
			    "heat_solver::relax_grid");
	assert_symbol_reads("libfortran.so", "calc_mp_energy_", "calc_mp_energy_");
	assert_symbol_reads("inlined-gcc-5.so", "_ZNK4grid5CellsIdE3sumEv",
			    "grid::Cells<double>::sum");
}

static void a_stripped_function_never_borrows_a_neighbours_name(void **state)
{
	const char *names[] = { "libplain", "libbased" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		g_autofree char *whole = g_strconcat(binary_path(names[i]), ".so", NULL);
		g_autofree char *stripped = g_strconcat(names[i], ".stripped", NULL);
		const char *path = install_binary(stripped, *state, "libfoo.so");

		assert_name(path, range_of_symbol(whole, "before"), "before");
		assert_unnamed(NULL, path, range_of_symbol(whole, "unexported"));
	}
}

static void an_exported_label_does_not_cover_the_hidden_code_after_it(void **state)
{
	const char *path = install_binary("libplain.stripped", *state, "libfoo.so");
	g_autofree char *expected = g_strdup_printf("libfoo.so+0x%x", in_plain("sizeless").start);

	assert_name(path, in_plain("local_assembly"), expected);
}

static void dynsym_is_found_without_section_headers(void **state)
{
	const char *names[] = { "libplain", "libsysv-hash" };
	const char *symbols[] = { "before", "after", "calls_inlined", "a", "f", "MPI_Send" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		g_autofree char *whole = g_strconcat(binary_path(names[i]), ".so", NULL);
		g_autofree char *stripped = g_strconcat(names[i], ".stripped", NULL);
		const char *path = install_binary(stripped, *state, "libfoo.so");

		patch_file(path, offsetof(GElf_Ehdr, e_shoff), &(uint64_t){ 0 }, sizeof(uint64_t));
		for (size_t j = 0; j < G_N_ELEMENTS(symbols); j++)
			assert_name(path, range_of_symbol(whole, symbols[j]), symbols[j]);
	}
}

static void a_debuglink_is_followed_to_each_place(void **state)
{
	const char *places[] = { "opt/libplain.debug", "opt/.debug/libplain.debug",
				 "usr/lib/debug/opt/libplain.debug" };
	const char *path = install_binary("libplain.stripped", *state, "opt/libfoo.so");

	for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
		const char *debug_path = install_binary("libplain.debug", *state, places[i]);

		assert_name_under(*state, path, in_plain("unexported"), "unexported");
		unlink(debug_path);
	}
	assert_unnamed(*state, path, in_plain("unexported"));
}

static void a_debug_file_is_found_by_build_id(void **state)
{
	const char *path = install_binary("libplain.stripped", *state, "opt/libfoo.so");
	struct binary_file file = open_binary(path);
	struct symbols found = symbols_at(&file, NULL, 0);

	assert_string_equal(found.build_id, build_id_of(path));
	install_by_build_id("libplain.debug", *state, path);
	assert_name_under(*state, path, in_plain("unexported"), "unexported");
	symbols_release(&found);
	close(file.fd);
}

static void a_debug_file_of_another_build_is_refused(void **state)
{
	const char *path = install_binary("libplain.stripped", *state, "opt/libfoo.so");

	install_by_build_id("libother.debug", *state, path);
	install_binary("libother.debug", *state, "opt/libplain.debug");
	assert_unnamed(*state, path, in_plain("unexported"));
	install_binary("libplain.debug", *state, "opt/.debug/libplain.debug");
	assert_name_under(*state, path, in_plain("unexported"), "unexported");
}

static void without_a_build_id_the_checksum_decides(void **state)
{
	const char *path = install_binary("libno-id.stripped", *state, "libfoo.so");
	struct code_range code = range_of_symbol(binary_path("libno-id.so"), "unexported");

	install_binary("libother-no-id.debug", *state, "libno-id.debug");
	assert_unnamed(NULL, path, code);
	install_binary("libno-id.debug", *state, "libno-id.debug");
	assert_name(path, code, "unexported");
}

static void a_symtab_of_globals_does_not_end_the_search(void **state)
{
	const char *path = install_binary("libplain.globals", *state, "libfoo.so");

	assert_unnamed(NULL, path, in_plain("unexported"));
	install_binary("libplain.debug", *state, "libplain.debug");
	assert_name(path, in_plain("unexported"), "unexported");
}

static void a_fifo_in_place_of_a_debug_file_is_passed_over(void **state)
{
	const char *path = install_binary("libplain.stripped", *state, "libfoo.so");
	g_autofree char *fifo = g_build_filename(*state, "libplain.debug", NULL);

	assert_int_equal(mkfifo(fifo, 0644), 0);
	install_binary("libplain.debug", *state, ".debug/libplain.debug");
	assert_name(path, in_plain("unexported"), "unexported");
}

static void minidebuginfo_adds_to_dynsym(void **state)
{
	const char *path = install_binary("libplain.mini", *state, "libfoo.so");
	const char *symbols[] = { "unexported", "before", "after", "sizeless", "local_assembly" };

	for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++)
		assert_name(path, in_plain(symbols[i]), symbols[i]);
}

/* lines has a hexadecimal offset and a name on each. Returns how many there are. */
static size_t assert_listed_names(const char *path, char *lines)
{
	g_autoptr(GArray) offsets = g_array_new(false, false, sizeof(uint64_t));
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	struct binary_file file = open_binary(path);

	for (char *line; (line = strsep(&lines, "\n")) && *line;) {
		uint64_t offset = strtoul(line, &line, 16);

		g_array_append_val(offsets, offset);
		g_ptr_array_add(names, line + 1);
	}

	struct symbols found = symbols_at(&file, (uint64_t *)offsets->data, offsets->len);

	for (size_t i = 0; i < found.count; i++)
		assert_string_equal(found.symbols[i].name, names->pdata[i]);
	symbols_release(&found);
	close(file.fd);
	return names->len;
}

static void plt_stubs_are_named_in_every_layout(void **state G_GNUC_UNUSED)
{
	const char *names[] = { "frames-ld",  "frames-lld",	"frames-gold",	"frames-now",
				"frames-ibt", "frames-lld-ibt", "frames-no-pie" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		const char *path = binary_path(names[i]);
		g_autofree char *stubs = output_of(
			"objdump -dF '%s' | "
			"sed -n 's/^[0-9a-f]* <\\(.*@plt\\)> (File Offset: \\(.*\\)):$/\\2 \\1/p'",
			path);

		assert_true(assert_listed_names(path, stubs) >= 10);
	}
}

/* objdump has no name for these, so the source says what each function calls first. */
static void stubs_of_a_static_program_are_named_after_their_ifunc(void **state G_GNUC_UNUSED)
{
	const char *names[] = { "frames-static", "frames-static-pie" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		const char *path = binary_path(names[i]);
		g_autofree char *stub =
			output_of("objdump --disassemble=use -F '%s' | "
				  "sed -n 's/.*call.*File Offset: \\(.*\\))$/\\1 strlen@plt/p'",
				  path);

		assert_int_equal(assert_listed_names(path, stub), 1);
	}
}

static void only_a_call_with_a_profiling_twin_is_mpi(void **state G_GNUC_UNUSED)
{
	assert_true(assert_symbol_reads("libmpi.so", "PMPI_Send", "MPI_Send"));
	assert_true(assert_symbol_reads("libmpi.so", "PMPI_Wait", "MPI_Wait"));
	assert_false(assert_symbol_reads("libmpi.so", "mpi_helper_", "mpi_helper_"));
	assert_false(assert_symbol_reads("libplain.so", "MPI_Send", "MPI_Send"));
}

static void every_binding_of_a_call_is_that_call(void **state G_GNUC_UNUSED)
{
	const char *symbols[][2] = { { "PMPI_Send", "MPI_Send" },
				     { "PMPI_Send_c", "MPI_Send_c" },
				     { "pmpi_send_", "mpi_send_" },
				     { "pmpi_send_f08_", "mpi_send_f08_" },
				     { "MPI_SEND", "MPI_SEND" },
				     /* Without their P these would be MPICH's own functions. */
				     { "pmpir_send_f08ts_", "pmpir_send_f08ts_" },
				     { "PMPIR_SEND_F08", "PMPIR_SEND_F08" } };
	bool is_twin;

	for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++) {
		g_autofree char *call = mpi_call_of(symbols[i][0], &is_twin);

		assert_string_equal(call, "send");
		assert_string_equal(mpi_public_name(symbols[i][0]), symbols[i][1]);
	}
	assert_null(mpi_call_of("MPIR_Send_impl", &is_twin));
}

int main(int argc, G_GNUC_UNUSED char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(symtab_names_local_and_exported_functions),
		cmocka_unit_test(of_aliases_the_public_one_is_chosen),
		cmocka_unit_test(names_are_demangled_and_c_is_left_alone),
		IN_FOLDER(a_stripped_function_never_borrows_a_neighbours_name),
		IN_FOLDER(an_exported_label_does_not_cover_the_hidden_code_after_it),
		IN_FOLDER(dynsym_is_found_without_section_headers),
		IN_FOLDER(a_debuglink_is_followed_to_each_place),
		IN_FOLDER(a_debug_file_is_found_by_build_id),
		IN_FOLDER(a_debug_file_of_another_build_is_refused),
		IN_FOLDER(without_a_build_id_the_checksum_decides),
		IN_FOLDER(a_symtab_of_globals_does_not_end_the_search),
		IN_FOLDER(a_fifo_in_place_of_a_debug_file_is_passed_over),
		IN_FOLDER(minidebuginfo_adds_to_dynsym),
		cmocka_unit_test(plt_stubs_are_named_in_every_layout),
		cmocka_unit_test(stubs_of_a_static_program_are_named_after_their_ifunc),
		cmocka_unit_test(only_a_call_with_a_profiling_twin_is_mpi),
		cmocka_unit_test(every_binding_of_a_call_is_that_call),
	};

	return argc > 1 ? worker_main() : cmocka_run_group_tests(tests, NULL, NULL);
}
