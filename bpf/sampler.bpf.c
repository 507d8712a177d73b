// SPDX-License-Identifier: GPL-2.0-or-later
/* sampler.bpf.c - on each timer tick that finds a target running, send its stack. */
#include <linux/bpf_perf_event.h>

#include "stack_walk.h"
#include "user_registers.h"

char LICENSE[] SEC("license") = "GPL";

/* The collector tops it up. */
__s64 slice_page_budget;
__u64 lost_samples_of_others;

struct sample_ring {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, SAMPLE_RING_BYTES);
};

/* One for each group of CPUs, since a ring has one lock. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, SAMPLE_RINGS_MAX);
	__type(key, __u32);
	__array(values, struct sample_ring);
} sample_rings SEC(".maps");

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

static __always_inline void *current_ring(void)
{
	__u32 group = bpf_get_smp_processor_id() / CPUS_PER_RING;

	return bpf_map_lookup_elem(&sample_rings, &group);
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

__noinline int send_stack_page(__u64 start, __u64 index)
{
	struct walk *walk = current_walk();
	void *ring = current_ring();

	if (!walk || !ring)
		return 0;

	struct stack_page_event *page = bpf_ringbuf_reserve(ring, sizeof(*page), 0);

	if (!page)
		return 0;
	page->header = walk->event.header;
	page->header.kind = EVENT_STACK_PAGE;
	page->index = index;
	if (bpf_probe_read_user(page->bytes, STACK_PAGE_SIZE,
				(void *)(start + index * STACK_PAGE_SIZE)))
		bpf_ringbuf_discard(page, BPF_RB_NO_WAKEUP);
	else
		bpf_ringbuf_submit(page, BPF_RB_NO_WAKEUP);
	return 0;
}

/* Sends the pages, and describes them at offset in the event's frames. Returns the bytes added. */
__noinline int send_slice(__u64 offset, __u64 epoch)
{
	struct walk *walk = current_walk();
	void *ring = current_ring();

	if (!walk || !ring)
		return 0;

	__u64 start = (walk->state.registers[UNWIND_RSP] - STACK_RED_ZONE) & -STACK_PAGE_SIZE;
	__u64 pages = count_stack_pages(start);

	if (!slice_is_affordable(pages, slice_page_budget,
				 bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA)))
		return 0;
	__sync_fetch_and_add(&slice_page_budget, -pages);
	for (__u64 i = 0; i < STACK_SLICE_PAGES && i < opaque(pages); i++)
		send_stack_page(start, i);
	unwind_settle(NULL, &walk->state);

	struct sample_slice *slice =
		(void *)walk->frames +
		at_most(offset, sizeof(walk->frames) + WALK_TRAILER_BYTES - sizeof(*slice));

	bpf_probe_read_kernel(&slice->resume, sizeof(slice->resume), &walk->state);
	slice->start = start;
	slice->page_count = pages;
	slice->epoch = epoch;
	return sizeof(*slice);
}

static __always_inline void send_sample(struct sample_event *event, __u64 tail_size, bool has_slice)
{
	const __u32 tail_max = STACK_MAX_FRAMES * sizeof(struct stack_frame) + WALK_TRAILER_BYTES;
	void *ring = current_ring();

	if (!ring)
		return;

	/* Waking the collector doubles a sample's cost, so most wait for its timer. */
	bool is_urgent =
		has_slice || bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > SAMPLE_RING_BYTES / 4;

	if (bpf_ringbuf_output(ring, event, sizeof(*event) + at_most(tail_size, tail_max),
			       is_urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		count_lost_sample(event->header.pid);
}

static __always_inline __u32 own_tid(const struct target *target)
{
	if (!target->in_namespace)
		return bpf_get_current_pid_tgid();

	struct task_struct *task = current_task();
	struct pid *pid = BPF_CORE_READ(task, thread_pid);

	return pid_at_level(pid, BPF_CORE_READ(pid, level)).nr;
}

static __always_inline enum stack_end
walk_user_stack(struct bpf_perf_event_data *context, struct walk *walk, const struct target *target)
{
	struct pt_regs registers = context->regs;
	bool in_kernel = !is_user_mode(&registers);

	if (in_kernel && (target->exited || !read_saved_registers(&registers)))
		return STACK_KERNEL_ONLY;
	if (is_32_bit(&registers)) {
		walk->frames[0] = (struct stack_frame){ .address = registers.rip };
		walk->event.frame_count = 1;
		return STACK_UNSUPPORTED;
	}
	start_state(&walk->state, &registers, in_kernel && is_in_system_call(&registers));
	return walk_stack(walk, target);
}

SEC("perf_event")
int on_sample(struct bpf_perf_event_data *context)
{
	const struct target *target = current_target();

	if (!target)
		return 0;

	struct walk *walk = current_walk();

	if (!walk)
		return 0;

	struct sample_event *event = &walk->event;

	*event = (struct sample_event){ .header = new_header(EVENT_SAMPLE, target->pid),
					.tid = own_tid(target) };
	bpf_get_current_comm(event->thread_name, sizeof(event->thread_name));
	event->end = walk_user_stack(context, walk, target);

	__u64 size = at_most(event->frame_count, STACK_MAX_FRAMES) * sizeof(struct stack_frame);

	if (!is_user_mode(&context->regs)) {
		long bytes = bpf_get_stack(context, (void *)walk->frames + size,
					   STACK_MAX_KERNEL_FRAMES * sizeof(__u64), 0);

		event->kernel_frame_count = bytes > 0 ? bytes >> 3 : 0;
		size += event->kernel_frame_count * sizeof(__u64);
	}

	__u32 slice_size = event->end == STACK_NO_TABLE ? send_slice(size, target->epoch) : 0;

	send_sample(event, size + slice_size, slice_size);
	count_cost(event->header.time_ns);
	return 0; /* nothing for the perf buffer */
}
