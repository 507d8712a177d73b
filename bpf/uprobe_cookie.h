/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * uprobe_cookie.h - tell which probe of a trace event was hit, where links have no cookies.
 *
 * While it runs a probe's programs, the kernel leaves a pointer to the probe in the task, for its
 * own fetch arguments (uprobe_dispatcher() in kernel/trace/trace_uprobe.c).
 */
#pragma once

#include "kernel_types.h"
#include "probe_events.h"

struct trace_event {
	int type;
} RELOCATED;

struct trace_event_call {
	struct trace_event event;
} RELOCATED;

struct trace_probe_event {
	struct trace_event_call call;
} RELOCATED;

struct trace_probe {
	struct trace_probe_event *event;
} RELOCATED;

struct trace_uprobe {
	unsigned long offset;
	struct trace_probe tp;
} RELOCATED;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__type(key, struct traced_probe);
	__type(value, __u64);
} traced_cookies SEC(".maps");

static __always_inline __u64 cookie_of_traced_probe(void)
{
	const struct task_struct___probed *task = (void *)current_task();
	struct trace_uprobe *probe = NULL;

	/* It is the first member of a struct uprobe_dispatch_data, of which BTF may not tell. */
	bpf_probe_read_kernel(&probe, sizeof(void *), (void *)BPF_CORE_READ(task, utask, vaddr));

	struct traced_probe key = { BPF_CORE_READ(probe, tp.event, call.event.type),
				    BPF_CORE_READ(probe, offset) };
	const __u64 *cookie = bpf_map_lookup_elem(&traced_cookies, &key);

	return cookie ? *cookie : 0;
}

/* Each file that includes this defines it. */
static __always_inline int on_probe(const struct pt_regs *registers, __u64 cookie);

/* Only one of the two is loaded. */
SEC("uprobe")
int on_linked_probe(struct pt_regs *registers)
{
	return on_probe(registers, bpf_get_attach_cookie(registers));
}

SEC("uprobe")
int on_traced_probe(struct pt_regs *registers)
{
	return on_probe(registers, cookie_of_traced_probe());
}
