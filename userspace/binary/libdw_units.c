#include "binary/libdw_units.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#define NESTING_MAX 1024

struct libdw_units {
	const struct elf_file *file;
	Dwarf *dwarf, *shared;
	GArray *ranges;	       /* of struct entry_range: the units' */
	GHashTable *functions; /* likewise, for each unit asked about, by its entry's address */
	GStringChunk *paths;
};

struct entry_range {
	struct code_range code;
	Dwarf_Die entry;
};

static void add_ranges(const struct elf_file *file, Dwarf_Die *entry, GArray *ranges)
{
	struct entry_range range = { .entry = *entry };
	Dwarf_Addr base, start, end;

	for (ptrdiff_t next = 0; (next = dwarf_ranges(entry, next, &base, &start, &end)) > 0;)
		/* Discarded functions are at address 0. */
		if (start && start < end &&
		    elf_file_code_range(file, start, end - start, &range.code))
			g_array_append_val(ranges, range);
}

static bool find_entry(GArray *ranges, uint32_t offset, Dwarf_Die *entry)
{
	const struct entry_range *range = last_starting_by(ranges, offset);

	if (!range || offset >= range->code.end)
		return false;
	*entry = range->entry;
	return true;
}

/* libdw can unpack only what libelf can. */
static Dwarf *open_libdw(const struct elf_file *source)
{
	static const char *const sections[] = { ".debug_info",	   ".debug_abbrev",
						".debug_line",	   ".debug_line_str",
						".debug_str",	   ".debug_str_offsets",
						".debug_rnglists", ".debug_addr" };

	for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
		elf_file_section_bytes(source, sections[i]);
	return dwarf_begin_elf(source->elf, DWARF_C_READ, NULL);
}

struct libdw_units *libdw_units_new(const struct elf_file *file, const struct elf_file *source,
				    const struct elf_file *shared)
{
	if (!shared && elf_file_section_bytes(source, ".debug_addr").failed)
		return NULL;

	struct libdw_units *units = g_new(struct libdw_units, 1);
	Dwarf_Die unit;

	*units = (struct libdw_units){
		.file = file,
		.dwarf = open_libdw(source),
		.shared = shared ? open_libdw(shared) : NULL,
		.ranges = g_array_new(false, false, sizeof(struct entry_range)),
		.functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
		.paths = g_string_chunk_new(4096),
	};
	/* Left alone, libdw would look for the shared file itself. */
	if (!units->dwarf || (shared && !units->shared))
		return units;
	if (shared)
		dwarf_setalt(units->dwarf, units->shared);
	for (Dwarf_CU *at = NULL; !dwarf_get_units(units->dwarf, at, &at, NULL, NULL, &unit, NULL);)
		if (unit.addr && (shared || dwarf_hasattr(&unit, DW_AT_addr_base)))
			add_ranges(file, &unit, units->ranges);
	g_array_sort(units->ranges, compare_starts);
	return units;
}

void libdw_units_free(struct libdw_units *units)
{
	if (!units)
		return;
	dwarf_end(units->dwarf);
	dwarf_end(units->shared);
	g_array_unref(units->ranges);
	g_hash_table_unref(units->functions);
	g_string_chunk_free(units->paths);
	g_free(units);
}

static void add_functions(const struct elf_file *file, Dwarf_Die *parent, int depth, GArray *ranges)
{
	Dwarf_Die entry;

	if (depth == NESTING_MAX || dwarf_child(parent, &entry))
		return;
	do {
		if (dwarf_tag(&entry) == DW_TAG_subprogram)
			add_ranges(file, &entry, ranges);
		add_functions(file, &entry, depth + 1, ranges);
	} while (!dwarf_siblingof(&entry, &entry));
}

static GArray *functions_of(struct libdw_units *units, Dwarf_Die *unit)
{
	GArray *ranges = g_hash_table_lookup(units->functions, unit->addr);

	if (!ranges) {
		ranges = g_array_new(false, false, sizeof(struct entry_range));
		add_functions(units->file, unit, 0, ranges);
		g_array_sort(ranges, compare_starts);
		g_hash_table_insert(units->functions, unit->addr, ranges);
	}
	return ranges;
}

/* Moves to the block or inlined call, directly within scope, that holds address. */
static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
	if (dwarf_child(scope, scope))
		return false;
	while (dwarf_haspc(scope, address) <= 0)
		if (dwarf_siblingof(scope, scope))
			return false;
	return true;
}

static const char *text_of(Dwarf_Die *entry, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static const char *name_of(Dwarf_Die *call)
{
	const char *symbol =
		text_of(call, DW_AT_linkage_name) ?: text_of(call, DW_AT_MIPS_linkage_name);

	return symbol ?: text_of(call, DW_AT_name);
}

static Dwarf_Word number_of(Dwarf_Die *entry, unsigned int name, Dwarf_Word otherwise)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	return dwarf_formudata(dwarf_attr(entry, name, &attribute), &number) ? otherwise : number;
}

static const char *whole_path(struct libdw_units *units, Dwarf_Die *unit, const char *path)
{
	const char *folder = text_of(unit, DW_AT_comp_dir);

	if (!path || !folder || g_path_is_absolute(path) || !g_path_is_absolute(folder))
		return path;

	g_autofree char *whole = g_build_filename(folder, path, NULL);

	return g_string_chunk_insert_const(units->paths, whole);
}

static const char *file_of_call(Dwarf_Die *unit, Dwarf_Die *call)
{
	Dwarf_Files *files;

	if (dwarf_getsrcfiles(unit, &files, NULL))
		return NULL;
	return dwarf_filesrc(files, number_of(call, DW_AT_call_file, UINT64_MAX), NULL, NULL);
}

/* The inlined calls that hold the address, outermost first. */
static GArray *find_calls(struct libdw_units *units, Dwarf_Die *unit, uint32_t offset,
			  uint64_t address)
{
	GArray *calls = g_array_new(false, false, sizeof(Dwarf_Die));
	Dwarf_Die scope;

	if (find_entry(functions_of(units, unit), offset, &scope))
		while (enter_scope(&scope, address))
			if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
				g_array_append_val(calls, scope);
	return calls;
}

size_t libdw_units_find(struct libdw_units *units, uint32_t offset, uint64_t address,
			struct source_place *places, size_t room)
{
	Dwarf_Die unit;

	if (!units || !find_entry(units->ranges, offset, &unit))
		return 0;

	g_autoptr(GArray) calls = find_calls(units, &unit, offset, address);
	Dwarf_Line *row = dwarf_getsrc_die(&unit, address);
	size_t count = 1;
	int line = 0;

	dwarf_lineno(row, &line);
	places[0] = (struct source_place){ whole_path(units, &unit, dwarf_linesrc(row, NULL, NULL)),
					   NULL, line };
	for (guint i = calls->len; i--;) {
		Dwarf_Die *call = &g_array_index(calls, Dwarf_Die, i);

		places[count - 1].function = name_of(call);
		/* Of too long a chain, the outer calls are left out. */
		count = MIN(count + 1, room);
		places[count - 1] =
			(struct source_place){ whole_path(units, &unit, file_of_call(&unit, call)),
					       NULL, number_of(call, DW_AT_call_line, 0) };
	}
	return count;
}
