/* elf_damage_test.c - damaged ELF files through our own parsers, under the sanitizers. */
#include <errno.h>
#include <lzma.h>
#include <setjmp.h>
#include <stdarg.h>

#include "binary/default_files.h"
#include "binary/function_names.h"
#include "binary/kernel_symbols.h"
#include "binary/libdw_units.h"
#include "binary/table_builder.h"
#include "binary/unwind_rows.h"
#include "binary_files.h"
#include "fuzz_rounds.h"
#include "traced_child.h"

#include <cmocka.h>

#define HEADERS "headers"
#define PROBES_EACH_SEGMENT 48

struct part {
	size_t offset, size;
};

struct specimen {
	struct elf_file *file;
	GArray *parts;	/* of struct part: where to do damage */
	GArray *probes; /* offsets of code */
};

static size_t find_nothing(G_GNUC_UNUSED void *context,
			   G_GNUC_UNUSED const struct debug_query *query, G_GNUC_UNUSED int *fds)
{
	return 0;
}

static const struct debug_finder no_debug_files = { .find = find_nothing };

static void add_part(GArray *parts, size_t offset, size_t size)
{
	g_array_append_vals(parts, &(struct part){ offset, size }, 1);
}

static GArray *find_parts(const struct elf_file *file, const char *names)
{
	g_auto(GStrv) list = g_strsplit(names, " ", -1);
	GArray *parts = g_array_new(false, false, sizeof(struct part));
	const GElf_Ehdr *elf = &file->header;
	GElf_Shdr header;

	for (char **name = list; *name; name++) {
		if (!strcmp(*name, HEADERS)) {
			add_part(parts, 0, sizeof(*elf));
			add_part(parts, elf->e_phoff, elf->e_phnum * sizeof(GElf_Phdr));
			add_part(parts, elf->e_shoff, elf->e_shnum * sizeof(GElf_Shdr));
		} else if (elf_file_section(file, *name, &header)) {
			add_part(parts, header.sh_offset, header.sh_size);
		} else {
			fail_msg("there is no section %s", *name);
		}
	}
	return parts;
}

static struct specimen specimen_of(const char *name, const char *parts)
{
	struct elf_file *file = open_elf(binary_path(name));
	GArray *probes = g_array_new(false, false, sizeof(uint64_t));

	for (guint i = 0; i < file->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);

		for (int probe = 0; (segment->p_flags & PF_X) && probe < PROBES_EACH_SEGMENT;
		     probe++) {
			uint64_t offset =
				segment->p_offset + segment->p_filesz * probe / PROBES_EACH_SEGMENT;

			g_array_append_val(probes, offset);
		}
	}
	return (struct specimen){ file, find_parts(file, parts), probes };
}

static void specimen_release(struct specimen *specimen)
{
	elf_file_free(specimen->file);
	g_array_unref(specimen->parts);
	g_array_unref(specimen->probes);
}

/* Random bytes seldom make the sizes and offsets that are just too large, or that wrap around. */
static void damage(uint8_t *bytes, size_t size, const GArray *parts, GRand *random)
{
	const uint64_t edges[] = { 0, 1, size - 1, size, INT32_MAX, UINT32_MAX, INT64_MIN, -8, -1 };

	for (int left = g_rand_int_range(random, 1, 5); left; left--) {
		struct part part =
			g_array_index(parts, struct part, g_rand_int(random) % parts->len);
		size_t width = 1 << g_rand_int(random) % 4;
		size_t at = part.offset + g_rand_int(random) % part.size / width * width;

		if (width == 1)
			bytes[at] = g_rand_boolean(random) ? g_rand_int(random) : bytes[at] + 1U;
		else
			memcpy(bytes + at, &edges[g_rand_int(random) % G_N_ELEMENTS(edges)],
			       MIN(width, size - at));
	}
}

/* Takes over bytes. Returns whether the damage was noticed. */
static bool read_everything(void *bytes, size_t size, const GArray *probes)
{
	struct unwind_table table;
	struct elf_file *file;
	int result = elf_file_open_memory(bytes, size, &file, NULL);

	if (result) {
		assert_int_equal(result, -ENOEXEC);
		return true;
	}
	assert_int_equal(unwind_rows_build(file, &table, NULL), 0);
	assert_true(unwind_table_is_sound(&table));

	struct function_names *names = function_names_new(file, &no_debug_files);
	struct default_files *defaults = default_files_new(file, file);
	struct libdw_units *units = libdw_units_new(file, file, NULL);
	struct source_place places[2];

	for (guint i = 0; i < probes->len; i++) {
		uint64_t offset = g_array_index(probes, uint64_t, i);
		struct function_name found = function_names_find(names, offset);
		const char *path = default_files_find(defaults, offset);

		assert_true(found.name ? *found.name != '\0' : found.start <= offset);
		assert_true(!path || strlen(path) < size);
		/* In these files, offsets are addresses. */
		assert_true(libdw_units_find(units, offset, offset, places, 2) <= 2);
		assert_in_range(rule_in_table(&table, offset).kind, UNWIND_NO_DATA, UNWIND_CLONE);
		g_free(found.name);
		g_free(kernel_symbol_of_call(names, file, offset, offset));
	}

	bool is_noticed = file->damage;

	libdw_units_free(units);
	default_files_free(defaults);
	function_names_free(names);
	g_free(table.words);
	elf_file_free(file);
	return is_noticed;
}

