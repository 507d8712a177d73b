/*
 * frame_state.h - one row of DWARF's call frame table, and the rule that stands for it.
 *
 * No walker evaluates DWARF expressions: the few that compilers and linkers emit are recognised
 * here. x86-64: which they are.
 */
#pragma once

#include "base/cursor.h"
#include "unwind_table.h"

struct frame_address {
	enum unwind_kind kind;
	uint64_t reg;
	int64_t offset, addend;
};

/* Where the caller's value of a register is. */
struct column {
	enum {
		COLUMN_SAME,
		COLUMN_UNDEFINED,
		COLUMN_UNSUPPORTED,
		COLUMN_AT_CFA,
		COLUMN_AT_REGISTER,
		COLUMN_IN_REGISTER,
		COLUMN_CFA_PLUS,
	} kind;
	uint64_t reg;
	int64_t offset;
};

enum {
	COLUMN_RETURN_ADDRESS,
	COLUMN_RBP,
	COLUMN_RBX,
	COLUMN_RSP,
	COLUMN_COUNT
};

struct frame_state {
	/* An expression hides the register and offset, which assembly code may come back to. */
	struct frame_address cfa, cfa_expression;
	struct column columns[COLUMN_COUNT];
};

struct frame_address cfa_of_expression(struct cursor in);
struct column column_of_expression(struct cursor in);

struct unwind_rule frame_state_rule(const struct frame_state *state);
