// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * memory.bpf.c - report mappings, samples of resident growth, peaks, and kills for lack of memory.
 *
 * A range is reported gone as its call begins, and mapped as its call ends. In between another
 * thread may be given the same addresses, and its event then falls in the right order.
 */
#include <linux/bpf_perf_event.h>
#include <linux/mman.h>

#include "allocator_calls.h"
#include "memory_event.h"
#include "resident_size.h"

char LICENSE[] SEC("license") = "GPL";

/* x86-64 */
enum system_call {
	CALL_MMAP = 9,
	CALL_MPROTECT = 10,
	CALL_MUNMAP = 11,
	CALL_BRK = 12,
	CALL_MREMAP = 25,
	CALL_MADVISE = 28,
};

#define ERRNO_MAX 4095
#define USER_ADDRESS_END (1ULL << 56)

/* A fault is sampled once the process has grown by a 64th, within these bounds. */
#define GROWTH_SHARE 64
#define GROWTH_MIN_PAGES 128
#define GROWTH_MAX_PAGES 1024
/* More than this cannot come from a few faults, even of huge pages, but from pinning. */
#define FAULTED_MAX_PAGES (2 * FAULTS_PER_LOOK * 512)

const volatile bool has_heap_probes = false;

__u64 lost_events;

static __always_inline const struct target *recorded_target(void)
{
	const struct target *target = current_target();

	return target && !target->exited && !is_left_out(target) ? target : NULL;
}

static __always_inline int count_unless(bool was_sent)
{
	if (!was_sent)
		__sync_fetch_and_add(&lost_events, 1);
	return 0;
}

__noinline int report_acquisition(__u64 action, __u64 address, __u64 size, __u64 resident_bytes)
{
	const struct target *target = recorded_target();
	struct memory_event event = { address, size, resident_bytes, .action = action };
	__u64 thread = bpf_get_current_pid_tgid();

	if (!target)
		return 0;
	event.is_in_allocator = has_heap_probes && bpf_map_lookup_elem(&allocator_calls, &thread);
	return count_unless(send_acquisition(target, EVENT_MEMORY, &event));
}

__noinline int report_release(__u64 action, __u64 address, __u64 size)
{
	const struct target *target = recorded_target();
	struct memory_event event = { address, size, .action = action };

	return count_unless(!target || send_release(target, EVENT_MEMORY, &event));
}