/* Returns in how many rounds the damage was noticed. */
static long survive(const char *name, const char *parts, long rounds)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct specimen specimen = specimen_of(name, parts);
	const struct cursor *image = &specimen.file->image;
	size_t size = cursor_left(image);
	long noticed = 0;

	assert_false(read_everything(g_memdup2(image->at, size), size, specimen.probes));
	for (long round = 0; round < fuzz_rounds(rounds); round++) {
		uint8_t *bytes = g_memdup2(image->at, size);

		damage(bytes, size, specimen.parts, random);
		noticed += read_everything(bytes, size, specimen.probes);
	}
	specimen_release(&specimen);
	return noticed;
}

static void damaged_headers(void **state G_GNUC_UNUSED)
{
	assert_true(survive("frames-ld", HEADERS, 400));
	assert_true(survive("libplain.mini", HEADERS " .note.gnu.build-id", 150));
	assert_true(survive("libplain.stripped", HEADERS " .gnu_debuglink", 150));
}

static void damaged_unwind_data(void **state G_GNUC_UNUSED)
{
	assert_true(survive("frames-ld", ".eh_frame", 400));
	assert_true(survive("frames-lld", HEADERS " .eh_frame_hdr .eh_frame", 150));
}

static void damaged_symbols_and_stubs(void **state G_GNUC_UNUSED)
{
	assert_true(survive("inlined-gcc-5.so", ".symtab .strtab .dynsym .dynstr", 300));
	assert_true(survive("frames-ibt", ".dynamic .dynsym .rela.plt .plt .plt.sec .init", 300));
}

static void damaged_dwarf_and_compressed_sections(void **state G_GNUC_UNUSED)
{
	/* Damage to DWARF costs lines alone, and is not held against the file. */
	assert_false(survive("libplain.so", ".debug_line .debug_line_str", 200));
	assert_false(survive("inlined-clang-5.so", ".debug_info .debug_rnglists .debug_addr", 100));
	assert_false(survive("libplain.zstd", ".debug_line", 100));
	assert_true(survive("libzdebug.so", HEADERS " .zdebug_line", 100));
	assert_true(survive("frames-debug-frame", HEADERS " .debug_frame", 100));
	assert_true(survive("libplain.mini", ".gnu_debugdata", 50));
}

static void damaged_dynamic_data_without_section_headers(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct specimen specimen =
		specimen_of("libplain.stripped", ".dynamic .gnu.hash .dynsym .eh_frame_hdr");
	size_t size = cursor_left(&specimen.file->image);
	long noticed = 0;

	for (long round = 0; round < fuzz_rounds(300); round++) {
		uint8_t *bytes = g_memdup2(specimen.file->image.at, size);

		((GElf_Ehdr *)bytes)->e_shoff = 0;
		damage(bytes, size, specimen.parts, random);
		noticed += read_everything(bytes, size, specimen.probes);
	}
	assert_true(noticed);
	specimen_release(&specimen);
}

/* xz's checksum stops damage from the outside, so this is done before packing. */
static void damage_within_minidebuginfo(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct specimen outer = specimen_of("libplain.mini", ".gnu_debugdata");
	struct elf_file *inner = debug_file_unpack(outer.file);
	g_autoptr(GArray) parts = find_parts(inner, HEADERS " .symtab .strtab");
	size_t outer_size = cursor_left(&outer.file->image), size = cursor_left(&inner->image);
	GElf_Shdr header;
	size_t index = elf_ndxscn(elf_file_section(outer.file, ".gnu_debugdata", &header));
	long noticed = 0, rounds = fuzz_rounds(150);

	for (long round = 0; round < rounds; round++) {
		g_autofree uint8_t *symbols = g_memdup2(inner->image.at, size);
		size_t end = outer_size, room = outer_size + lzma_stream_buffer_bound(size);
		uint8_t *bytes = memcpy(g_malloc(room), outer.file->image.at, outer_size);

		damage(symbols, size, parts, random);
		assert_int_equal(lzma_easy_buffer_encode(0, LZMA_CHECK_CRC32, NULL, symbols, size,
							 bytes, &end, room),
				 LZMA_OK);
		header.sh_offset = outer_size;
		header.sh_size = end - outer_size;
		memcpy(bytes + outer.file->header.e_shoff + index * sizeof(header), &header,
		       sizeof(header));
		noticed += read_everything(g_realloc(bytes, end), end, outer.probes);
	}
	assert_in_range(noticed, 1, rounds - 1);
	elf_file_free(inner);
	specimen_release(&outer);
}

static void a_file_cut_short_is_always_noticed(void **state G_GNUC_UNUSED)
{
	struct specimen specimen = specimen_of("libplain.stripped", HEADERS);
	const struct cursor *image = &specimen.file->image;

	for (size_t size = 0; size < cursor_left(image); size += size < 128 ? 1 : 61)
		assert_true(read_everything(g_memdup2(image->at, size), size, specimen.probes));
	specimen_release(&specimen);
}

/* libelf asks for as much as a damaged header says, and copes with a refusal. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "allocator_may_return_null=1";
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(damaged_headers),
		cmocka_unit_test(damaged_unwind_data),
		cmocka_unit_test(damaged_symbols_and_stubs),
		cmocka_unit_test(damaged_dwarf_and_compressed_sections),
		cmocka_unit_test(damaged_dynamic_data_without_section_headers),
		cmocka_unit_test(damage_within_minidebuginfo),
		cmocka_unit_test(a_file_cut_short_is_always_noticed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
