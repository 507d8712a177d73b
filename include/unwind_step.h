/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * unwind_step.h - the one stepper, compiled into BPF, the collector and the agent.
 *
 * The file that includes this defines struct unwind_memory and the two readers declared below.
 * Tables come from untrusted files, so the readers check every index and address, and every loop
 * here has a fixed bound.
 */
#pragma once

#include <stdbool.h>

#include "stack.h"

#define UNWIND_INLINE static inline __attribute__((always_inline, unused))

struct unwind_memory;
UNWIND_INLINE bool unwind_read_pool(struct unwind_memory *memory, __u32 position, __u64 *word);
UNWIND_INLINE bool unwind_read_stack(struct unwind_memory *memory, __u64 address, __u64 *word);

#define UNWIND_BIT(reg) (1U << (reg))

/* A call may be a function's last instruction: look up the byte before. */
UNWIND_INLINE __u64 unwind_address(const struct unwind_state *state)
{
	return state->pc - state->is_return_address;
}

UNWIND_INLINE bool unwind_mapping_holds(const struct unwind_mapping *mapping, __u64 address)
{
	return address - mapping->start < mapping->length;
}

UNWIND_INLINE bool unwind_find_mapping(struct unwind_memory *memory, union unwind_space space,
				       __u64 address, struct unwind_mapping *mapping)
{
	union {
		struct unwind_mapping mapping;
		__u64 words[UNWIND_MAPPING_WORDS];
	} found;
	__u32 first = 0, count = space.mapping_count;

	if (!count)
		return false;
	for (int i = 0; i < UNWIND_MAPPING_BITS && count > 1; i++) {
		__u32 half = count / 2;
		__u64 start;

		if (!unwind_read_pool(
			    memory, space.position + (first + half) * UNWIND_MAPPING_WORDS, &start))
			return false;
		/* No branch, so the verifier follows one path and not 2^n. Both are below 2^63. */
		first += half & (__u32)((__s64)(start - address - 1) >> 63);
		count -= half;
	}
	for (int i = 0; i < UNWIND_MAPPING_WORDS; i++)
		if (!unwind_read_pool(memory, space.position + first * UNWIND_MAPPING_WORDS + i,
				      &found.words[i]))
			return false;
	if (!unwind_mapping_holds(&found.mapping, address))
		return false;
	*mapping = found.mapping;
	return true;
}

/* A row comes back as its offset in the low half and its rule in the high half. */
UNWIND_INLINE bool unwind_read_row(struct unwind_memory *memory, __u32 table, __u32 index,
				   __u32 *row)
{
	__u64 word;

	if (!unwind_read_pool(memory, table + index / 2, &word))
		return false;
	*row = word >> (index % 2 * 32);
	return true;
}

UNWIND_INLINE bool unwind_find_rule(struct unwind_memory *memory,
				    const struct unwind_table_ref *table, __u32 file_offset,
				    struct unwind_rule *rule)
{
	union {
		struct unwind_rule rule;
		__u64 words[UNWIND_RULE_WORDS];
	} found;
	__u32 bucket = (file_offset >> UNWIND_BUCKET_BITS) - table->first_bucket;
	__u32 offset = file_offset & ((1U << UNWIND_BUCKET_BITS) - 1);
	__u32 row;
	__u64 word;

	if (bucket >= table->bucket_count ||
	    !unwind_read_pool(memory, table->position + bucket, &word))
		return false;

	__u32 first = word, count = word >> 32;

	for (int i = 0; i < UNWIND_BUCKET_BITS && count > 1; i++) {
		__u32 half = count / 2;

		if (!unwind_read_row(memory, table->position, first + half, &row))
			return false;
		first += half & (__u32)((__s32)((row & 0xffff) - offset - 1) >> 31);
		count -= half;
	}
	if (!unwind_read_row(memory, table->position, first, &row))
		return false;

	__u32 position = table->position + table->bucket_count + (row >> 16) * UNWIND_RULE_WORDS;

