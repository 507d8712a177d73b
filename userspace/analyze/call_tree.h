/* call_tree.h - stacks merged by name, as folded stacks and flame graphs show them. */
#pragma once

#include <glib.h>
#include <stdint.h>

enum frame_kind {
	FRAME_NATIVE,
	FRAME_INLINED,
	FRAME_MPI,
	FRAME_KERNEL,
	FRAME_GPU,
	FRAME_RANGE,	 /* one that the program named, with ROCTx or NVTX */
	FRAME_GROUP,	 /* a job, a rank, a process or a thread */
	FRAME_TRUNCATED, /* the root of walks that fell short */
};

struct call_node {
	const char *name;   /* as text_printable() gives it, without a suffix such as _[k] */
	const char *module; /* likewise, without its directory; may be NULL */
	enum frame_kind kind;
	uint64_t self, total;
	struct call_node *first_child, *next_sibling; /* sorted by name */
};

enum value_unit {
	UNIT_NANOSECONDS,
	UNIT_BYTES,
	UNIT_LAUNCHES,
};

struct call_tree {
	struct call_node *root; /* stands for everything, and is no frame */
	enum value_unit unit;
};
