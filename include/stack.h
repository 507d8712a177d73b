/* SPDX-License-Identifier: GPL-2.0-or-later */
/* stack.h - a stack walk as it passes from a walker (BPF or the agent) to the collector. */
#pragma once

#include "unwind_table.h"

#define STACK_MAX_FRAMES 512
#define STACK_MAX_KERNEL_FRAMES 64

/* A slice is a copy of the stack, from which the collector finishes a walk. */
#define STACK_PAGE_SIZE 4096
#define STACK_SLICE_PAGES 16
/* x86-64: in an epilogue, saved registers are still read from below the stack pointer. */
#define STACK_RED_ZONE 128

enum stack_end {
	STACK_CONTINUES,
	STACK_COMPLETE,
	STACK_KERNEL_ONLY, /* in exec or exit, where there is no user stack to find */
	STACK_NO_TABLE,	   /* the walker has no table for the next frame */
	STACK_NO_UNWIND_DATA,
	STACK_UNSUPPORTED,
	STACK_UNREADABLE,
	STACK_BAD_FRAME,
	STACK_TOO_DEEP,
	STACK_WALKER_BUSY, /* a probe preempted another in the middle of its walk */
	/* Only the collector can tell these. */
	STACK_SLICE_TOO_SHORT,
	STACK_REMAPPED,
	STACK_ANONYMOUS_CODE,
	STACK_UNREADABLE_FILE,
	STACK_NO_ROOM_FOR_TABLE,
	STACK_COPY_TOO_SHORT,
	STACK_COPY_STOPPED,
	STACK_NOT_TAKEN,
	STACK_NO_ROOM,
	STACK_END_COUNT,
};

struct stack_frame {
	__u64 address; /* of the instruction: one less than a return address */
	__u32 mapping; /* serial of the mapping whose rows led on from here, or 0 */
	__u32 unused;
};

#define UNWIND_ALL_KNOWN 0xffff

struct unwind_state {
	__u64 pc;
	__u64 registers[UNWIND_REGISTERS];
	__u16 known;	/* a bit for each register */
	__u16 indirect; /* holds the address of its value: most are never needed, so never read */
	__u32 is_return_address;
};
