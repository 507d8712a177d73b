/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * stack_walk.h - walk the current thread's user stack with the shared stepper.
 *
 * The steps are global functions, which the verifier checks once however often they are called.
 * That needs neither bpf_loop nor tail calls. They pass their state through a map of one CPU.
 */
#pragma once

#include <asm/ptrace.h>

#include "targets.h"
#include "unwind_step.h"

#define FRAMES_PER_GROUP 32

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, UNWIND_POOL_WORDS);
	__type(key, __u32);
	__type(value, __u64);
} unwind_pool SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, TARGETS_MAX);
	__type(key, __u32);
	__type(value, struct target_space);
} spaces SEC(".maps");

static __always_inline bool is_left_out(const struct target *target)
{
	const struct target_space *known = bpf_map_lookup_elem(&spaces, &target->pid);

	return known && known->is_left_out && known->epoch == target->epoch;
}

#define WALK_TRAILER_BYTES (STACK_MAX_KERNEL_FRAMES * sizeof(__u64) + sizeof(struct sample_slice))

struct walk {
	__u64 users;
	__s64 slice_pages_spared; /* of the budget, for events that matter more */
	struct pt_regs saved_registers;
	struct unwind_state state;
	union unwind_space space;
	struct unwind_mapping mapping; /* of the last frame, and most often of the next */
	struct unwind_rule rule;
	/* From here on it is the event as it is sent. */
	struct sample_event event;
	struct stack_frame frames[STACK_MAX_FRAMES];
	char room_for_trailer[WALK_TRAILER_BYTES];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct walk);
} walks SEC(".maps");

static __always_inline struct walk *current_walk(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&walks, &zero);
}

UNWIND_INLINE bool unwind_read_pool(struct unwind_memory *memory __attribute__((unused)),
				    __u32 position, __u64 *word)
{
	const __u64 *found = bpf_map_lookup_elem(&unwind_pool, &position);

	if (!found)
		return false;
	*word = *found;
	return true;
}

UNWIND_INLINE bool unwind_read_stack(struct unwind_memory *memory __attribute__((unused)),
				     __u64 address, __u64 *word)
{
	return !bpf_probe_read_user(word, sizeof(*word), (void *)address);
}

__noinline int walk_find_mapping(__u64 address)
{
	struct walk *walk = current_walk();

	return walk && unwind_find_mapping(NULL, walk->space, address, &walk->mapping);
}

__noinline int walk_find_rule(__u64 address)
{
	struct walk *walk = current_walk();

	return walk && unwind_rule_at(NULL, &walk->mapping, address, &walk->rule);
}

__noinline int walk_frame(void)
{
	struct walk *walk = current_walk();

	if (!walk)
		return STACK_UNREADABLE;

	__u64 address = unwind_address(&walk->state);
	struct stack_frame *frame =
		&walk->frames[at_most(walk->event.frame_count, STACK_MAX_FRAMES - 1)];

	walk->event.frame_count++;
	*frame = (struct stack_frame){ .address = address };
	if (!unwind_mapping_holds(&walk->mapping, address) && !walk_find_mapping(address))
		return STACK_NO_TABLE;
	frame->mapping = walk->mapping.serial;
	if (!walk_find_rule(address))
		return STACK_NO_UNWIND_DATA;
	return unwind_apply(NULL, &walk->state, &walk->rule);
}

__noinline int walk_frame_group(void)
{
	int end = STACK_CONTINUES;

	for (int i = 0; i < FRAMES_PER_GROUP && end == STACK_CONTINUES; i++)
		end = walk_frame();
	return end;
}

/* Fills the frames from walk->state, which is left at the last frame if that had no table. */
static __always_inline enum stack_end walk_stack(struct walk *walk, const struct target *target)
{
	const struct target_space *known = bpf_map_lookup_elem(&spaces, &target->pid);
	int end = STACK_CONTINUES;

	walk->space.word = known && known->epoch == target->epoch ? known->space.word : 0;
	walk->mapping.length = 0;
	for (int i = 0; i < STACK_MAX_FRAMES / FRAMES_PER_GROUP && end == STACK_CONTINUES; i++)
		end = walk_frame_group();
	return end == STACK_CONTINUES ? STACK_TOO_DEEP : end;
}
