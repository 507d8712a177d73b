/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * doorbell_code.h - tell the collector which code object a kernel lies in.
 *
 * The collector could read the loader's list itself, but by then the object may have been unloaded,
 * or the process may have ended.
 */
#pragma once

#include "doorbell_events.h"
#include "targets.h"
#include "user_registers.h"

#define KNOWN_KERNELS_MAX 16384
/* The verifier checks a global function once, so long loops are made of short ones. */
#define LINKS_AT_ONCE 32

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, TARGETS_MAX);
	__type(key, __u32);
	__type(value, struct doorbell_process);
} doorbell_processes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, DOORBELL_RING_BYTES);
} doorbell_ring SEC(".maps");

/* Something of one process. */
struct doorbell_key {
	__u64 admitted_ns, address, number;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, KNOWN_KERNELS_MAX);
	__type(key, struct doorbell_key);
	__type(value, __u8);
} known_kernels SEC(".maps");

static __always_inline struct doorbell_process *process_of(const struct target *target)
{
	return target ? bpf_map_lookup_elem(&doorbell_processes, &target->pid) : NULL;
}

static __always_inline __u64 next_link(__u64 link)
{
	return user_word(link + __builtin_offsetof(struct code_link, next));
}

__noinline __u64 skip_links(__u64 link)
{
	for (int i = 0; i < LINKS_AT_ONCE && link; i++)
		link = next_link(link);
	return link;
}

/* Of the two links, the one whose object begins nearer below address. best may be 0. */
__noinline __u64 nearer_link(__u64 link, __u64 best, __u64 address)
{
	__u64 bias = user_word(link);

	return bias <= address && (!best || bias >= user_word(best)) ? link : best;
}

__noinline __u64 nearest_link(__u64 link, __u64 best, __u64 address)
{
	for (int i = 0; i < LINKS_AT_ONCE && link; i++, link = next_link(link))
		best = nearer_link(link, best, address);
	return best;
}

__noinline __u64 find_link(__u64 code_list, __u64 address)
{
	__u64 link = user_word(code_list + CODE_LIST_FIRST_OFFSET), best = 0;

	for (int i = 0; i < CODE_OBJECTS_MAX / LINKS_AT_ONCE && link; i++, link = skip_links(link))
		best = nearest_link(link, best, address);
	return best;
}

__noinline int introduce_kernel(__u64 kernel_object, __u64 code_list, __u32 unloads)
{
	const struct target *target = current_target();
	const struct doorbell_process *process = process_of(target);

	if (!target || !process || !code_list)
		return 0;

	struct doorbell_key key = { process->admitted_ns, kernel_object, unloads };

	if (bpf_map_lookup_elem(&known_kernels, &key))
		return 0;

	__u64 link = find_link(code_list, kernel_object);
	struct kernel_event *event = bpf_ringbuf_reserve(&doorbell_ring, sizeof(*event), 0);

	if (!event)
		return 0;
	event->header = new_header(0, target->pid);
	event->header.kind = KERNEL_FOUND;
	event->kernel_object = kernel_object;
	event->bias = user_word(link);
	event->code_list = code_list;
	event->unloads = unloads;
	if (bpf_probe_read_user_str(
		    event->uri, sizeof(event->uri),
		    (void *)user_word(link + __builtin_offsetof(struct code_link, uri))) < 0)
		event->uri[0] = '\0';
	/* An object in memory may be there for a moment only. */
	bpf_ringbuf_submit(event, BPF_RB_FORCE_WAKEUP);
	bpf_map_update_elem(&known_kernels, &key, &(__u8){ 1 }, BPF_ANY);
	return 0;
}
