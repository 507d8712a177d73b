#include "binary/known_code.h"

#include "binary/plt.h"
#include "binary/stub_code.h"

#define STUB_SIZE_MAX 128
#define CLONE_GAP_MAX 32
#define SIGRETURN_FDE_MAX 16

#define SYSCALL "\x0f\x05"
#define SET_CLONE "\xb8\x38\0\0\0"
#define SET_CLONE3 "\xb8\xb3\x01\0\0"
#define SIGRETURN "\x48\xc7\xc0\x0f\0\0\0" SYSCALL
#define JUMP_TO_PROGRAM "\x41\xff\xe4" /* jmp *%r12, which ends glibc's loader */
#define HALT "\xf4"

/* The rule of a function that has pushed so many words. */
static struct unwind_rule rule_at_depth(int words)
{
	return (struct unwind_rule){ .kind = UNWIND_OFFSET,
				     .cfa_register = UNWIND_RSP,
				     .cfa_offset = 8 + 8 * words,
				     .return_address = { -8, UNWIND_AT_CFA, 0 } };
}

static void add(GArray *known, uint32_t start, uint32_t end, struct unwind_rule rule)
{
	struct known_code found = { { start, end }, rule };

	if (start < end)
		g_array_append_val(known, found);
}

static void add_plt(const struct elf_file *file, GArray *known)
{
	g_autoptr(GArray) stubs = plt_read(file);

	for (guint i = 0; i < stubs->len; i++) {
		const struct plt_stub *stub = &g_array_index(stubs, struct plt_stub, i);
		uint32_t start = stub->code.start;

		for (uint32_t depth = 0; depth < stub->push_count; depth++) {
			add(known, start, stub->pushed_at[depth], rule_at_depth(depth));
			start = stub->pushed_at[depth];
		}
		add(known, start, stub->code.end, rule_at_depth(stub->push_count));
	}
}

/* False if the rule for the next instruction is not certain. */
static bool follow(enum stub_effect effect, struct unwind_rule *rule)
{
	bool rbp_is_saved = rule->rbp.place == UNWIND_AT_CFA;
	bool rbp_is_on_top = rbp_is_saved && rule->rbp.offset == -rule->cfa_offset;

	switch (effect) {
	case STUB_PLAIN:
	case STUB_PADDING:
		return true;
	case STUB_PUSH:
		rule->cfa_offset += 8;
		return true;
	case STUB_POP:
		rule->cfa_offset -= 8;
		return rule->cfa_offset >= 8 && !rbp_is_on_top;
	case STUB_PUSH_RBP:
		rule->cfa_offset += 8;
		rule->rbp = (struct unwind_saved){ -rule->cfa_offset, UNWIND_AT_CFA, 0 };
		return !rbp_is_saved;
	case STUB_SET_RBP:
		return rbp_is_saved;
	case STUB_POP_RBP:
		rule->cfa_offset -= 8;
		rule->rbp = (struct unwind_saved){ .place = UNWIND_SAME };
		return rbp_is_on_top;
	default:
		return false;
	}
}

/* Follows a function from its first instruction, for as long as it is made of stub code. */
static void add_function(const struct elf_file *file, uint32_t offset, GArray *known)
{
	struct cursor rest = cursor_from(file->image, offset);
	struct cursor code = cursor_take(&rest, MIN(cursor_left(&rest), STUB_SIZE_MAX));
	struct unwind_rule rule = rule_at_depth(0);
	struct stub_instruction instruction;

	do {
		instruction = stub_decode(&code);
		add(known, offset, offset + MAX(instruction.size, 1), rule);
		offset += instruction.size;
	} while (follow(instruction.effect, &rule));
}

static void add_address(const struct elf_file *file, uint64_t address, GArray *offsets)
{
	struct code_range range;

	if (address && elf_file_code_range(file, address, 1, &range))
		g_array_append_val(offsets, range.start);
}

/* lld leaves an array of pointers empty, and has the values in its relocations alone. */
static void add_relocated(const struct elf_file *file, uint64_t array, uint64_t size,
			  GArray *offsets)
{
	struct cursor loaded = elf_file_at(file, elf_file_dynamic(file, DT_RELA));
	struct cursor relocations = cursor_take(&loaded, elf_file_dynamic(file, DT_RELASZ));
	GElf_Rela relocation;

	while (cursor_read(&relocations, &relocation, sizeof(relocation)))
		if (relocation.r_offset - array < size &&
		    GELF_R_TYPE(relocation.r_info) == R_X86_64_RELATIVE)
			add_address(file, relocation.r_addend, offsets);
}

static void add_array(const struct elf_file *file, uint64_t array, uint64_t size, GArray *offsets)
{
	struct cursor loaded = elf_file_at(file, array), pointers = cursor_take(&loaded, size);
	bool is_filled = false;

	while (cursor_left(&pointers)) {
		uint64_t address = cursor_unsigned(&pointers, 8);

		is_filled |= address != 0;
		add_address(file, address, offsets);
	}
	if (size && !is_filled)
		add_relocated(file, array, size, offsets);
}

/* A static program has no dynamic entries, and any other may have no sections. */
static GElf_Shdr find_part(const struct elf_file *file, const char *section, int64_t address_tag,
			   int64_t size_tag)
{
	GElf_Shdr header;

	if (elf_file_segment(file, PT_DYNAMIC))
		return (GElf_Shdr){ .sh_addr = elf_file_dynamic(file, address_tag),
				    .sh_size = elf_file_dynamic(file, size_tag) };
	return elf_file_section(file, section, &header) ? header : (GElf_Shdr){ 0 };
}

