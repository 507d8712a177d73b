/* SPDX-License-Identifier: GPL-2.0-or-later */
/* targets.h - the set of processes to profile. The collector gives every program the same map. */
#pragma once

#include "events.h"
#include "kernel_types.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, TARGETS_MAX);
	__type(key, __u32);
	__type(value, struct target);
} targets SEC(".maps");

static __always_inline struct target *find_target(__u32 tgid)
{
	return bpf_map_lookup_elem(&targets, &tgid);
}

static __always_inline struct target *current_target(void)
{
	return find_target(bpf_get_current_pid_tgid() >> 32);
}

static __always_inline struct event_header new_header(enum event_kind kind, __u32 pid)
{
	return (struct event_header){ .time_ns = bpf_ktime_get_ns(),
				      .pid = pid,
				      .kind = kind,
				      .cpu = bpf_get_smp_processor_id() };
}

/* The verifier must see the check on the very register that is used, which clang may copy. */
static __always_inline __u64 at_most(__u64 value, const __u32 limit)
{
	asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(value) : "i"(limit));
	return value;
}

/* A loop's second bound. Clang would fold it into the constant one, which the verifier needs. */
static __always_inline __u64 opaque(__u64 value)
{
	asm volatile("" : "+r"(value));
	return value;
}
