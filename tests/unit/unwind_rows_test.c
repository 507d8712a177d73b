/* unwind_rows_test.c - rows against readelf, and the packing of tables against a plain list. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "binary/table_builder.h"
#include "binary/unwind_rows.h"
#include "binary_files.h"
#include "fuzz_rounds.h"
#include "traced_child.h"

#include <cmocka.h>

#define LIBMPI "/usr/lib/x86_64-linux-gnu/libmpi.so.40"

static const char *const register_names[UNWIND_REGISTERS] = {
	"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
	"r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15",
};

/* A row as `readelf -wF` prints it. */
struct printed_row {
	char cfa[24], ra[24], rbp[24], rbx[24], rsp[24];
};

struct comparison {
	struct elf_file *file;
	struct unwind_table table;
	GHashTable *first_rows; /* of each CIE, by offset */
	long checked;
};

static struct unwind_table table_of(const char *path, const char **damage)
{
	struct elf_file *file = open_elf(path);
	struct unwind_table table;

	assert_int_equal(unwind_rows_build(file, &table, NULL), 0);
	assert_true(unwind_table_is_sound(&table));
	if (damage)
		*damage = file->damage;
	else
		assert_null(file->damage);
	elf_file_free(file);
	return table;
}

static bool place_matches(struct unwind_saved saved, const char *printed)
{
	char ours[24] = "exp";

	if (saved.place == UNWIND_SAME)
		return !strcmp(printed, "u") || !strcmp(printed, "s");
	if (saved.place == UNWIND_AT_CFA)
		snprintf(ours, sizeof(ours), "c%+d", saved.offset);
	if (saved.place == UNWIND_IN_REGISTER)
		snprintf(ours, sizeof(ours), "r%d", saved.reg);
	return saved.place != UNWIND_LOST && !strcmp(ours, printed);
}

static bool rule_matches(const struct unwind_rule *rule, const struct printed_row *row)
{
	char cfa[24] = "exp";

	if (!strcmp(row->ra, "u"))
		return rule->kind == UNWIND_ROOT;
	if (!strcmp(row->ra, "exp"))
		return rule->kind == UNWIND_SIGNAL;
	/* These are rewritten on purpose, and stepper_test.c runs them. */
	if (strcmp(row->rsp, "u") != 0 || (!strcmp(row->cfa, "rsp+8") && !strcmp(row->rbp, "exp")))
		return rule->kind == UNWIND_OFFSET || rule->kind == UNWIND_DEREF;
	if (rule->kind == UNWIND_OFFSET)
		snprintf(cfa, sizeof(cfa), "%s%+d", register_names[rule->cfa_register],
			 rule->cfa_offset);
	else if (rule->kind != UNWIND_PLT && rule->kind != UNWIND_DEREF)
		return false;
	return !strcmp(cfa, row->cfa) && place_matches(rule->return_address, row->ra) &&
	       place_matches(rule->rbp, row->rbp) && place_matches(rule->rbx, row->rbx);
}

static void check_run(struct comparison *comparison, uint64_t start, uint64_t end,
		      const struct printed_row *row)
{
	const uint64_t addresses[] = { start, start + (end - start) / 2, end - 1 };

	for (size_t i = 0; i < G_N_ELEMENTS(addresses) && start < end; i++) {
		struct unwind_rule rule = rule_in_table(
			&comparison->table, offset_of_address(comparison->file, addresses[i]));

		if (!rule_matches(&rule, row))
			fail_msg("at %#lx readelf has CFA %s, ra %s, rbp %s and rbx %s",
				 addresses[i], row->cfa, row->ra, row->rbp, row->rbx);
	}
	comparison->checked += start < end;
}

/* Splits at spaces, and leaves out the "(rdi)" that follows "r5". */
static GPtrArray *words_of(char *line)
{
	GPtrArray *words = g_ptr_array_new();

	for (char *word; (word = strsep(&line, " "));)
		if (*word && *word != '(')
			g_ptr_array_add(words, word);
	return words;
}

