#include "binary/default_files.h"

#include <dwarf.h>

struct default_files {
	GArray *runs;
	GStringChunk *paths;
};

struct run {
	struct code_range code;
	const char *path;
};

struct line_program {
	const struct elf_file *file;
	struct cursor strings;
	size_t offset_size;
	uint8_t line_range, opcode_base;
	struct cursor operand_counts;
	const char *default_path;
};

struct path_entry {
	const char *name;
	uint64_t folder;
};

static void read_field(const struct line_program *program, struct cursor *in, uint64_t form,
		       const char **text, uint64_t *number)
{
	struct cursor string;

	switch (form) {
	case DW_FORM_string:
		*text = cursor_string(in);
		break;
	case DW_FORM_line_strp:
		string = cursor_from(program->strings, cursor_unsigned(in, program->offset_size));
		*text = cursor_string(&string);
		break;
	case DW_FORM_udata:
		*number = cursor_uleb(in);
		break;
	case DW_FORM_data1:
	case DW_FORM_data2:
		*number = cursor_unsigned(in, form == DW_FORM_data1 ? 1 : 2);
		break;
	case DW_FORM_data16:
		cursor_take(in, 16);
		break;
	default:
		cursor_fail(in);
	}
}

/* Reads a table of folders or of files, and returns its entry at index. */
static struct path_entry read_paths(const struct line_program *program, struct cursor *in,
				    uint64_t index)
{
	struct path_entry found = { 0 }, ignored;
	int field_count = cursor_byte(in);
	struct cursor layout = *in;

	for (int i = 0; i < 2 * field_count; i++)
		cursor_uleb(in);
	for (uint64_t i = 0, count = cursor_uleb(in); i < count && field_count && !in->failed;
	     i++) {
		struct path_entry *entry = i == index ? &found : &ignored;
		struct cursor fields = layout;

		for (int field = 0; field < field_count; field++) {
			uint64_t content = cursor_uleb(&fields);

			read_field(program, in, cursor_uleb(&fields),
				   content == DW_LNCT_path ? &entry->name : &ignored.name,
				   content == DW_LNCT_directory_index ? &entry->folder
								      : &ignored.folder);
		}
	}
	return found;
}

static char *path_of_file(const struct line_program *program, struct cursor tables, uint64_t index)
{
	struct cursor folders = tables;
	const char *base = read_paths(program, &tables, 0).name;
	struct path_entry file = read_paths(program, &tables, index);
	const char *folder = read_paths(program, &folders, file.folder).name;

	if (!base || !folder || !file.name)
		return NULL;
	if (g_path_is_absolute(file.name))
		return g_strdup(file.name);
	return g_build_filename(!file.folder || g_path_is_absolute(folder) ? "" : base, folder,
				file.name, NULL);
}

/* The registers of a line program that matter here. */
struct sequence {
	uint64_t address, start;
	bool has_rows, has_set_file, is_closed;
};

static void add_row(const struct line_program *program, struct sequence *sequence, bool is_last,
		    GArray *runs)
{
	struct run run = { .path = program->default_path };

	if (!sequence->has_rows)
		sequence->start = sequence->address;
	sequence->has_rows = true;
	if (sequence->is_closed || !(sequence->has_set_file || is_last))
		return;
	sequence->is_closed = true;
	/* The lines of discarded functions are at address 0. */
	if (sequence->start && sequence->address > sequence->start &&
	    elf_file_code_range(program->file, sequence->start, sequence->address - sequence->start,
				&run.code))
		g_array_append_val(runs, run);
}

static void run_extended(const struct line_program *program, struct cursor in,
			 struct sequence *sequence, GArray *runs)
{
	uint8_t opcode = cursor_byte(&in);

	if (opcode == DW_LNE_set_address) {
		sequence->address = cursor_unsigned(&in, 8);
	} else if (opcode == DW_LNE_end_sequence) {
		add_row(program, sequence, true, runs);
		*sequence = (struct sequence){ 0 };
	}
}

static void run_program(const struct line_program *program, struct cursor in, GArray *runs)
{
	struct sequence sequence = { 0 };

	while (cursor_left(&in)) {
		uint8_t opcode = cursor_byte(&in);

		if (opcode >= program->opcode_base) {
			sequence.address += (opcode - program->opcode_base) / program->line_range;
			add_row(program, &sequence, false, runs);
		} else if (!opcode) {
			run_extended(program, cursor_take(&in, cursor_uleb(&in)), &sequence, runs);
		} else if (opcode == DW_LNS_copy) {
			add_row(program, &sequence, false, runs);
		} else if (opcode == DW_LNS_advance_pc) {
			sequence.address += cursor_uleb(&in);
		} else if (opcode == DW_LNS_const_add_pc) {
			sequence.address += (255 - program->opcode_base) / program->line_range;
		} else if (opcode == DW_LNS_fixed_advance_pc) {
			sequence.address += cursor_unsigned(&in, 2);
		} else {
			sequence.has_set_file |= opcode == DW_LNS_set_file;
			for (int i = 0; i < program->operand_counts.at[opcode - 1]; i++)
				cursor_uleb(&in);
		}
	}
}

static void read_unit(struct default_files *defaults, struct line_program *program,
		      struct cursor in)
{
	/* Version 5, with 8-byte addresses and no segments. */
	if (!cursor_accept(&in, BYTES("\x05\0\x08\0")))
		return;

	struct cursor header = cursor_take(&in, cursor_unsigned(&in, program->offset_size));

	/* x86-64: an instruction may have any length, and is one operation. */
	if (!cursor_accept(&header, BYTES("\x01\x01")))
		return;
	cursor_take(&header, 2); /* default_is_stmt and line_base */
	program->line_range = cursor_byte(&header);
	program->opcode_base = cursor_byte(&header);
	program->operand_counts = cursor_take(&header, program->opcode_base - 1);
	if (header.failed || !program->line_range)
		return;

	g_autofree char *assumed = path_of_file(program, header, 0);
	g_autofree char *right = path_of_file(program, header, 1);

	if (right && g_strcmp0(right, assumed) != 0) {
		program->default_path = g_string_chunk_insert_const(defaults->paths, right);
		run_program(program, in, defaults->runs);
	}
}

struct default_files *default_files_new(const struct elf_file *file, const struct elf_file *source)
{
	struct default_files *defaults = g_new(struct default_files, 1);
	struct cursor units = elf_file_section_bytes(source, ".debug_line");
	struct line_program program = { .file = file,
					.strings =
						elf_file_section_bytes(source, ".debug_line_str") };

	defaults->runs = g_array_new(false, false, sizeof(struct run));
	defaults->paths = g_string_chunk_new(4096);
	while (cursor_left(&units)) {
		program.offset_size = cursor_accept(&units, BYTES("\xff\xff\xff\xff")) ? 8 : 4;
		read_unit(defaults, &program,
			  cursor_take(&units, cursor_unsigned(&units, program.offset_size)));
	}
	g_array_sort(defaults->runs, compare_starts);
	return defaults;
}

void default_files_free(struct default_files *defaults)
{
	if (!defaults)
		return;
	g_array_unref(defaults->runs);
	g_string_chunk_free(defaults->paths);
	g_free(defaults);
}

const char *default_files_find(const struct default_files *defaults, uint64_t offset)
{
	const struct run *run = last_starting_by(defaults->runs, offset);

	return run && offset < run->code.end ? run->path : NULL;
}