static __always_inline void sample_growth(struct target *target, __u64 address, __u64 pages_max)
{
	struct task_struct *task = current_task();
	__u64 pages = resident_pages(BPF_CORE_READ(task, mm)), before = target->sampled_pages;
	__u64 due = pages / GROWTH_SHARE;

	due = due < GROWTH_MIN_PAGES ? GROWTH_MIN_PAGES : at_most(due, GROWTH_MAX_PAGES);
	if (before && pages >= before && pages < before + due)
		return;
	target->sampled_pages = pages ?: 1;
	if (before && pages > before && !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
		report_acquisition(MEMORY_TOUCH, address,
				   (pages - before < pages_max ? pages - before : pages_max) *
					   PAGE_BYTES,
				   pages * PAGE_BYTES);
}

SEC("perf_event")
int on_faults(struct bpf_perf_event_data *context)
{
	struct target *target = current_target();

	if (target)
		sample_growth(target, context->addr, FAULTED_MAX_PAGES);
	return 0;
}

static __always_inline __u64 whole_pages(__u64 bytes)
{
	return (bytes + PAGE_BYTES - 1) & -PAGE_BYTES;
}

/* x86-64: a system call's first arguments. */
struct arguments {
	__u64 address, size, third, fourth;
};

/* False if the caller is no target. Those of 32 bits have other calls. */
static __always_inline bool read_arguments(struct target **target, struct arguments *arguments)
{
	__u64 segment = 0;

	if (!(*target = current_target()))
		return false;

	const struct pt_regs *saved = saved_registers();

	bpf_probe_read_kernel(&segment, sizeof(segment), &saved->cs);
	bpf_probe_read_kernel(&arguments->address, sizeof(__u64), &saved->rdi);
	bpf_probe_read_kernel(&arguments->size, sizeof(__u64), &saved->rsi);
	bpf_probe_read_kernel(&arguments->third, sizeof(__u64), &saved->rdx);
	bpf_probe_read_kernel(&arguments->fourth, sizeof(__u64), &saved->r10);
	arguments->size = whole_pages(arguments->size);
	return (__u16)segment != USER_CODE_SEGMENT_32;
}

static __always_inline bool is_range(const struct arguments *call)
{
	return call->address % PAGE_BYTES == 0 && call->size && call->size < USER_ADDRESS_END &&
	       call->address < USER_ADDRESS_END;
}

static __always_inline __u64 current_break(void)
{
	struct task_struct *task = current_task();
	struct mm_struct___sized *mm = (void *)BPF_CORE_READ(task, mm);

	return BPF_CORE_READ(mm, brk);
}

static __always_inline int begin_call(__u64 number)
{
	struct arguments call;
	struct target *target;

	if (!read_arguments(&target, &call))
		return 0;
	if (number == CALL_BRK)
		target->old_break = current_break();
	else if (!is_range(&call))
		return 0;
	else if (number == CALL_MUNMAP)
		report_release(MEMORY_UNMAP, call.address, call.size);
	else if (number == CALL_MREMAP)
		report_release(MEMORY_LIFT, call.address, call.size);
	else if ((int)call.third == MADV_DONTNEED || (int)call.third == MADV_REMOVE)
		report_release(MEMORY_DISCARD, call.address, call.size);
	return 0;
}

static __always_inline void end_mmap(struct target *target, const struct arguments *call,
				     __u64 address)
{
	bool is_anonymous = call->fourth & MAP_ANONYMOUS;

	if (call->third & PROT_WRITE && (is_anonymous || call->fourth & MAP_SHARED))
		report_acquisition(MEMORY_MAP, address, call->size, 0);
	else if (is_anonymous)
		report_release(MEMORY_RESERVE, address, call->size);
	else if (call->fourth & MAP_FIXED)
		report_release(MEMORY_UNMAP, address, call->size);
	if (call->fourth & (MAP_POPULATE | MAP_LOCKED))
		sample_growth(target, address, call->size / PAGE_BYTES + GROWTH_MAX_PAGES);
}

static __always_inline void end_brk(struct target *target, __u64 new_break)
{
	__u64 before = whole_pages(target->old_break), after = whole_pages(new_break);

	target->old_break = 0;
	if (before && after > before)
		report_acquisition(MEMORY_MAP, before, after - before, 0);
	else if (after < before)
		report_release(MEMORY_UNMAP, after, before - after);
}

static __always_inline int end_call(__u64 number, __u64 result)
{
	bool has_failed = result >= (__u64)-ERRNO_MAX;
	struct arguments call;
	struct target *target;

	if (!read_arguments(&target, &call))
		return 0;
	if (number == CALL_MREMAP && has_failed)
		report_release(MEMORY_PUT_BACK, 0, 0);
	else if (has_failed)
		return 0;
	else if (number == CALL_MREMAP)
		report_acquisition(MEMORY_MOVE, result, whole_pages(call.third), 0);
	else if (number == CALL_MMAP)
		end_mmap(target, &call, result);
	else if (number == CALL_BRK)
		end_brk(target, result);
	else if (call.third & PROT_WRITE)
		report_acquisition(MEMORY_OPEN, call.address, call.size, 0);
	else if (!(call.third & (PROT_READ | PROT_EXEC)))
		report_release(MEMORY_CLOSE, call.address, call.size);
	return 0;
}

/* Other processes pay only in these calls. Linux 5.10 refuses to show them their first argument. */
#define ON_ENTRY(name, number)                                  \
	SEC("fentry/__x64_sys_" #name)                          \
	int enter_##name(void *context __attribute__((unused))) \
	{                                                       \
		return begin_call(number);                      \
	}
#define ON_EXIT(name, number)                        \
	SEC("fexit/__x64_sys_" #name)                \
	int leave_##name(const __u64 *context)       \
	{                                            \
		return end_call(number, context[1]); \
	}

ON_ENTRY(munmap, CALL_MUNMAP)
ON_ENTRY(madvise, CALL_MADVISE)
ON_ENTRY(mremap, CALL_MREMAP)
ON_ENTRY(brk, CALL_BRK)
ON_EXIT(mmap, CALL_MMAP)
ON_EXIT(mprotect, CALL_MPROTECT)
ON_EXIT(mremap, CALL_MREMAP)
ON_EXIT(brk, CALL_BRK)

/* Where the kernel refuses those, these two stand in, and slow every system call of the node. */
SEC("raw_tp/sys_enter")
int enter_any_call(struct bpf_raw_tracepoint_args *context)
{
	__u64 number = context->args[1];

	if (number == CALL_MUNMAP || number == CALL_MADVISE || number == CALL_MREMAP ||
	    number == CALL_BRK)
		begin_call(number);
	return 0;
}

SEC("raw_tp/sys_exit")
int leave_any_call(struct bpf_raw_tracepoint_args *context)
{
	const struct pt_regs *saved = (const void *)context->args[0];
	__u64 number = 0;

	bpf_probe_read_kernel(&number, sizeof(number), &saved->orig_rax);
	if (number == CALL_MMAP || number == CALL_MPROTECT || number == CALL_MREMAP ||
	    number == CALL_BRK)
		end_call(number, context->args[1]);
	return 0;
}

/*
 * Without mm there is only the peak of all of the process's programs, which began with the copy of
 * its parent. That is the last program's if it rose during it.
 */
static __always_inline void report_peak(struct target *target, enum memory_action action,
					struct mm_struct *mm)
{
	struct task_struct *task = current_task();
	__u64 of_all = BPF_CORE_READ(task, signal, maxrss), pages = resident_pages(mm);
	__u64 peak = BPF_CORE_READ((struct mm_struct___sized *)mm, hiwater_rss);

	if (!mm)
		peak = of_all > target->earlier_peak ? of_all : 0;
	if (action == MEMORY_EXEC)
		target->earlier_peak = of_all;

	struct memory_event event = { .size = (pages > peak ? pages : peak) * PAGE_BYTES,
				      .action = action };

	count_unless(send_release(target, EVENT_MEMORY, &event));
}

/* It names no thread: the current one may be a stranger's. */
static __always_inline void report_kill(const struct target *target, struct task_struct *task)
{
	struct {
		struct sample_event head;
		struct memory_event detail;
		char rest[STACK_EVENT_DETAIL_BYTES - sizeof(struct memory_event)];
	} event = { .head.header = new_header(EVENT_MEMORY, target->pid),
		    .detail = { .size = limit_reached(task), .action = MEMORY_KILL } };

	count_unless(send_to_ring(&event, sizeof(event), false));
}

SEC("raw_tp/sched_process_exec")
int on_exec(struct bpf_raw_tracepoint_args *context __attribute__((unused)))
{
	struct target *target = current_target();

	if (target) {
		target->sampled_pages = 1;
		report_peak(target, MEMORY_EXEC, NULL);
	}
	return 0;
}

/* Before Linux 6.16 the task has let go of its memory by now, and its peak is in the signal's. */
SEC("raw_tp/sched_process_exit")
int on_exit(struct bpf_raw_tracepoint_args *context __attribute__((unused)))
{
	struct target *target = current_target();
	struct task_struct *task = current_task();
	struct signal_struct *signal = target ? BPF_CORE_READ(task, signal) : NULL;

	if (!target || BPF_CORE_READ(signal, live.counter))
		return 0;
	if (BPF_CORE_READ(signal, oom_mm))
		report_kill(target, task);
	report_peak(target, MEMORY_EXIT, BPF_CORE_READ(task, mm));
	return 0;
}

/* Such kernels can pass on_exit() before the mark is set. Older ones give a mere pid here. */
SEC("raw_tp/mark_victim")
int on_victim(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = (struct task_struct *)context->args[0];
	const struct target *target =
		context->args[0] >> 32 ? find_target(BPF_CORE_READ(task, tgid)) : NULL;

	if (target)
		report_kill(target, task);
	return 0;
}
