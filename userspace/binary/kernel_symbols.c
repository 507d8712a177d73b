#include "binary/kernel_symbols.h"

#include <string.h>

#include "binary/symbol_table.h"

#define STUB_MARK "__device_stub__"
/* Each stub keeps its kernel's handle in a static variable. */
#define HANDLE_SUFFIX "E8__handle"
/* Without optimisation, this stands between a stub and the runtime. */
#define HELPER "__cudaLaunchKernel_helper"

/* nvcc puts the kernel's mangled name after the mark, and Clang puts the mark into that name. */
char *kernel_symbol_of_stub(const char *symbol)
{
	const char *mark = strstr(symbol, STUB_MARK), *digits = mark;

	if (!mark)
		return NULL;

	const char *rest = mark + strlen(STUB_MARK);

	if (mark == symbol)
		return g_strdup(rest);
	while (digits > symbol && g_ascii_isdigit(digits[-1]))
		digits--;

	uint64_t length = g_ascii_strtoull(digits, NULL, 10);

	if (length <= strlen(STUB_MARK) || length > strlen(mark))
		return NULL;
	length -= strlen(STUB_MARK);
	if (rest[0] == 'Z' && (g_ascii_isdigit(rest[1]) || rest[1] == 'N' || rest[1] == 'L'))
		return g_strdup_printf("_%.*s", (int)length, rest);
	return g_strdup_printf("%.*s%d%s", (int)(digits - symbol), symbol, (int)length, rest);
}

char *kernel_symbol_of_function(struct function_names *names, uint64_t offset)
{
	const struct code_symbol *function = function_names_symbol(names, offset);

	if (!function || function->code.start != offset)
		return NULL;
	return kernel_symbol_of_stub(function->name)
		       ?: g_strndup(function->name, symbol_length(function->name));
}

/* x86-64: the addresses of all that reads as mov or lea of ADDRESS(%rip) into a register. */
static GHashTable *find_operands(const struct elf_file *file, struct code_range function)
{
	const GElf_Phdr *segment = elf_file_code_segment(file, function.start);
	const struct cursor code = elf_file_code(file, function);
	GHashTable *operands = g_hash_table_new(NULL, NULL);

	for (size_t i = 0; segment && i + 6 <= cursor_left(&code); i++) {
		struct cursor operand = cursor_from(code, i + 2);
		uint64_t next = segment->p_vaddr - segment->p_offset + function.start + i + 6;

		if ((code.at[i] == 0x8b || code.at[i] == 0x8d) && (code.at[i + 1] & 0xc7) == 0x05)
			g_hash_table_add(operands,
					 GSIZE_TO_POINTER(next + cursor_signed(&operand, 4)));
	}
	return operands;
}

/* If several stubs were inlined into the function, they may even share one call. */
static char *by_only_handle(const struct elf_file *file, struct code_range function)
{
	g_autoptr(GHashTable) operands = find_operands(file, function);
	struct cursor symbols = elf_file_section_bytes(file, ".symtab");
	struct cursor strings = elf_file_section_bytes(file, ".strtab");
	const char *found = NULL;
	GElf_Sym symbol;

	if (strings.failed || !cursor_left(&strings) || strings.end[-1])
		return NULL;
	while (cursor_read(&symbols, &symbol, sizeof(symbol))) {
		if (GELF_ST_TYPE(symbol.st_info) != STT_OBJECT ||
		    symbol.st_name >= cursor_left(&strings) ||
		    !g_hash_table_contains(operands, GSIZE_TO_POINTER(symbol.st_value)))
			continue;

		const char *name = (const char *)strings.at + symbol.st_name;

		if (!strstr(name, HANDLE_SUFFIX) || !strstr(name, STUB_MARK))
			continue;
		if (found)
			return NULL;
		found = name;
	}
	return found ? kernel_symbol_of_stub(found) : NULL;
}

char *kernel_symbol_of_call(struct function_names *names, const struct elf_file *file,
			    uint64_t site, uint64_t outer_site)
{
	const struct code_symbol *caller = function_names_symbol(names, site);

	if (caller && strstr(caller->name, HELPER))
		caller = function_names_symbol(names, outer_site);
	if (!caller)
		return NULL;
	if (strstr(caller->name, STUB_MARK "Z"))
		return kernel_symbol_of_stub(caller->name);
	return by_only_handle(file, caller->code);
}
