#include "binary/exit_sites.h"

#include "base/cleanup.h"
#include "binary/frame_entries.h"
#include "binary/instructions.h"
#include "binary/plt.h"
#include "binary/protocol.h"
#include "binary/symbol_table.h"

#define FUNCTIONS_MAX 256

struct search {
	const struct elf_file *file;
	GArray *fdes, *stubs;
	const struct symbol_table *exported;
	enum exit_way way;
	GPtrArray *functions; /* struct fde, those that are reached */
	GArray *sites;
};

static void reach(struct search *search, uint64_t offset)
{
	const struct fde *fde = last_starting_by(search->fdes, offset);

	if (fde && code_range_holds(fde->code, offset) && search->functions->len < FUNCTIONS_MAX &&
	    !g_ptr_array_find(search->functions, fde, NULL))
		g_ptr_array_add(search->functions, (void *)fde);
}

static bool is_jump_through_slot(struct cursor code)
{
	cursor_accept(&code, BYTES("\xf2"));
	return cursor_accept(&code, BYTES("\xff\x25"));
}

/* A library calls its own exported functions through its PLT too. */
static bool reach_through_stub(struct search *search, uint64_t offset)
{
	for (guint i = 0; i < search->stubs->len; i++) {
		const struct plt_target *target =
			&g_array_index(search->stubs, struct plt_target, i);
		const struct code_symbol *own =
			target->name && code_range_holds(target->stub, offset)
				? symbol_table_find(search->exported, target->name)
				: NULL;

		if (own) {
			reach(search, own->code.start);
			return true;
		}
	}
	return false;
}

/* False unless it is a direct jump, with or without a condition. end is its own. */
static bool read_jump(struct cursor code, uint64_t end, uint64_t *target, bool *is_certain)
{
	uint8_t first = cursor_byte(&code);
	bool is_short = first == 0xeb || (first & 0xf0) == 0x70;

	*is_certain = first == 0xeb || first == 0xe9;
	if (!is_short && first != 0xe9 && (first != 0x0f || (cursor_byte(&code) & 0xf0) != 0x80))
		return false;
	*target = end + cursor_signed(&code, is_short ? 1 : 4);
	return !code.failed && *target < UINT32_MAX - 16;
}

static bool is_return(struct cursor code)
{
	cursor_accept(&code, BYTES("\xf3"));
	return cursor_accept(&code, BYTES("\xc3"));
}

static bool is_exit(struct search *search, struct cursor instruction, uint64_t end)
{
	uint64_t target;
	bool is_certain;

	if (!read_jump(instruction, end, &target, &is_certain))
		return search->way == EXIT_BY_RETURN ? is_return(instruction)
						     : is_jump_through_slot(instruction);
	if (plt_holds(search->file, target))
		return !reach_through_stub(search, target) && search->way == EXIT_BY_JUMP &&
		       is_certain;
	reach(search, target);
	return false;
}

static bool search_function(struct search *search, struct code_range function)
{
	const struct cursor whole = elf_file_code(search->file, function);
	struct cursor code = whole;

	while (cursor_left(&code)) {
		struct cursor instruction = code;
		uint64_t site = function.start + (code.at - whole.at);

		if (!instruction_skip(&code))
			return false;
		if (is_exit(search, instruction, function.start + (code.at - whole.at)))
			g_array_append_val(search->sites, site);
	}
	return search->sites->len <= PROBE_SITES_MAX;
}

GArray *exit_sites(struct elf_file *file, const char *const *names, enum exit_way way)
{
	g_autoptr(GArray) sites = g_array_new(false, false, sizeof(uint64_t));
	g_autoptr(GArray) stubs = plt_read_targets(file);
	g_autoptr(GPtrArray) functions = g_ptr_array_new();
	cleanup(symbol_table_release) struct symbol_table exported = symbol_table_new();
	cleanup(frame_entries_release) struct frame_entries entries = frame_entries_read(file);
	struct search search = { file, entries.fdes, stubs, &exported, way, functions, sites };

	symbol_table_add_dynsym(&exported, file);
	for (; *names; names++) {
		const struct code_symbol *function = symbol_table_find(&exported, *names);

		if (function)
			reach(&search, function->code.start);
	}
	for (guint i = 0; i < functions->len; i++)
		if (!search_function(&search, ((const struct fde *)functions->pdata[i])->code))
			return NULL;
	return g_steal_pointer(&sites);
}
