#include "binary/symbol_table.h"

#include "binary/mpi_names.h"

struct symbol_table symbol_table_new(void)
{
	return (struct symbol_table){
		.functions = g_array_new(false, false, sizeof(struct code_symbol)),
		.labels = g_array_new(false, false, sizeof(struct code_symbol)),
	};
}

void symbol_table_release(struct symbol_table *table)
{
	g_clear_pointer(&table->functions, g_array_unref);
	g_clear_pointer(&table->labels, g_array_unref);
}

static bool may_name_code(const GElf_Sym *symbol)
{
	int type = GELF_ST_TYPE(symbol->st_info);

	return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
	       symbol->st_name && symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS &&
	       /* Annobin, on RHEL, marks the ranges of its notes with hidden symbols. */
	       (type != STT_NOTYPE || GELF_ST_BIND(symbol->st_info) != STB_LOCAL ||
		GELF_ST_VISIBILITY(symbol->st_other) != STV_HIDDEN);
}

static bool lists_local_functions(Elf_Data *symbols)
{
	GElf_Sym symbol;

	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++)
		if (symbol.st_info == GELF_ST_INFO(STB_LOCAL, STT_FUNC))
			return true;
	return false;
}

static void add_symbols(struct symbol_table *table, struct elf_file *file, Elf_Data *symbols,
			struct cursor strings)
{
	/* With a NUL at the end, names need not be read until they are wanted. */
	if (!symbols || !cursor_left(&strings) || strings.end[-1]) {
		elf_file_note_damage(file, "symbol table");
		return;
	}

	struct code_symbol found = { 0 };
	GElf_Sym symbol;

	table->is_complete |= lists_local_functions(symbols);
	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
		if (symbol.st_name >= cursor_left(&strings)) {
			elf_file_note_damage(file, "symbol table");
		} else if (may_name_code(&symbol) &&
			   elf_file_code_range(file, symbol.st_value, symbol.st_size,
					       &found.code)) {
			found.binding = GELF_ST_BIND(symbol.st_info);
			found.name = (const char *)strings.at + symbol.st_name;
			g_array_append_val(symbol.st_size ? table->functions : table->labels,
					   found);
		}
	}
}

static bool add_section(struct symbol_table *table, struct elf_file *file,
			const struct elf_file *source, uint32_t type)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	do
		section = elf_file_next_section(source, section, &header);
	while (section && header.sh_type != type);
	if (!section)
		return false;

	const Elf_Data *strings = elf_getdata(elf_getscn(source->elf, header.sh_link), NULL);

	add_symbols(table, file, elf_getdata(section, NULL),
		    strings ? cursor_over(strings->d_buf, strings->d_size) : cursor_over(NULL, 0));
	return true;
}

bool symbol_table_add_symtab(struct symbol_table *table, struct elf_file *file,
			     const struct elf_file *source)
{
	return add_section(table, file, source, SHT_SYMTAB);
}

/* Nothing states the count, but the last chain of the hash table ends at the last symbol. */
static uint64_t count_by_gnu_hash(struct cursor in)
{
	uint64_t bucket_count = cursor_unsigned(&in, 4), first_hashed = cursor_unsigned(&in, 4);
	uint64_t filter_words = cursor_unsigned(&in, 4), last = 0;

	cursor_take(&in, 4 + filter_words * 8);
	for (struct cursor buckets = cursor_take(&in, bucket_count * 4); cursor_left(&buckets);) {
		uint64_t chain = cursor_unsigned(&buckets, 4);

		last = MAX(last, chain);
	}
	if (last < first_hashed)
		return first_hashed;
	cursor_take(&in, (last - first_hashed) * 4);
	while (!(cursor_unsigned(&in, 4) & 1) && !in.failed)
		last++;
	return in.failed ? 0 : last + 1;
}

static uint64_t count_dynamic_symbols(const struct elf_file *file)
{
	uint64_t gnu_hash = elf_file_dynamic(file, DT_GNU_HASH);
	struct cursor hash = elf_file_at(file, elf_file_dynamic(file, DT_HASH) + 4);

	if (gnu_hash)
		return count_by_gnu_hash(elf_file_at(file, gnu_hash));
	return elf_file_dynamic(file, DT_HASH) ? cursor_unsigned(&hash, 4) : 0;
}

