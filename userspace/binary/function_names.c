#include "binary/function_names.h"

#include "base/cleanup.h"
#include "binary/demangle.h"
#include "binary/known_code.h"
#include "binary/mpi_names.h"
#include "binary/plt.h"
#include "binary/stub_code.h"
#include "binary/symbol_table.h"

/* Code that has an FDE, and so is one function or one part of one. */
struct described_code {
	struct code_range code;
	bool is_signal_frame;
};

struct function_names {
	struct elf_file *file;
	struct elf_file *symbol_file; /* NULL if file has all its symbols, or nothing has more */
	struct symbol_table symbols;
	/* Each is NULL until first needed. */
	GArray *described, *plt_targets, *entry_points;
	GHashTable *mpi_calls;
};

static bool add_symbol_file(struct function_names *names, struct elf_file *candidate)
{
	if (candidate && symbol_table_add_symtab(&names->symbols, names->file, candidate))
		names->symbol_file = candidate;
	else
		elf_file_free(candidate);
	return names->symbol_file;
}

struct function_names *function_names_new(struct elf_file *file, const struct debug_finder *finder)
{
	struct function_names *names = g_new0(struct function_names, 1);

	names->file = file;
	names->symbols = symbol_table_new();
	symbol_table_add_symtab(&names->symbols, file, file);
	/* `strip -x` leaves a .symtab, without the local functions. */
	if (!names->symbols.is_complete && !add_symbol_file(names, debug_file_find(file, finder)))
		add_symbol_file(names, debug_file_unpack(file));
	symbol_table_add_dynsym(&names->symbols, file);
	symbol_table_sort(&names->symbols);
	return names;
}

void function_names_free(struct function_names *names)
{
	if (!names)
		return;
	symbol_table_release(&names->symbols);
	elf_file_free(names->symbol_file);
	g_clear_pointer(&names->described, g_array_unref);
	g_clear_pointer(&names->plt_targets, g_array_unref);
	g_clear_pointer(&names->entry_points, g_array_unref);
	g_clear_pointer(&names->mpi_calls, g_hash_table_unref);
	g_free(names);
}

void function_names_drop_pages(const struct function_names *names)
{
	if (names)
		elf_file_drop_pages(names->symbol_file);
}

static GHashTable *find_mpi_calls(const GArray *functions)
{
	GHashTable *calls = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (guint i = 0; i < functions->len; i++) {
		bool is_twin = false;
		g_autofree char *call =
			mpi_call_of(g_array_index(functions, struct code_symbol, i).name, &is_twin);

		if (is_twin)
			g_hash_table_add(calls, g_steal_pointer(&call));
	}
	return calls;
}

static bool is_mpi_entry(struct function_names *names, const char *symbol)
{
	bool is_twin;
	g_autofree char *call = mpi_call_of(symbol, &is_twin);

	if (!call)
		return false;
	if (!names->mpi_calls)
		names->mpi_calls = find_mpi_calls(names->symbols.functions);
	/* An MPI built without weak symbols keeps the twins in a second library. */
	return g_hash_table_contains(names->mpi_calls, call) ||
	       elf_file_names_library(names->file, DT_SONAME, "libmpi.so");
}

static char *readable_name(const struct elf_file *file, const char *symbol)
{
	g_autofree char *unversioned = g_strndup(symbol, symbol_length(symbol));

	return demangle(file, mpi_public_name(unversioned));
}

static struct function_name name_of(struct function_names *names, const struct code_symbol *symbol)
{
	g_autofree char *name = readable_name(names->file, symbol->name);

	/* Older Clang numbers OpenMP regions from the start in each source file. */
	if (g_str_has_prefix(name, ".omp_outlined."))
		return (struct function_name){ .name = g_strdup_printf("%s[0x%x]", name,
								       symbol->code.start) };
	return (struct function_name){ .name = g_steal_pointer(&name),
				       .is_mpi = is_mpi_entry(names, symbol->name) };
}

static const char *name_of_resolver(const struct function_names *names, uint64_t address)
{
	struct code_range range;

	if (!address || !elf_file_code_range(names->file, address, 1, &range))
		return NULL;

	const struct code_symbol *symbol = symbol_table_function(&names->symbols, range.start);

	return symbol && symbol->code.start == range.start ? symbol->name : NULL;
}