static struct printed_row parse_row(const GPtrArray *headings, char *line)
{
	g_autoptr(GPtrArray) cells = words_of(line);
	struct printed_row row = { "", "u", "u", "u", "u" };
	const char *names[] = { "CFA", "ra", "rbp", "rbx", "rsp" };
	char *fields[] = { row.cfa, row.ra, row.rbp, row.rbx, row.rsp };

	assert_int_equal(cells->len, headings->len);
	for (guint i = 0; i < cells->len; i++)
		for (size_t field = 0; field < G_N_ELEMENTS(names); field++)
			if (!strcmp(headings->pdata[i], names[field]))
				g_strlcpy(fields[field], cells->pdata[i], sizeof(row.cfa));
	return row;
}

/* An entry is a title, then column headings and rows unless it adds nothing to its CIE. */
static void check_entry(struct comparison *comparison, char *text)
{
	char *title = strsep(&text, "\n"), *line;
	g_autoptr(GPtrArray) headings = words_of(strsep(&text, "\n"));
	const char *fde = strstr(title, " FDE ");
	uint64_t cie, start, end;

	if (strstr(title, " CIE ") && text) {
		struct printed_row first = parse_row(headings, strsep(&text, "\n"));

		g_hash_table_insert(comparison->first_rows, (void *)strtoul(title, NULL, 16),
				    g_memdup2(&first, sizeof(first)));
	}
	if (!fde || sscanf(fde, " FDE cie=%lx pc=%lx..%lx", &cie, &start, &end) != 3)
		return;

	const struct printed_row *first = g_hash_table_lookup(comparison->first_rows, (void *)cie);
	struct printed_row row = first ? *first : (struct printed_row){ .cfa = "" };

	while ((line = strsep(&text, "\n")) && *line) {
		uint64_t next = MIN(strtoul(line, NULL, 16), end);

		check_run(comparison, start, next, &row);
		start = next;
		row = parse_row(headings, line);
	}
	check_run(comparison, start, end, &row);
}

static void compare_with_readelf(const char *path)
{
	g_autofree char *text = output_of("readelf -wFN '%s'", path);
	struct comparison comparison = { open_elf(path), table_of(path, NULL),
					 g_hash_table_new_full(NULL, NULL, NULL, g_free), 0 };
	char *entry = text;

	for (char *at = text; *at; at++) {
		if (at[0] == '\n' && at[1] == '\n') {
			*at++ = '\0';
			check_entry(&comparison, entry + (*entry == '\n'));
			entry = at + 1;
		}
	}
	assert_true(comparison.checked > 10000);
	g_hash_table_unref(comparison.first_rows);
	g_free(comparison.table.words);
	elf_file_free(comparison.file);
}

static void rows_of_libc_match_readelf(void **state G_GNUC_UNUSED)
{
	compare_with_readelf(libc_path());
}

static void rows_of_libmpi_match_readelf(void **state G_GNUC_UNUSED)
{
	if (access(LIBMPI, R_OK)) {
		print_message("skipped: Open MPI is not installed\n");
		skip();
	}
	compare_with_readelf(LIBMPI);
}

static void code_without_an_fde_has_no_rule(void **state G_GNUC_UNUSED)
{
	const char *names[] = { "libplain.so", "libbased.so", "liblld.so" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		const char *path = binary_path(names[i]);
		struct unwind_table table = table_of(path, NULL);
		struct code_range described = range_of_symbol(path, "MPI_Send");
		struct code_range assembly = range_of_symbol(path, "local_assembly");

		assert_int_equal(rule_in_table(&table, described.end - 1).kind, UNWIND_OFFSET);
		for (uint32_t offset = described.end; offset < assembly.end; offset++)
			assert_int_equal(rule_in_table(&table, offset).kind, UNWIND_NO_DATA);
		g_free(table.words);
	}
}

static void the_entry_of_a_library_is_no_root(void **state)
{
	const char *path = install_binary("libplain.so", *state, "lib.so");
	uint64_t entry = range_of_symbol(path, "sizeless").start;

	patch_file(path, offsetof(GElf_Ehdr, e_entry), &entry, sizeof(entry));

	struct unwind_table table = table_of(path, NULL);

	assert_int_equal(rule_in_table(&table, entry).kind, UNWIND_NO_DATA);
	g_free(table.words);
}

