#include "binary/cfi.h"

#include <dwarf.h>

#include "binary/frame_state.h"

#define REMEMBERED_MAX 16

struct machine {
	const struct fde *fde;
	struct table_builder *builder;
	uint32_t offset; /* in the file, of the code that the state describes */
	struct frame_state state, initial;
	struct frame_state *remembered;
	int depth;
};

static void advance(struct machine *machine, uint64_t steps)
{
	uint32_t left = machine->fde->code.end - machine->offset;
	uint64_t distance = steps * machine->fde->cie->code_factor;

	if (!distance || !left)
		return;

	struct unwind_rule rule = frame_state_rule(&machine->state);

	table_builder_add(machine->builder, machine->offset, &rule);
	machine->offset += MIN(distance, left);
}

/* -1 for a register that no rule needs. */
static int column_of(const struct machine *machine, uint64_t reg)
{
	if (reg == machine->fde->cie->return_column)
		return COLUMN_RETURN_ADDRESS;
	if (reg == UNWIND_RBP)
		return COLUMN_RBP;
	if (reg == UNWIND_RBX)
		return COLUMN_RBX;
	return reg == UNWIND_RSP ? COLUMN_RSP : -1;
}

static void set_column(struct machine *machine, uint64_t reg, struct column value)
{
	int column = column_of(machine, reg);

	if (column >= 0)
		machine->state.columns[column] = value;
}

static void restore_column(struct machine *machine, uint64_t reg)
{
	int column = column_of(machine, reg);

	if (column >= 0)
		machine->state.columns[column] = machine->initial.columns[column];
}

static int64_t scaled(const struct machine *machine, uint64_t factored)
{
	return (int64_t)(factored * (uint64_t)machine->fde->cie->data_factor);
}

/* Reads the operands that follow the register in an instruction that says where it is. */
static struct column read_column(const struct machine *machine, uint8_t opcode, struct cursor *in)
{
	switch (opcode) {
	case DW_CFA_offset:
	case DW_CFA_offset_extended:
		return (struct column){ COLUMN_AT_CFA, 0, scaled(machine, cursor_uleb(in)) };
	case DW_CFA_offset_extended_sf:
		return (struct column){ COLUMN_AT_CFA, 0, scaled(machine, cursor_sleb(in)) };
	case DW_CFA_GNU_negative_offset_extended:
		return (struct column){ COLUMN_AT_CFA, 0, scaled(machine, -cursor_uleb(in)) };
	case DW_CFA_val_offset:
		return (struct column){ COLUMN_CFA_PLUS, 0, scaled(machine, cursor_uleb(in)) };
	case DW_CFA_val_offset_sf:
		return (struct column){ COLUMN_CFA_PLUS, 0, scaled(machine, cursor_sleb(in)) };
	case DW_CFA_register:
		return (struct column){ COLUMN_IN_REGISTER, cursor_uleb(in), 0 };
	case DW_CFA_expression:
		return column_of_expression(cursor_take(in, cursor_uleb(in)));
	case DW_CFA_val_expression:
		cursor_take(in, cursor_uleb(in));
		return (struct column){ .kind = COLUMN_UNSUPPORTED };
	case DW_CFA_undefined:
		return (struct column){ .kind = COLUMN_UNDEFINED };
	default:
		return (struct column){ .kind = COLUMN_SAME };
	}
}

static void define_cfa(struct machine *machine, uint8_t opcode, struct cursor *in)
{
	struct frame_address *cfa = &machine->state.cfa;

	if (opcode == DW_CFA_def_cfa_expression) {
		machine->state.cfa_expression = cfa_of_expression(cursor_take(in, cursor_uleb(in)));
		return;
	}
	if (opcode != DW_CFA_def_cfa_offset && opcode != DW_CFA_def_cfa_offset_sf) {
		cfa->kind = UNWIND_OFFSET;
		cfa->reg = cursor_uleb(in);
		machine->state.cfa_expression.kind = UNWIND_NO_DATA;
	}
	if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
		cfa->offset = (int64_t)cursor_uleb(in);
	else if (opcode != DW_CFA_def_cfa_register)
		cfa->offset = scaled(machine, cursor_sleb(in));
}

static void run_instruction(struct machine *machine, struct cursor *in)
{
	uint8_t byte = cursor_byte(in);
	/* The commonest instructions hold an operand in their low six bits. */
	uint8_t opcode = byte & 0xc0 ? byte & 0xc0 : byte, operand = byte & 0x3f;
	uint64_t reg;

	switch (opcode) {
	case DW_CFA_nop:
		break;
	case DW_CFA_advance_loc:
		advance(machine, operand);
		break;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		advance(machine, cursor_unsigned(in, 1U << (opcode - DW_CFA_advance_loc1)));
		break;
	case DW_CFA_offset:
		set_column(machine, operand, read_column(machine, opcode, in));
		break;
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
	case DW_CFA_GNU_negative_offset_extended:
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
	case DW_CFA_register:
	case DW_CFA_expression:
	case DW_CFA_val_expression:
	case DW_CFA_undefined:
	case DW_CFA_same_value:
		reg = cursor_uleb(in);
		set_column(machine, reg, read_column(machine, opcode, in));
		break;
	case DW_CFA_restore:
		restore_column(machine, operand);
		break;
	case DW_CFA_restore_extended:
		restore_column(machine, cursor_uleb(in));
		break;
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_register:
	case DW_CFA_def_cfa_offset:
	case DW_CFA_def_cfa_offset_sf:
	case DW_CFA_def_cfa_expression:
		define_cfa(machine, opcode, in);
		break;
	case DW_CFA_remember_state:
		if (machine->depth < REMEMBERED_MAX)
			machine->remembered[machine->depth++] = machine->state;
		else
			cursor_fail(in);
		break;
	case DW_CFA_restore_state:
		if (machine->depth)
			machine->state = machine->remembered[--machine->depth];
		else
			cursor_fail(in);
		break;
	case DW_CFA_GNU_args_size:
		cursor_uleb(in);
		break;
	default:
		cursor_fail(in);
	}
}

static bool run(struct machine *machine, struct cursor in)
{
	while (cursor_left(&in))
		run_instruction(machine, &in);
	return !in.failed;
}

bool cfi_add_rows(const struct fde *fde, struct table_builder *builder)
{
	struct frame_state remembered[REMEMBERED_MAX];
	struct machine machine = {
		.fde = fde, .builder = builder, .offset = fde->code.start, .remembered = remembered
	};
	struct unwind_rule rule = { .kind = UNWIND_UNSUPPORTED };
	bool is_sound = run(&machine, fde->cie->instructions);

	machine.initial = machine.state;
	is_sound = is_sound && run(&machine, (struct cursor){ fde->instructions,
							      fde->instructions_end, false });
	if (is_sound)
		rule = frame_state_rule(&machine.state);
	if (machine.offset < fde->code.end)
		table_builder_add(builder, machine.offset, &rule);
	return is_sound;
}
