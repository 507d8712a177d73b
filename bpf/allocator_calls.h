/* SPDX-License-Identifier: GPL-2.0-or-later */
/* allocator_calls.h - the probed call of an allocator that each thread is in. */
#pragma once

#include "kernel_types.h"

struct allocator_call {
	__u64 frame, return_address; /* frame is where the return address lies */
	__u64 size, weight;	     /* the weight is 0 unless it is to be recorded */
	__u64 argument;		     /* the first */
	__u64 old_block;	     /* what realloc() was given, if that is recorded */
	__u64 action;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__type(key, __u64);
	__type(value, struct allocator_call);
} allocator_calls SEC(".maps");
