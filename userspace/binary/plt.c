#include "binary/plt.h"

#include "binary/stub_code.h"

static const char *const section_names[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };

static bool find_section(const struct elf_file *file, size_t index, struct code_range *range,
			 uint64_t *address)
{
	GElf_Shdr header;

	if (!elf_file_section(file, section_names[index], &header))
		return false;
	*address = header.sh_addr;
	return elf_file_code_range(file, header.sh_addr, header.sh_size, range);
}

bool plt_holds(const struct elf_file *file, uint64_t offset)
{
	struct code_range range;
	uint64_t address;

	for (size_t i = 0; i < G_N_ELEMENTS(section_names); i++)
		if (find_section(file, i, &range, &address) && code_range_holds(range, offset))
			return true;
	return false;
}

static bool note_push(struct plt_stub *stub)
{
	if (stub->push_count == G_N_ELEMENTS(stub->pushed_at))
		return false;
	stub->pushed_at[stub->push_count++] = stub->code.end;
	return true;
}

static enum stub_effect next_effect(struct cursor code)
{
	return stub_decode(&code).effect;
}

/* bias turns an offset in the file into an address. False for code that is no stub. */
static bool read_stub(struct cursor *code, uint64_t bias, struct plt_stub *stub)
{
	for (;;) {
		struct stub_instruction instruction = stub_decode(code);

		stub->code.end += instruction.size;
		switch (instruction.effect) {
		case STUB_PLAIN:
		case STUB_PADDING:
			break;
		case STUB_PUSH_INDEX:
			stub->index = (uint32_t)instruction.operand;
			/* fall through */
		case STUB_PUSH:
		case STUB_PUSH_SLOT:
			if (!note_push(stub))
				return false;
			break;
		case STUB_JUMP_SLOT:
			stub->slot = bias + stub->code.end + instruction.operand;
			/* Until the function is bound, the slot leads to the next instruction. */
			if (next_effect(*code) == STUB_PUSH_INDEX)
				break;
			return true;
		case STUB_LEAVE:
			return true;
		default:
			return false;
		}
	}
}

static void read_section(struct cursor code, uint32_t offset, uint64_t bias, GArray *stubs)
{
	for (bool is_first = true; cursor_left(&code); is_first = false) {
		struct plt_stub stub = { .code = { offset, offset }, .index = -1 };

		/* The other stubs push their index and then jump to the first. */
		if (is_first && next_effect(code) == STUB_PUSH_SLOT)
			note_push(&stub);
		if (!read_stub(&code, bias, &stub))
			return;
		while (next_effect(code) == STUB_PADDING)
			stub.code.end += stub_decode(&code).size;
		g_array_append_val(stubs, stub);
		offset = stub.code.end;
	}
}

GArray *plt_read(const struct elf_file *file)
{
	GArray *stubs = g_array_new(false, false, sizeof(struct plt_stub));
	struct code_range range;
	uint64_t address;

	for (size_t i = 0; i < G_N_ELEMENTS(section_names); i++)
		if (find_section(file, i, &range, &address))
			read_section(elf_file_code(file, range), range.start, address - range.start,
				     stubs);
	return stubs;
}

const char *relocation_symbol_name(const struct elf_file *file, const GElf_Rela *relocation)
{
	uint64_t table = elf_file_dynamic(file, DT_SYMTAB), index = GELF_R_SYM(relocation->r_info);
	struct cursor entry = elf_file_at(file, table + index * sizeof(GElf_Sym));
	GElf_Sym symbol;

	if (!table || !index || !cursor_read(&entry, &symbol, sizeof(symbol)))
		return NULL;

	struct cursor name = cursor_from(elf_file_dynamic_strings(file), symbol.st_name);

	return cursor_string(&name);
}

static void set_target(const struct elf_file *file, const GElf_Rela *relocation,
		       struct plt_target *target)
{
	if (GELF_R_TYPE(relocation->r_info) == R_X86_64_IRELATIVE)
		target->resolver = relocation->r_addend;
	else
		target->name = relocation_symbol_name(file, relocation);
}

static void set_targets_by_slot(const struct elf_file *file, const char *section_name,
				GHashTable *targets_by_slot)
{
	struct cursor relocations = elf_file_section_bytes(file, section_name);
	GElf_Rela relocation;

	while (cursor_read(&relocations, &relocation, sizeof(relocation))) {
		if (GELF_R_TYPE(relocation.r_info) == R_X86_64_RELATIVE)
			continue;

		struct plt_target *target =
			g_hash_table_lookup(targets_by_slot, GSIZE_TO_POINTER(relocation.r_offset));

		if (target)
			set_target(file, &relocation, target);
	}
}

GArray *plt_read_targets(const struct elf_file *file)
{
	g_autoptr(GArray) stubs = plt_read(file);
	g_autoptr(GHashTable) targets_by_slot = g_hash_table_new(NULL, NULL);
	struct cursor lazy_relocations = elf_file_section_bytes(file, ".rela.plt");
	GArray *targets = g_array_new(false, true, sizeof(struct plt_target));

	g_array_set_size(targets, stubs->len);
	for (guint i = 0; i < stubs->len; i++) {
		const struct plt_stub *stub = &g_array_index(stubs, struct plt_stub, i);
		struct plt_target *target = &g_array_index(targets, struct plt_target, i);
		GElf_Rela relocation;
		struct cursor entry =
			cursor_from(lazy_relocations, stub->index * sizeof(relocation));

		target->stub = stub->code;
		if (stub->slot)
			g_hash_table_insert(targets_by_slot, GSIZE_TO_POINTER(stub->slot), target);
		else if (stub->index >= 0 && cursor_read(&entry, &relocation, sizeof(relocation)))
			set_target(file, &relocation, target);
	}
	set_targets_by_slot(file, ".rela.plt", targets_by_slot);
	set_targets_by_slot(file, ".rela.dyn", targets_by_slot);
	return targets;
}