static bool find_in_plt(struct function_names *names, uint32_t offset, struct function_name *found)
{
	if (!plt_holds(names->file, offset))
		return false;
	if (!names->plt_targets) {
		names->plt_targets = plt_read_targets(names->file);
		g_array_sort(names->plt_targets, compare_starts);
	}

	const struct plt_target *target = last_starting_by(names->plt_targets, offset);

	if (!target || offset >= target->stub.end)
		return false;

	const char *symbol = target->name ?: name_of_resolver(names, target->resolver);
	g_autofree char *name = symbol && *symbol ? readable_name(names->file, symbol) : NULL;

	*found = (struct function_name){ .name = name ? g_strconcat(name, "@plt", NULL) : NULL,
					 .start = target->stub.start };
	return true;
}

static GArray *read_described(struct elf_file *file)
{
	cleanup(frame_entries_release) struct frame_entries entries = frame_entries_read(file);
	GArray *all =
		g_array_sized_new(false, false, sizeof(struct described_code), entries.fdes->len);

	for (guint i = 0; i < entries.fdes->len; i++) {
		const struct fde *fde = &g_array_index(entries.fdes, struct fde, i);
		struct described_code described = { fde->code, fde->cie->is_signal_frame };

		g_array_append_val(all, described);
	}
	return all;
}

/* The last that starts at or before offset, or an empty one. */
static struct described_code last_described(struct function_names *names, uint32_t offset)
{
	if (!names->described)
		names->described = read_described(names->file);

	const struct described_code *last = last_starting_by(names->described, offset);

	return last ? *last : (struct described_code){ 0 };
}

static struct function_name name_described(struct function_names *names,
					   struct described_code described)
{
	/* A signal frame's FDE starts a byte early, to hold the byte before a return address. */
	uint32_t entry = described.code.start + described.is_signal_frame;
	const struct code_symbol *label = symbol_table_label(&names->symbols, entry);
	const struct code_symbol *function = symbol_table_function(&names->symbols, entry);

	if (described.is_signal_frame && function)
		return name_of(names, function);
	if (label && label->code.start >= described.code.start)
		return name_of(names, label);
	return (struct function_name){ .start = described.code.start };
}

/* The last place, at or before offset, where a function is known to begin or end. */
static uint32_t last_boundary(struct function_names *names, const GElf_Phdr *segment,
			      uint32_t offset)
{
	uint32_t boundary = MAX(symbol_table_reach(&names->symbols, offset), segment->p_offset);
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	while ((section = elf_file_next_section(names->file, section, &header)))
		if ((header.sh_flags & SHF_EXECINSTR) && header.sh_offset <= offset)
			boundary = MAX(boundary, header.sh_offset);
	if (!names->entry_points)
		names->entry_points = known_code_entry_points(names->file);
	for (guint i = 0; i < names->entry_points->len; i++)
		if (g_array_index(names->entry_points, uint32_t, i) <= offset)
			boundary = MAX(boundary, g_array_index(names->entry_points, uint32_t, i));
	return MIN(boundary, offset);
}

static uint32_t skip_padding(const struct elf_file *file, struct code_range range)
{
	struct cursor code = elf_file_code(file, range);

	for (;;) {
		struct stub_instruction instruction = stub_decode(&code);

		if (instruction.effect != STUB_PADDING)
			return range.start;
		range.start += instruction.size;
	}
}

/* A symbol without a size runs to the next, but only where no symbol between can be missing. */
static struct function_name name_undescribed(struct function_names *names, uint32_t start,
					     uint32_t offset)
{
	const struct code_symbol *label = symbol_table_label(&names->symbols, offset);

	if (label && label->code.start >= start) {
		if (names->symbols.is_complete)
			return name_of(names, label);
		start = label->code.start;
	}
	start = skip_padding(names->file, (struct code_range){ start, offset });
	return (struct function_name){ .start = start };
}

struct function_name function_names_find(struct function_names *names, uint64_t offset)
{
	const GElf_Phdr *segment = elf_file_code_segment(names->file, offset);
	struct function_name found = { .start = offset };

	if (!segment)
		return found;

	const struct code_symbol *function = symbol_table_function(&names->symbols, offset);

	if (function)
		return name_of(names, function);
	if (find_in_plt(names, offset, &found))
		return found;

	struct described_code described = last_described(names, offset);

	if (code_range_holds(described.code, offset))
		return name_described(names, described);

	uint32_t boundary = last_boundary(names, segment, offset);

	return name_undescribed(names, MAX(boundary, described.code.end), offset);
}

const struct code_symbol *function_names_symbol(const struct function_names *names, uint64_t offset)
{
	return elf_file_code_segment(names->file, offset)
		       ? symbol_table_function(&names->symbols, offset)
		       : NULL;
}
