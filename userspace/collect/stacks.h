/* stacks.h - turn a walker's addresses into a stored stack, finishing the walk if it has a slice.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "history/row_cache.h"
#include "process/process.h"
#include "stack.h"

struct stack_slice {
	const void *bytes;
	uint64_t start;
	uint32_t size;
	uint32_t missing_pages;	     /* a bit for each page, from the one that holds start */
	enum stack_end end_if_short; /* 0 for STACK_SLICE_TOO_SHORT */
};

struct raw_stack {
	enum stack_end end;
	/* Leaf first. After STACK_NO_TABLE the last is the frame that had no table. */
	const struct stack_frame *frames;
	uint32_t frame_count;
	const __u64 *kernel_frames; /* leaf first */
	uint32_t kernel_frame_count;
	/* Only after STACK_NO_TABLE, and only with a slice: the settled state of the last frame. */
	const struct unwind_state *resume;
	struct stack_slice slice;
	uint32_t range;		 /* the stored stack of the ranges that it lies in, or 0 */
	bool may_begin_in_cupti; /* or Level Zero's tracing layer: the way to the agent, left out */
	bool is_of_gpu_call;
};

struct resolved_stack {
	uint32_t id;
	bool may_be_in_heap_agent; /* one of its frames is, or it is too short to tell */
};

/* note is the copy of what was given to stacks_resolve(). */
typedef void stack_handler(void *context, const void *note, struct resolved_stack stack);

struct recording;
struct stacks;

struct stacks *stacks_new(struct recording *recording);
void stacks_free(struct stacks *stacks);

/*
 * Resolves raw against what process has mapped now. Calls handler exactly once: before returning,
 * or when the tables that the slice needs have loaded, which is before any source is closed but
 * may be after the process is gone. With a NULL handler it only has the tables loaded.
 */
void stacks_resolve(struct stacks *stacks, struct process *process, const struct raw_stack *raw,
		    stack_handler *handler, void *context, const void *note, size_t note_size);

/* Goes on with the walks that waited for a table. With give_up, none waits any longer. */
void stacks_resume(struct stacks *stacks, bool give_up);

/* Keeps the rows of the waiting walks from the sweep, and forgets the kernel's addresses. */
void stacks_sweep(struct stacks *stacks, struct row_cache *rows);

/* The memory that waiting walks hold. Past the limit, a walk is cut instead of waiting. */
size_t stacks_waiting_bytes(const struct stacks *stacks);
#define STACKS_WAITING_MAX_BYTES (16U << 20)
/* HIP starts up in LLVM, whose table is slow to come, so its samples would leave launches none. */
#define STACKS_WAITING_FOR_GPU_BYTES (16U << 20)
