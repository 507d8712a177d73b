#include "binary/frame_state.h"

#include <dwarf.h>

/* Where the kernel's signal frame keeps the interrupted code's rsp and rip. */
#define SIGNAL_RSP_OFFSET 160
#define SIGNAL_RIP_OFFSET 168

static bool read_register_plus_offset(struct cursor *in, uint64_t *reg, int64_t *offset)
{
	*reg = (uint8_t)(cursor_byte(in) - DW_OP_breg0);
	*offset = cursor_sleb(in);
	return *reg < UNWIND_REGISTERS && !in->failed;
}

/* + (((rip & 15) >= threshold) << 3) */
static bool read_plt_term(struct cursor *in, int64_t *threshold)
{
	static const uint8_t before[] = { DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and };
	static const uint8_t after[] = { DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus };

	if (!cursor_accept(in, before, sizeof(before)))
		return false;
	*threshold = (uint8_t)(cursor_byte(in) - DW_OP_lit0);
	return *threshold < 16 && cursor_accept(in, after, sizeof(after));
}

static bool accept_operation(struct cursor *in, uint8_t operation)
{
	return cursor_accept(in, &operation, 1);
}

struct frame_address cfa_of_expression(struct cursor in)
{
	const struct frame_address unsupported = { .kind = UNWIND_UNSUPPORTED };
	struct frame_address cfa = { .kind = UNWIND_OFFSET };

	if (!read_register_plus_offset(&in, &cfa.reg, &cfa.offset))
		return unsupported;
	if (accept_operation(&in, DW_OP_deref)) {
		cfa.kind = UNWIND_DEREF;
		if (accept_operation(&in, DW_OP_plus_uconst))
			cfa.addend = (int64_t)cursor_uleb(&in);
	} else if (cursor_left(&in)) {
		cfa.kind = UNWIND_PLT;
		if (!read_plt_term(&in, &cfa.addend))
			return unsupported;
	}
	return in.failed || cursor_left(&in) ? unsupported : cfa;
}

struct column column_of_expression(struct cursor in)
{
	struct column column = { .kind = COLUMN_AT_REGISTER };

	if (!read_register_plus_offset(&in, &column.reg, &column.offset) || cursor_left(&in))
		column.kind = COLUMN_UNSUPPORTED;
	return column;
}

static struct unwind_saved saved_place(const struct column *column)
{
	static const uint8_t places[] = {
		[COLUMN_SAME] = UNWIND_SAME,
		[COLUMN_UNDEFINED] = UNWIND_LOST,
		[COLUMN_UNSUPPORTED] = UNWIND_LOST,
		[COLUMN_AT_CFA] = UNWIND_AT_CFA,
		[COLUMN_AT_REGISTER] = UNWIND_AT_REGISTER,
		[COLUMN_IN_REGISTER] = UNWIND_IN_REGISTER,
		[COLUMN_CFA_PLUS] = UNWIND_LOST,
	};
	uint8_t place = places[column->kind];

	if (place == UNWIND_LOST || column->offset != (int16_t)column->offset ||
	    column->reg >= UNWIND_REGISTERS)
		return (struct unwind_saved){ .place = UNWIND_LOST };
	return (struct unwind_saved){ column->offset, place, column->reg };
}

static struct unwind_rule make_rule(const struct frame_address *cfa, const struct column *columns)
{
	struct unwind_rule rule = { .kind = cfa->kind,
				    .cfa_register = cfa->reg,
				    .cfa_offset = cfa->offset,
				    .cfa_addend = cfa->addend,
				    .return_address = saved_place(&columns[COLUMN_RETURN_ADDRESS]),
				    .rbp = saved_place(&columns[COLUMN_RBP]),
				    .rbx = saved_place(&columns[COLUMN_RBX]) };

	if (cfa->kind < UNWIND_OFFSET || cfa->reg >= UNWIND_REGISTERS ||
	    rule.cfa_offset != cfa->offset || rule.cfa_addend != cfa->addend ||
	    rule.return_address.place == UNWIND_SAME || rule.return_address.place == UNWIND_LOST)
		return (struct unwind_rule){ .kind = UNWIND_UNSUPPORTED };
	/*
	 * After realigning the stack, GCC finds saved registers through rbp, and leaves that
	 * description in force at the return, when they have all been restored.
	 */
	if (rule.kind == UNWIND_OFFSET && rule.cfa_register == UNWIND_RSP && rule.cfa_offset == 8) {
		if (rule.rbp.place == UNWIND_AT_REGISTER && rule.rbp.reg == UNWIND_RBP)
			rule.rbp = rule.rbx = (struct unwind_saved){ .place = UNWIND_SAME };
	}
	return rule;
}

static int64_t wrapping_sum(int64_t a, int64_t b)
{
	return (int64_t)((uint64_t)a + (uint64_t)b);
}

/*
 * longjmp and setcontext call their buffer the CFA, and say where the next rsp is. A rule's CFA is
 * always the next rsp, so what is in the buffer is addressed through the register instead.
 */
static struct unwind_rule rule_with_other_stack(const struct frame_address *buffer,
						const struct column *old_columns)
{
	struct frame_address cfa = { .kind = UNWIND_UNSUPPORTED };
	struct column columns[COLUMN_COUNT];
	const struct column *rsp = &columns[COLUMN_RSP];

	if (buffer->kind != UNWIND_OFFSET)
		return make_rule(&cfa, old_columns);
	for (int i = 0; i < COLUMN_COUNT; i++) {
		columns[i] = old_columns[i];
		if (columns[i].kind != COLUMN_AT_CFA && columns[i].kind != COLUMN_CFA_PLUS)
			continue;
		if (columns[i].kind == COLUMN_AT_CFA)
			columns[i].kind = COLUMN_AT_REGISTER;
		columns[i].reg = buffer->reg;
		columns[i].offset = wrapping_sum(buffer->offset, columns[i].offset);
	}
	if (rsp->kind == COLUMN_AT_REGISTER)
		cfa = (struct frame_address){ UNWIND_DEREF, rsp->reg, rsp->offset, 0 };
	else if (rsp->kind == COLUMN_IN_REGISTER || rsp->kind == COLUMN_CFA_PLUS)
		cfa = (struct frame_address){ UNWIND_OFFSET, rsp->reg, rsp->offset, 0 };
	return make_rule(&cfa, columns);
}

static bool is_signal_frame(const struct frame_address *cfa, const struct column *return_address)
{
	return cfa->kind == UNWIND_DEREF && cfa->reg == UNWIND_RSP &&
	       cfa->offset == SIGNAL_RSP_OFFSET && return_address->kind == COLUMN_AT_REGISTER &&
	       return_address->reg == UNWIND_RSP && return_address->offset == SIGNAL_RIP_OFFSET;
}

struct unwind_rule frame_state_rule(const struct frame_state *state)
{
	const struct frame_address *cfa =
		state->cfa_expression.kind == UNWIND_NO_DATA ? &state->cfa : &state->cfa_expression;
	const struct column *return_address = &state->columns[COLUMN_RETURN_ADDRESS];

	if (return_address->kind == COLUMN_UNDEFINED)
		return (struct unwind_rule){ .kind = UNWIND_ROOT };
	if (is_signal_frame(cfa, return_address))
		return (struct unwind_rule){ .kind = UNWIND_SIGNAL };
	if (state->columns[COLUMN_RSP].kind > COLUMN_UNDEFINED)
		return rule_with_other_stack(cfa, state->columns);
	return make_rule(cfa, state->columns);
}
