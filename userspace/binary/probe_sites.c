#include "binary/probe_sites.h"

#include "base/cleanup.h"
#include "binary/frame_entries.h"
#include "binary/instructions.h"
#include "binary/plt.h"
#include "binary/protocol.h"
#include "binary/symbol_table.h"

/* What a call of one of the functions looks like. */
struct callees {
	GHashTable *stubs; /* offsets in the file */
	GHashTable *slots; /* addresses of GOT entries, for code built with -fno-plt */
};

static bool can_be_probed(const struct elf_file *file, struct code_range code)
{
	return instruction_can_be_probed(elf_file_code(file, code));
}

static GArray *find_entries(const struct elf_file *file, const struct symbol_table *symbols,
			    const char *const *names)
{
	g_autoptr(GArray) sites = g_array_new(false, false, sizeof(uint64_t));

	for (; *names; names++) {
		const struct code_symbol *function = symbol_table_find(symbols, *names);
		uint64_t offset = function ? function->code.start : 0;

		if (function && !can_be_probed(file, function->code))
			return NULL;
		g_array_append_val(sites, offset);
	}
	return g_steal_pointer(&sites);
}

/* Nearly every file that is asked about fails this, which spares reading much more of it. */
static bool mentions_any(struct cursor strings, const char *const *names)
{
	for (; *names && !strings.failed; names++)
		if (memmem(strings.at, cursor_left(&strings), *names, strlen(*names) + 1))
			return true;
	return false;
}

GArray *probe_sites_at_entries(struct elf_file *file, const char *const *names)
{
	cleanup(symbol_table_release) struct symbol_table symbols = symbol_table_new();

	symbol_table_add_dynsym(&symbols, file);
	return find_entries(file, &symbols, names);
}

GArray *probe_sites_at_local_entries(struct elf_file *file, const char *const *names)
{
	cleanup(symbol_table_release) struct symbol_table symbols = symbol_table_new();

	if (mentions_any(elf_file_section_bytes(file, ".strtab"), names))
		symbol_table_add_symtab(&symbols, file, file);
	return find_entries(file, &symbols, names);
}

static uint64_t exported_variable(const struct elf_file *file, const char *name)
{
	struct cursor symbols = elf_file_section_bytes(file, ".dynsym");
	struct cursor strings = elf_file_dynamic_strings(file);
	GElf_Sym symbol;

	while (cursor_read(&symbols, &symbol, sizeof(symbol))) {
		struct cursor text = cursor_from(strings, symbol.st_name);

		if (GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx != SHN_UNDEF &&
		    text.at && cursor_accept(&text, name, strlen(name) + 1))
			return symbol.st_value;
	}
	return 0;
}

GArray *probe_sites_of_variables(struct elf_file *file, const char *const *names)
{
	GArray *sites = g_array_new(false, false, sizeof(uint64_t));
	uint64_t bias = 0;

	for (guint i = 0; i < file->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
			bias = segment->p_vaddr - segment->p_offset;
	}
	for (; *names; names++) {
		uint64_t address = exported_variable(file, *names);
		uint64_t offset = address && address - bias <= UINT32_MAX ? address - bias : 0;

		g_array_append_val(sites, offset);
	}
	return sites;
}

static void find_callees(const struct elf_file *file, const char *const *names,
			 const struct callees *callees)
{
	g_autoptr(GArray) targets = plt_read_targets(file);
	struct cursor relocations = elf_file_section_bytes(file, ".rela.dyn");
	GElf_Rela relocation;

	for (guint i = 0; i < targets->len; i++) {
		const struct plt_target *target = &g_array_index(targets, struct plt_target, i);

		if (target->name && g_strv_contains(names, target->name))
			g_hash_table_add(callees->stubs, GSIZE_TO_POINTER(target->stub.start));
	}
	while (cursor_read(&relocations, &relocation, sizeof(relocation))) {
		if (GELF_R_TYPE(relocation.r_info) != R_X86_64_GLOB_DAT)
			continue;

		const char *name = relocation_symbol_name(file, &relocation);

		if (name && g_strv_contains(names, name))
			g_hash_table_add(callees->slots, GSIZE_TO_POINTER(relocation.r_offset));
	}
}

/* x86-64. Whether the bytes at offset read as such a call. bias turns an offset into an address. */
static bool reads_as_call(struct cursor code, uint64_t offset, uint64_t bias,
			  const struct callees *callees)
{
	const void *target;

	if (cursor_accept(&code, BYTES("\xe8"))) {
		target = GSIZE_TO_POINTER(offset + 5 + cursor_signed(&code, 4));
		return !code.failed && g_hash_table_contains(callees->stubs, target);
	}
	if (!cursor_accept(&code, BYTES("\xff\x15")))
		return false;
	target = GSIZE_TO_POINTER(bias + offset + 6 + cursor_signed(&code, 4));
	return !code.failed && g_hash_table_contains(callees->slots, target);
}

static void search_function(const struct elf_file *file, struct code_range function,
			    const struct callees *callees, GArray *sites)
{
	const GElf_Phdr *segment = elf_file_code_segment(file, function.start);
	const struct cursor code = elf_file_code(file, function);
	struct cursor decoded = code;

	for (size_t i = 0; segment && i < cursor_left(&code); i++) {
		if (!reads_as_call(cursor_from(code, i), function.start + i,
				   segment->p_vaddr - segment->p_offset, callees))
			continue;
		/* Decoding is slow, so it only confirms what the search has found. */
		while (decoded.at < code.at + i && instruction_skip(&decoded))
			;
		if (decoded.at != code.at + i || !instruction_skip(&decoded))
			continue;

		uint64_t site = function.start + (decoded.at - code.at);

		if (instruction_can_be_probed(decoded) && sites->len < PROBE_SITES_MAX)
			g_array_append_val(sites, site);
	}
}

GArray *probe_sites_after_calls(struct elf_file *file, const char *const *names)
{
	GArray *sites = g_array_new(false, false, sizeof(uint64_t));

	if (!mentions_any(elf_file_dynamic_strings(file), names))
		return sites;

	g_autoptr(GHashTable) stubs = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) slots = g_hash_table_new(NULL, NULL);
	const struct callees callees = { stubs, slots };

	find_callees(file, names, &callees);
	if (!g_hash_table_size(stubs) && !g_hash_table_size(slots))
		return sites;

	/* Each function's description is one place where an instruction is known to start. */
	cleanup(frame_entries_release) struct frame_entries entries = frame_entries_read(file);

	for (guint i = 0; i < entries.fdes->len; i++)
		search_function(file, g_array_index(entries.fdes, struct fde, i).code, &callees,
				sites);
	return sites;
}