GArray *known_code_entry_points(const struct elf_file *file)
{
	GArray *offsets = g_array_new(false, false, sizeof(uint32_t));
	GElf_Shdr constructors = find_part(file, ".init_array", DT_INIT_ARRAY, DT_INIT_ARRAYSZ);
	GElf_Shdr destructors = find_part(file, ".fini_array", DT_FINI_ARRAY, DT_FINI_ARRAYSZ);

	add_address(file, find_part(file, ".init", DT_INIT, DT_NULL).sh_addr, offsets);
	add_address(file, find_part(file, ".fini", DT_FINI, DT_NULL).sh_addr, offsets);
	add_array(file, constructors.sh_addr, constructors.sh_size, offsets);
	add_array(file, destructors.sh_addr, destructors.sh_size, offsets);
	return offsets;
}

static bool is_described(const struct frame_entries *entries, uint32_t offset)
{
	const struct fde *fde = last_starting_by(entries->fdes, offset);

	return fde && offset < fde->code.end;
}

static void add_entry_points(const struct elf_file *file, const struct frame_entries *entries,
			     GArray *known)
{
	g_autoptr(GArray) offsets = known_code_entry_points(file);

	for (guint i = 0; i < offsets->len; i++)
		if (!is_described(entries, g_array_index(offsets, uint32_t, i)))
			add_function(file, g_array_index(offsets, uint32_t, i), known);
}

/* Old linkers give a library an entry too: the start of its code, which is no root. */
static bool kernel_may_enter(const struct elf_file *file)
{
	return file->header.e_type == ET_EXEC || elf_file_segment(file, PT_INTERP) ||
	       (elf_file_dynamic(file, DT_FLAGS_1) & DF_1_PIE) ||
	       elf_file_names_library(file, DT_SONAME, "ld-");
}

/* It ends with a jump to the program, or with a call that never returns. */
static uint32_t size_of_start_code(struct cursor code)
{
	for (uint32_t i = 0; i < cursor_left(&code); i++) {
		struct cursor rest = cursor_from(code, i);
		bool is_call = *rest.at == 0xe8 || *rest.at == 0xff;

		if (cursor_accept(&rest, BYTES(JUMP_TO_PROGRAM)) ||
		    (is_call && stub_decode(&rest).effect == STUB_PLAIN &&
		     cursor_accept(&rest, BYTES(HALT))))
			return rest.at - code.at;
	}
	return 1;
}

static void add_start(const struct elf_file *file, const struct frame_entries *entries,
		      GArray *known)
{
	struct code_range range;

	if (kernel_may_enter(file) &&
	    elf_file_code_range(file, file->header.e_entry, STUB_SIZE_MAX, &range) &&
	    !is_described(entries, range.start))
		add(known, range.start,
		    range.start + size_of_start_code(elf_file_code(file, range)),
		    (struct unwind_rule){ .kind = UNWIND_ROOT });
}

/* glibc ends clone's description at the system call, since two threads come back from it. */
static void add_clone(const struct elf_file *file, struct code_range gap, GArray *known)
{
	struct cursor code = cursor_from(file->image, gap.start - (sizeof(SET_CLONE) - 1));
	struct unwind_rule rule = rule_at_depth(0);

	rule.kind = UNWIND_CLONE;
	if (gap.end - gap.start <= CLONE_GAP_MAX &&
	    (cursor_accept(&code, BYTES(SET_CLONE SYSCALL)) ||
	     cursor_accept(&code, BYTES(SET_CLONE3 SYSCALL))))
		add(known, gap.start, gap.end, rule);
}

/* A handler returns to its first byte, so the byte before that is the one looked up. */
static void add_sigreturn(const struct elf_file *file, struct code_range gap, GArray *known)
{
	struct cursor rest = cursor_from(file->image, gap.start);
	size_t size = MIN(cursor_left(&rest), gap.end - gap.start + sizeof(SIGRETURN) - 1);
	const uint8_t *found = rest.at ? memmem(rest.at, size, BYTES(SIGRETURN)) : NULL;

	if (found) {
		uint32_t start = found - file->image.at;

		add(known, start - 1, start + sizeof(SIGRETURN) - 1,
		    (struct unwind_rule){ .kind = UNWIND_SIGNAL });
	}
}

static void add_system_calls(const struct elf_file *file, const struct frame_entries *entries,
			     GArray *known)
{
	const struct fde *fdes = (struct fde *)entries->fdes->data;

	for (guint i = 0; i < entries->fdes->len; i++) {
		const GElf_Phdr *segment = elf_file_code_segment(file, fdes[i].code.start);
		uint64_t end = MIN(segment->p_offset + segment->p_filesz, UINT32_MAX);
		struct code_range gap = { fdes[i].code.end, end };

		if (i + 1 < entries->fdes->len)
			gap.end = MIN(gap.end, fdes[i + 1].code.start);
		if (gap.start < gap.end) {
			add_clone(file, gap, known);
			add_sigreturn(file, gap, known);
		}
	}
}

bool known_code_is_sigreturn(const struct elf_file *file, const struct fde *fde)
{
	struct cursor code = elf_file_code(file, fde->code);
	size_t size = cursor_left(&code);

	return size >= sizeof(SIGRETURN) - 1 && size <= SIGRETURN_FDE_MAX &&
	       memmem(code.at, size, BYTES(SIGRETURN));
}

bool known_code_may_be_libc(const struct elf_file *file)
{
	return !elf_file_names_library(file, DT_NEEDED, "libc.");
}

GArray *known_code_find(const struct elf_file *file, const struct frame_entries *entries)
{
	GArray *known = g_array_new(false, false, sizeof(struct known_code));

	add_plt(file, known);
	add_entry_points(file, entries, known);
	add_start(file, entries, known);
	if (known_code_may_be_libc(file))
		add_system_calls(file, entries, known);
	g_array_sort(known, compare_starts);
	return known;
}