static void section_headers_are_not_needed(void **state)
{
	const char *path = install_binary("frames-ld", *state, "frames"), *damage;
	struct unwind_table whole = table_of(path, NULL);
	const uint64_t section_offsets[] = { 0, 1 << 30 };

	for (size_t i = 0; i < G_N_ELEMENTS(section_offsets); i++) {
		patch_file(path, offsetof(GElf_Ehdr, e_shoff), &section_offsets[i],
			   sizeof(uint64_t));

		struct unwind_table table = table_of(path, &damage);

		assert_string_equal(damage ?: "none", i ? "section headers" : "none");
		assert_int_equal(table.word_count, whole.word_count);
		assert_memory_equal(table.words, whole.words, whole.word_count * sizeof(uint64_t));
		g_free(table.words);
	}
	g_free(whole.words);
}

static void check_random_table(GRand *random)
{
	struct table_builder *builder = table_builder_new();
	uint32_t offsets[200] = { g_rand_int_range(random, 1, 1 << 30) };
	struct unwind_rule rules[G_N_ELEMENTS(offsets)] = { 0 };
	const size_t last = G_N_ELEMENTS(offsets) - 1;
	struct unwind_table table;

	for (size_t i = 0; i < last; i++) {
		offsets[i + 1] =
			offsets[i] + g_rand_int_range(random, 1, 2 << (g_rand_int(random) % 13));
		if (g_rand_int_range(random, 0, 8) == 0)
			offsets[i + 1] = (offsets[i + 1] | 1023) + 1;
		if (g_rand_int_range(random, 0, 4))
			rules[i] = (struct unwind_rule){ .kind = UNWIND_OFFSET,
							 .cfa_offset =
								 g_rand_int_range(random, 0, 5) };
	}
	for (size_t i = 0; i <= last; i++)
		table_builder_add(builder, offsets[i], &rules[i]);
	assert_int_equal(table_builder_finish(builder, &table, NULL), 0);
	assert_true(unwind_table_is_sound(&table));
	for (size_t i = 0; i < last; i++) {
		for (uint32_t at = offsets[i]; at < offsets[i + 1];
		     at += MAX((offsets[i + 1] - at) / 2, 1)) {
			struct unwind_rule found = rule_in_table(&table, at);

			assert_memory_equal(&found, &rules[i], sizeof(found));
		}
	}
	assert_int_equal(rule_in_table(&table, offsets[0] - 1).kind, UNWIND_NO_DATA);
	assert_int_equal(rule_in_table(&table, offsets[last]).kind, UNWIND_NO_DATA);
	g_free(table.words);
}

static void a_packed_table_gives_back_every_rule(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (long round = 0; round < fuzz_rounds(200); round++)
		check_random_table(random);
}

static void rules_beyond_the_limit_are_unsupported(void **state G_GNUC_UNUSED)
{
	struct table_builder *builder = table_builder_new();
	struct unwind_table table;

	for (int i = 0; i < 70000; i++)
		table_builder_add(builder, i,
				  &(struct unwind_rule){ .kind = UNWIND_OFFSET, .cfa_offset = i });
	table_builder_add(builder, 70000, &(struct unwind_rule){ .kind = UNWIND_NO_DATA });
	assert_int_equal(table_builder_finish(builder, &table, NULL), 0);
	assert_int_equal(rule_in_table(&table, 65000).cfa_offset, 65000);
	assert_int_equal(rule_in_table(&table, 69999).kind, UNWIND_UNSUPPORTED);
	g_free(table.words);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rows_of_libc_match_readelf),
		cmocka_unit_test(rows_of_libmpi_match_readelf),
		cmocka_unit_test(code_without_an_fde_has_no_rule),
		IN_FOLDER(the_entry_of_a_library_is_no_root),
		IN_FOLDER(section_headers_are_not_needed),
		cmocka_unit_test(a_packed_table_gives_back_every_rule),
		cmocka_unit_test(rules_beyond_the_limit_are_unsupported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