void symbol_table_add_dynsym(struct symbol_table *table, struct elf_file *file)
{
	uint64_t address = elf_file_dynamic(file, DT_SYMTAB);

	if (add_section(table, file, file, SHT_DYNSYM) || !address)
		return;

	struct cursor loaded = elf_file_at(file, address);
	struct cursor symbols =
		cursor_take(&loaded, count_dynamic_symbols(file) * sizeof(GElf_Sym));

	if (symbols.failed || (uintptr_t)symbols.at % _Alignof(GElf_Sym))
		elf_file_note_damage(file, "symbol table");
	else if (cursor_left(&symbols))
		add_symbols(table, file,
			    elf_getdata_rawchunk(file->elf, symbols.at - file->image.at,
						 cursor_left(&symbols), ELF_T_SYM),
			    elf_file_dynamic_strings(file));
}

static void sort_symbols(GArray *symbols)
{
	uint32_t reach = 0;

	g_array_sort(symbols, compare_starts);
	for (guint i = 0; i < symbols->len; i++) {
		struct code_symbol *symbol = &g_array_index(symbols, struct code_symbol, i);

		reach = symbol->reach = MAX(reach, symbol->code.end);
	}
}

void symbol_table_sort(struct symbol_table *table)
{
	sort_symbols(table->functions);
	sort_symbols(table->labels);
}

size_t symbol_length(const char *name)
{
	const char *version = strchrnul(name, '@');

	for (const char *at = version; *at; at++)
		if (!g_ascii_isalnum(*at) && !strchr("@_.-", *at))
			return strlen(name);
	return version == name ? strlen(name) : (size_t)(version - name);
}

/* Lower is better. Only a C++ name's own underscore is no sign of an internal name. */
static int obscurity(const struct code_symbol *symbol)
{
	int underscores = g_str_has_prefix(symbol->name, "_Z") ? 0 : strspn(symbol->name, "_");
	int binding = symbol->binding == STB_GLOBAL ? 0 : symbol->binding == STB_LOCAL ? 2 : 1;

	return MIN(underscores, 8) * 3 + binding;
}

/* The name that a programmer calls: malloc, and not __libc_malloc or __GI___libc_malloc. */
static bool is_better_alias(const struct code_symbol *a, const struct code_symbol *b)
{
	bool a_is_mpi = mpi_is_usual_alias(a->name), b_is_mpi = mpi_is_usual_alias(b->name);

	if (a_is_mpi != b_is_mpi)
		return a_is_mpi;
	if (obscurity(a) != obscurity(b))
		return obscurity(a) < obscurity(b);
	if (symbol_length(a->name) != symbol_length(b->name))
		return symbol_length(a->name) < symbol_length(b->name);
	return strcmp(a->name, b->name) < 0;
}

static const struct code_symbol *find_best(GArray *array, uint32_t offset, bool must_hold)
{
	const struct code_symbol *symbols = (struct code_symbol *)array->data, *best = NULL;
	const struct code_symbol *last = last_starting_by(array, offset);

	for (size_t i = last ? last - symbols + 1 : 0; i--;) {
		const struct code_symbol *symbol = &symbols[i];

		if ((best && symbol->code.start != best->code.start) ||
		    (must_hold && symbol->reach <= offset))
			break;
		if (*symbol->name && (!must_hold || offset < symbol->code.end) &&
		    (!best || is_better_alias(symbol, best)))
			best = symbol;
	}
	return best;
}

const struct code_symbol *symbol_table_function(const struct symbol_table *table, uint32_t offset)
{
	return find_best(table->functions, offset, true);
}

const struct code_symbol *symbol_table_label(const struct symbol_table *table, uint32_t offset)
{
	return find_best(table->labels, offset, false);
}

uint32_t symbol_table_reach(const struct symbol_table *table, uint32_t offset)
{
	const struct code_symbol *last = last_starting_by(table->functions, offset);

	return last ? last->reach : 0;
}

const struct code_symbol *symbol_table_find(const struct symbol_table *table, const char *name)
{
	for (guint i = 0; i < table->functions->len; i++)
		if (!strcmp(g_array_index(table->functions, struct code_symbol, i).name, name))
			return &g_array_index(table->functions, struct code_symbol, i);
	return NULL;
}
