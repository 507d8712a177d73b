// SPDX-License-Identifier: GPL-2.0-or-later
/* sampler.bpf.c - on each timer tick that finds a target running, send its stack. */
#include <linux/bpf_perf_event.h>

#include "stack_event.h"

char LICENSE[] SEC("license") = "GPL";

/* Set while the collector reads the processes that it has attached to. */
bool is_paused;
__u64 lost_samples_of_others;

/* Running totals by pid. Those of processes that find no room are lost_samples_of_others. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, __u64);
} lost_samples SEC(".maps");

/* What the samples have cost, for anyone with bpftool. The kernel's own count needs a sysctl. */
struct sampler_cost {
	__u64 samples, ns;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sampler_cost);
} sampler_cost SEC(".maps");

static __always_inline void count_cost(__u64 start_ns)
{
	__u32 zero = 0;
	struct sampler_cost *cost = bpf_map_lookup_elem(&sampler_cost, &zero);

	if (cost) {
		cost->samples++;
		cost->ns += bpf_ktime_get_ns() - start_ns;
	}
}

static __always_inline void count_lost_sample(__u32 pid)
{
	__u64 zero = 0;

	bpf_map_update_elem(&lost_samples, &pid, &zero, BPF_NOEXIST);

	__u64 *count = bpf_map_lookup_elem(&lost_samples, &pid);

	if (count)
		__sync_fetch_and_add(count, 1);
	else
		__sync_fetch_and_add(&lost_samples_of_others, 1);
}

SEC("perf_event")
int on_sample(struct bpf_perf_event_data *context)
{
	const struct target *target = current_target();

	if (!target || is_paused || is_left_out(target))
		return 0;

	struct walk *walk = current_walk();

	if (!walk)
		return 0;

	struct sample_event *event = &walk->event;
	struct pt_regs registers = context->regs;

	begin_event(event, EVENT_SAMPLE, target);
	event->end = finish_walk(walk, target, start_walk(walk, target, &registers));

	__u64 size = at_most(event->frame_count, STACK_MAX_FRAMES) * sizeof(struct stack_frame);

	if (!is_user_mode(&context->regs)) {
		long bytes = bpf_get_stack(context, (void *)walk->frames + size,
					   STACK_MAX_KERNEL_FRAMES * sizeof(__u64), 0);

		event->kernel_frame_count = bytes > 0 ? bytes >> 3 : 0;
		size += event->kernel_frame_count * sizeof(__u64);
	}

	if (!send_walk(walk, target, size))
		count_lost_sample(target->pid);
	count_cost(event->header.time_ns);
	return 0; /* nothing for the perf buffer */
}
