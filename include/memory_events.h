/* SPDX-License-Identifier: GPL-2.0-or-later */
/* memory_events.h - what the BPF programs on memory and the collector share. */
#pragma once

#include <linux/types.h>

/* The counter of page faults looks at the resident size once in so many. */
#define FAULTS_PER_LOOK 16

/* A block of the heap that is this large is always recorded. Smaller ones are sampled by bytes. */
#define HEAP_EXACT_BYTES (128U << 10)
#define HEAP_DEFAULT_INTERVAL (512U << 10)

/* Those up to MEMORY_LAST_WITH_STACK come with one. Unless said otherwise, each is of a range. */
enum memory_action {
	MEMORY_MAP,	 /* writable, and anonymous or shared */
	MEMORY_OPEN,	 /* made writable */
	MEMORY_MOVE,	 /* what this thread lifted now lies here */
	MEMORY_TOUCH,	 /* a fault at address, which stands for size bytes */
	MEMORY_ALLOCATE, /* address is any number that names the block */
	MEMORY_LAST_WITH_STACK = MEMORY_ALLOCATE,
	MEMORY_FREE,
	MEMORY_RESERVE, /* anonymous, and not yet writable */
	MEMORY_UNMAP,
	MEMORY_CLOSE,	/* made inaccessible */
	MEMORY_DISCARD, /* its pages were given back, and it stays mapped */
	MEMORY_LIFT,	/* mremap() has begun */
	MEMORY_PUT_BACK,
	/* size is the highest resident size of the program that has ended, or 0 if not known. */
	MEMORY_EXEC,
	MEMORY_EXIT,
	MEMORY_KILL, /* for lack of memory; size is the limit that was reached, or 0 */
};

/* The detail of an EVENT_MEMORY, an EVENT_HEAP or an EVENT_BUFFER. */
struct memory_event {
	__u64 address, size;
	__u64 resident_bytes; /* the process's, or 0 if it was not read */
	__u32 device;	      /* of an EVENT_BUFFER: as the kernel numbers it, or 0 for KFD */
	__u8 action;
	__u8 is_estimate;
	__u8 is_in_allocator; /* the thread is in a function that a heap probe has seen it enter */
	__u8 is_from_core;    /* of an EVENT_BUFFER: DRM's own code told of it, not a driver's */
};

/* Running totals of a process with heap probes, by its pid. The collector adds and deletes them. */
struct heap_counts {
	__u64 calls, lost, untracked;
};

struct heap_block_key {
	__u64 epoch, address;
};
