/* walk.h - walk this thread's own stack, reading nothing that could fault. */
#pragma once

#include <ucontext.h>

#include "agent/channel.h"

/* The program's frame that called into the agent. Walks start there, so the agent is in none. */
struct caller {
	uint64_t pc, sp, frame_pointer;
};

/* x86-64: for the function that the program called, which this gives a frame pointer. */
#define CALLER()                                                            \
	((struct caller){ .pc = (uintptr_t)__builtin_return_address(0),     \
			  .sp = (uintptr_t)__builtin_frame_address(0) + 16, \
			  .frame_pointer = *(const uint64_t *)__builtin_frame_address(0) })

struct walk {
	enum stack_end end;
	uint32_t frame_count;
	uint64_t hash; /* of the frames and the end */
	/* After STACK_NO_TABLE: the last frame's state, and the memory that is left to walk. */
	struct unwind_state resume;
	uint64_t slice_start, slice_size;
};

/* Where the stack that holds sp ends; or 0 if it is not the thread's own, but a coroutine's. */
uint64_t walk_stack_top(uint64_t sp);

/* frames, unless it is NULL, has room for STACK_MAX_FRAMES. */
void walk_stack(const struct caller *caller, uint64_t stack_top, struct unwind_view view,
		struct stack_frame *frames, struct walk *walk);

/* For a signal handler, in a thread that has called walk_stack_top() before. */
void walk_interrupted(const ucontext_t *context, struct unwind_view view,
		      struct stack_frame *frames, struct walk *walk);
