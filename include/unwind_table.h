/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * unwind_table.h - unwind tables as the worker builds them and every stack walker reads them.
 *
 * A table is a run of 64-bit words that can lie anywhere in a pool of words. It is keyed by
 * offset in the file, so one copy serves every process that maps the file:
 *
 *   buckets   one word for each KiB of the file's code
 *   rules     three words each, without repeats
 *   rows      two to a word; a bucket's rows are sorted, and the first has offset 0
 *
 * A lookup touches one bucket, a line or two of rows and one rule. That matters because a sample
 * always finds the caches cold.
 *
 * x86-64: the register numbers, and the choice of rbp and rbx as the registers to restore.
 */
#pragma once

#include <linux/types.h>

/* DWARF's numbering. */
enum unwind_register {
	UNWIND_RAX,
	UNWIND_RDX,
	UNWIND_RCX,
	UNWIND_RBX,
	UNWIND_RSI,
	UNWIND_RDI,
	UNWIND_RBP,
	UNWIND_RSP,
	UNWIND_R8,
	UNWIND_REGISTERS = 16,
};

/* How to find the canonical frame address (CFA), which is the caller's stack pointer. */
enum unwind_kind {
	UNWIND_NO_DATA,	    /* nothing describes this code */
	UNWIND_UNSUPPORTED, /* its description cannot be put in a rule */
	UNWIND_ROOT,	    /* the entry of a program, the loader or a thread */
	UNWIND_OFFSET,	    /* register + offset */
	UNWIND_DEREF,	    /* *(register + offset) + addend */
	UNWIND_PLT,	    /* register + offset, and 8 more once (pc & 15) >= addend */
	UNWIND_SIGNAL,	    /* all registers are in the ucontext at rsp */
	UNWIND_CLONE,	    /* just after clone: a root if rax is 0, else as UNWIND_OFFSET */
};

/* Where the caller's value of a register is. */
enum unwind_place {
	UNWIND_SAME,
	UNWIND_LOST,
	UNWIND_AT_CFA,	    /* in memory at CFA + offset */
	UNWIND_AT_REGISTER, /* in memory at reg + offset */
	UNWIND_IN_REGISTER, /* in reg */
};

struct unwind_saved {
	__s16 offset;
	__u8 place;
	__u8 reg;
};

struct unwind_rule {
	__s32 cfa_offset;
	__s32 cfa_addend;
	__u8 kind;
	__u8 cfa_register;
	__u16 unused;
	struct unwind_saved return_address, rbp, rbx;
};

struct unwind_bucket {
	__u32 first_row; /* counted in rows from the start of the table */
	__u32 row_count;
};

struct unwind_row {
	__u16 offset; /* from the start of the bucket */
	__u16 rule;
};

#define UNWIND_POOL_WORDS (4U << 20)
#define UNWIND_POOL_BYTES (UNWIND_POOL_WORDS * sizeof(__u64))
#define UNWIND_BUCKET_BITS 10
#define UNWIND_RULE_WORDS 3

/* With no buckets it describes nothing, which tells a walker not to ask again. */
struct unwind_table_ref {
	__u32 position; /* of the first word in the pool */
	__u32 first_bucket;
	__u32 bucket_count;
};

/* Executable memory of a process. A process's mappings lie in the pool too, sorted by start. */
struct unwind_mapping {
	__u64 start;
	__u32 length;
	__u32 file_offset;
	__u32 serial; /* never 0; lets the collector check that this was still mapped */
	struct unwind_table_ref table;
};

#define UNWIND_MAPPING_WORDS 4
#define UNWIND_MAPPING_BITS 12 /* a process's list holds fewer than 2^12 */

/* One word, so that it can be replaced under a running walker. */
union unwind_space {
	struct {
		__u32 position;
		__u32 mapping_count;
	};
	__u64 word;
};

_Static_assert(sizeof(struct unwind_rule) == UNWIND_RULE_WORDS * sizeof(__u64), "whole words");
_Static_assert(sizeof(struct unwind_mapping) == UNWIND_MAPPING_WORDS * sizeof(__u64), "likewise");
