/*
 * stub_code.h - recognise the few instructions of which linkers and C runtimes make their stubs.
 *
 * x86-64 throughout.
 */
#pragma once

#include "base/cursor.h"

enum stub_effect {
	STUB_UNKNOWN,
	STUB_PADDING,
	STUB_PLAIN, /* leaves rsp and rbx as they were, and may go on to the next instruction */
	STUB_PUSH,
	STUB_POP,
	STUB_PUSH_RBP,
	STUB_SET_RBP,
	STUB_POP_RBP,
	STUB_PUSH_SLOT,	 /* push operand(%rip) */
	STUB_PUSH_INDEX, /* push $operand */
	STUB_JUMP_SLOT,	 /* jmp *operand(%rip) */
	STUB_LEAVE,	 /* any other jump, or a return */
};

struct stub_instruction {
	enum stub_effect effect;
	uint32_t size;
	int32_t operand;
};

/* Moves past the instruction, unless it is unknown. */
struct stub_instruction stub_decode(struct cursor *code);