	for (int i = 0; i < UNWIND_RULE_WORDS; i++)
		if (!unwind_read_pool(memory, position + i, &found.words[i]))
			return false;
	*rule = found.rule;
	return true;
}

UNWIND_INLINE enum stack_end unwind_get_register(struct unwind_memory *memory,
						 const struct unwind_state *state, __u32 reg,
						 __u64 *value)
{
	reg %= UNWIND_REGISTERS;
	if (!(state->known & UNWIND_BIT(reg)))
		return STACK_UNSUPPORTED;
	*value = state->registers[reg];
	if ((state->indirect & UNWIND_BIT(reg)) && !unwind_read_stack(memory, *value, value))
		return STACK_UNREADABLE;
	return STACK_CONTINUES;
}

/* Reads what is still indirect, since a slice leaves out the frames already walked. */
UNWIND_INLINE void unwind_settle(struct unwind_memory *memory, struct unwind_state *state)
{
	if (unwind_get_register(memory, state, UNWIND_RBP, &state->registers[UNWIND_RBP]))
		state->known &= ~UNWIND_BIT(UNWIND_RBP);
	if (unwind_get_register(memory, state, UNWIND_RBX, &state->registers[UNWIND_RBX]))
		state->known &= ~UNWIND_BIT(UNWIND_RBX);
	state->known &= ~state->indirect | UNWIND_BIT(UNWIND_RBP) | UNWIND_BIT(UNWIND_RBX);
	state->indirect = 0;
}

/* A register of the caller, before it replaces the callee's. */
struct unwind_value {
	__u64 value;
	__u32 known, indirect;
};

UNWIND_INLINE struct unwind_value unwind_locate(struct unwind_memory *memory,
						const struct unwind_state *state, __u64 cfa,
						struct unwind_saved saved, __u32 same_register)
{
	struct unwind_value found = { 0 };
	__u32 reg = saved.reg % UNWIND_REGISTERS;

	if (saved.place == UNWIND_AT_CFA)
		return (struct unwind_value){ cfa + saved.offset, 1, 1 };
	if (saved.place == UNWIND_AT_REGISTER) {
		if (unwind_get_register(memory, state, reg, &found.value))
			return found;
		return (struct unwind_value){ found.value + saved.offset, 1, 1 };
	}
	if (saved.place == UNWIND_SAME)
		reg = same_register;
	else if (saved.place != UNWIND_IN_REGISTER)
		return found;
	return (struct unwind_value){ state->registers[reg], state->known >> reg & 1,
				      state->indirect >> reg & 1 };
}

/* x86-64: the kernel saved the registers as a struct sigcontext, 40 bytes into the ucontext. */
UNWIND_INLINE enum stack_end unwind_leave_signal(struct unwind_memory *memory,
						 struct unwind_state *state)
{
	/* A nibble for each register, in DWARF's order: its slot in the sigcontext. */
	const __u64 slots = 0x76543210fa89becd;
	const __u64 rsp_slot = 15, rip_slot = 16;
	__u64 saved = state->registers[UNWIND_RSP] + 40, pc, sp;

	if (!unwind_read_stack(memory, saved + rip_slot * 8, &pc) ||
	    !unwind_read_stack(memory, saved + rsp_slot * 8, &sp))
		return STACK_UNREADABLE;
	for (int reg = 0; reg < UNWIND_REGISTERS; reg++)
		state->registers[reg] = saved + (slots >> (reg * 4) & 15) * 8;
	state->registers[UNWIND_RSP] = sp;
	state->known = UNWIND_ALL_KNOWN;
	state->indirect = UNWIND_ALL_KNOWN & ~UNWIND_BIT(UNWIND_RSP);
	state->pc = pc;
	state->is_return_address = false;
	return STACK_CONTINUES;
}

