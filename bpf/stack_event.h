/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * stack_event.h - send an event with the current thread's user stack.
 *
 * Every BPF object that includes this is given the sampler's maps, all but the one that holds its
 * walk: a sample can interrupt a probe.
 */
#pragma once

#include "stack_walk.h"
#include "user_registers.h"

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

/* The pages that slices may still take. The collector tops it up. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __s64);
} slice_budget SEC(".maps");

static __always_inline void *current_ring(void)
{
	__u32 group = bpf_get_smp_processor_id() / CPUS_PER_RING;

	return bpf_map_lookup_elem(&sample_rings, &group);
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
	page->event_kind = walk->event.header.kind;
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
	__u32 zero = 0;
	__s64 *budget = bpf_map_lookup_elem(&slice_budget, &zero);

	if (!walk || !ring || !budget)
		return 0;

	__u64 start = (walk->state.registers[UNWIND_RSP] - STACK_RED_ZONE) & -STACK_PAGE_SIZE;
	__u64 pages = count_stack_pages(start);

	if (!slice_is_affordable(pages, *budget - walk->slice_pages_spared,
				 bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA)))
		return 0;
	__sync_fetch_and_add(budget, -pages);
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

/* Waking the collector doubles a sample's cost, so most wait for its timer. */
static __always_inline bool ring_is_filling(void *ring)
{
	return bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > SAMPLE_RING_BYTES / 4;
}

static __always_inline bool send_to_ring(void *event, __u64 size, bool has_slice)
{
	void *ring = current_ring();

	return ring && !bpf_ringbuf_output(ring, event, size,
					   has_slice || ring_is_filling(ring) ? BPF_RB_FORCE_WAKEUP
									      : BPF_RB_NO_WAKEUP);
}

/* size is that of what follows the event. False if there was no room. */
static __always_inline bool send_walk(struct walk *walk, const struct target *target, __u64 size)
{
	const __u32 size_max = sizeof(walk->frames) + WALK_TRAILER_BYTES;
	__u32 slice_size = walk->event.end == STACK_NO_TABLE ? send_slice(size, target->epoch) : 0;

	return send_to_ring(&walk->event,
			    sizeof(walk->event) + at_most(size + slice_size, size_max), slice_size);
}

static __always_inline __u32 own_tid(const struct target *target)
{
	if (!target->in_namespace)
		return bpf_get_current_pid_tgid();

	struct task_struct *task = current_task();
	struct pid *pid = BPF_CORE_READ(task, thread_pid);

	return pid_at_level(pid, BPF_CORE_READ(pid, level)).nr;
}

static __always_inline void begin_event(struct sample_event *event, enum event_kind kind,
					const struct target *target)
{
	*event = (struct sample_event){ .header = new_header(kind, target->pid),
					.tid = own_tid(target) };
	bpf_get_current_comm(event->thread_name, sizeof(event->thread_name));
}

/* Registers of the kernel's, or of zeros, are replaced by those saved on entering it. */
static __always_inline enum stack_end start_walk(struct walk *walk, const struct target *target,
						 struct pt_regs *registers)
{
	bool in_kernel = !is_user_mode(registers);

	if (in_kernel && (target->exited || !read_saved_registers(registers)))
		return STACK_KERNEL_ONLY;
	if (is_32_bit(registers)) {
		walk->frames[0] = (struct stack_frame){ .address = registers->rip };
		walk->event.frame_count = 1;
		return STACK_UNSUPPORTED;
	}
	leave_probe_slot(registers);
	start_state(&walk->state, registers, in_kernel && is_in_system_call(registers));
	return STACK_CONTINUES;
}

static __always_inline enum stack_end finish_walk(struct walk *walk, const struct target *target,
						  enum stack_end start)
{
	return start == STACK_CONTINUES ? walk_stack(walk, target) : start;
}

/* A chain of calls has 512 bytes of stack, so this is a function apart, and borrows its room. */
__noinline int start_walk_from_probe(void)
{
	const struct target *target = current_target();
	struct walk *walk = current_walk();

	if (!target || !walk)
		return STACK_UNREADABLE;
	walk->saved_registers.cs = 0;
	return start_walk(walk, target, &walk->saved_registers);
}

static __always_inline bool send_without_stack(const struct target *target, enum event_kind kind,
					       const void *detail, const __u32 size)
{
	void *ring = current_ring();
	struct sample_event *event =
		ring ? bpf_ringbuf_reserve(ring, sizeof(*event) + STACK_EVENT_DETAIL_BYTES, 0)
		     : NULL;

	if (!event)
		return false;
	begin_event(event, kind, target);
	event->end = STACK_WALKER_BUSY;
	bpf_probe_read_kernel(event + 1, size, detail);
	bpf_ringbuf_submit(event, ring_is_filling(ring) ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
	return true;
}

/* A uprobe's program can be preempted by another, which must then leave the walk alone. */
static __always_inline bool claim_walk(struct walk *walk)
{
	__sync_fetch_and_add(&walk->users, 1);
	return *(volatile __u64 *)&walk->users == 1;
}

/* As send_stack_event(), but it gets no slice unless the budget has that many pages more. */
static __always_inline bool send_stack_event_sparing(const struct target *target,
						     enum event_kind kind, const void *detail,
						     const __u32 size, __s64 slice_pages_spared)
{
	struct walk *walk = current_walk();
	bool was_sent;

	if (!walk)
		return false;
	if (claim_walk(walk)) {
		walk->slice_pages_spared = slice_pages_spared;
		begin_event(&walk->event, kind, target);
		walk->event.end = finish_walk(walk, target, start_walk_from_probe());

		__u64 used = at_most(walk->event.frame_count, STACK_MAX_FRAMES) *
			     sizeof(struct stack_frame);

		bpf_probe_read_kernel((void *)walk->frames + used, size, detail);
		was_sent = send_walk(walk, target, used + STACK_EVENT_DETAIL_BYTES);
	} else {
		was_sent = send_without_stack(target, kind, detail, size);
	}
	__sync_fetch_and_add(&walk->users, -1);
	return was_sent;
}

/*
 * For a tracepoint or probe that runs in a thread of target. size is a constant of at most
 * STACK_EVENT_DETAIL_BYTES. The stack begins where the thread entered the kernel, which for a
 * uprobe is the probed instruction. False if there was no room: the caller counts the loss.
 */
static __always_inline bool send_stack_event(const struct target *target, enum event_kind kind,
					     const void *detail, const __u32 size)
{
	return send_stack_event_sparing(target, kind, detail, size, 0);
}