UNWIND_INLINE enum stack_end unwind_find_cfa(struct unwind_memory *memory,
					     const struct unwind_state *state,
					     const struct unwind_rule *rule, __u64 *cfa)
{
	enum stack_end end = unwind_get_register(memory, state, rule->cfa_register, cfa);

	if (end)
		return end;
	*cfa += rule->cfa_offset;
	if (rule->kind == UNWIND_PLT && (__s32)(state->pc & 15) >= rule->cfa_addend)
		*cfa += 8;
	if (rule->kind == UNWIND_DEREF) {
		if (!unwind_read_stack(memory, *cfa, cfa))
			return STACK_UNREADABLE;
		*cfa += rule->cfa_addend;
	}
	return STACK_CONTINUES;
}

/* Turns a frame's state into its caller's. On any other result the state is unchanged. */
UNWIND_INLINE enum stack_end unwind_apply(struct unwind_memory *memory, struct unwind_state *state,
					  const struct unwind_rule *rule)
{
	__u64 cfa;

	if (rule->kind == UNWIND_NO_DATA)
		return STACK_NO_UNWIND_DATA;
	if (rule->kind == UNWIND_ROOT)
		return STACK_COMPLETE;
	if (rule->kind == UNWIND_SIGNAL)
		return unwind_leave_signal(memory, state);
	if (rule->kind == UNWIND_UNSUPPORTED || rule->kind > UNWIND_CLONE)
		return STACK_UNSUPPORTED;
	if (rule->kind == UNWIND_CLONE) {
		__u64 result;

		if (unwind_get_register(memory, state, UNWIND_RAX, &result))
			return STACK_UNSUPPORTED;
		if (!result)
			return STACK_COMPLETE;
	}

	enum stack_end end = unwind_find_cfa(memory, state, rule, &cfa);

	if (end)
		return end;
	/* Only vfork and its like, which hold the return address in a register, use no stack. */
	if (cfa < state->registers[UNWIND_RSP] + (rule->return_address.place == UNWIND_AT_CFA))
		return STACK_BAD_FRAME;

	struct unwind_value pc = unwind_locate(memory, state, cfa, rule->return_address, 0);

	if (!pc.known || rule->return_address.place == UNWIND_SAME)
		return STACK_UNSUPPORTED;
	if (pc.indirect && !unwind_read_stack(memory, pc.value, &pc.value))
		return STACK_UNREADABLE;
	if (!pc.value)
		return STACK_BAD_FRAME;

	struct unwind_value rbp = unwind_locate(memory, state, cfa, rule->rbp, UNWIND_RBP);
	struct unwind_value rbx = unwind_locate(memory, state, cfa, rule->rbx, UNWIND_RBX);

	state->pc = pc.value;
	state->is_return_address = true;
	state->registers[UNWIND_RSP] = cfa;
	state->registers[UNWIND_RBP] = rbp.value;
	state->registers[UNWIND_RBX] = rbx.value;
	state->known = UNWIND_BIT(UNWIND_RSP) | rbp.known << UNWIND_RBP | rbx.known << UNWIND_RBX;
	state->indirect = rbp.indirect << UNWIND_RBP | rbx.indirect << UNWIND_RBX;
	return STACK_CONTINUES;
}

UNWIND_INLINE bool unwind_rule_at(struct unwind_memory *memory,
				  const struct unwind_mapping *mapping, __u64 address,
				  struct unwind_rule *rule)
{
	return unwind_find_rule(memory, &mapping->table,
				address - mapping->start + mapping->file_offset, rule);
}

/* One step, for a frame whose unwind_address() lies in mapping. */
UNWIND_INLINE enum stack_end unwind_step(struct unwind_memory *memory,
					 const struct unwind_mapping *mapping,
					 struct unwind_state *state)
{
	struct unwind_rule rule;

	if (!unwind_rule_at(memory, mapping, unwind_address(state), &rule))
		return STACK_NO_UNWIND_DATA;
	return unwind_apply(memory, state, &rule);
}
