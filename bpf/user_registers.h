/* SPDX-License-Identifier: GPL-2.0-or-later */
/* user_registers.h - x86-64: where a thread was in user space, and where its stack ends. */
#pragma once

#include <asm/ptrace.h>

#include "kernel_types.h"
#include "unwind_step.h"

#define USER_CODE_SEGMENT_32 0x23
#define INSTRUCTION_BYTES_MAX 15
#define KERNEL_STACK_BYTES (16 << 10)

enum bpf_func_id___probe {
	BPF_FUNC_task_pt_regs___probe
};

static __always_inline __u64 user_word(__u64 address)
{
	__u64 word = 0;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

static __always_inline bool is_user_mode(const struct pt_regs *registers)
{
	return registers->cs & 3;
}

static __always_inline const struct pt_regs *saved_registers(void)
{
	struct task_struct *task = current_task();

	if (bpf_core_enum_value_exists(enum bpf_func_id___probe, BPF_FUNC_task_pt_regs___probe))
		return (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
	return BPF_CORE_READ(task, stack) + KERNEL_STACK_BYTES - sizeof(struct pt_regs);
}

/* For a thread that is in the kernel. False if it has no user stack to return to. */
static __always_inline bool read_saved_registers(struct pt_regs *registers)
{
	struct task_struct *task = current_task();

	if (!BPF_CORE_READ(task, mm) || BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
		return false;
	/* The kernel's threads in a process, such as io_uring's, have no instruction pointer. */
	return !bpf_probe_read_kernel(registers, sizeof(*registers), saved_registers()) &&
	       is_user_mode(registers) && registers->rip;
}

/* The kernel runs a copy of a probed instruction, in a page that has no unwind data. */
static __always_inline void leave_probe_slot(struct pt_regs *registers)
{
	const struct task_struct___probed *task = (void *)current_task();

	if (!bpf_core_field_exists(task->utask))
		return;

	const struct uprobe_task *step = BPF_CORE_READ(task, utask);

	if (!step || !BPF_CORE_READ(step, active_uprobe))
		return;

	__u64 advance = registers->rip - BPF_CORE_READ(step, xol_vaddr);

	if (advance <= INSTRUCTION_BYTES_MAX)
		registers->rip = BPF_CORE_READ(step, vaddr) + advance;
}

static __always_inline bool is_32_bit(const struct pt_regs *registers)
{
	return (__u16)registers->cs == USER_CODE_SEGMENT_32;
}

/* The syscall instruction leaves its return address in rcx. */
static __always_inline bool is_in_system_call(const struct pt_regs *saved)
{
	return (long)saved->orig_rax != -1 && saved->rcx == saved->rip;
}

static __always_inline void start_state(struct unwind_state *state, const struct pt_regs *from,
					bool is_return_address)
{
	*state = (struct unwind_state){
		.pc = from->rip,
		.registers = { from->rax, from->rdx, from->rcx, from->rbx, from->rsi, from->rdi,
			       from->rbp, from->rsp, from->r8, from->r9, from->r10, from->r11,
			       from->r12, from->r13, from->r14, from->r15 },
		.known = UNWIND_ALL_KNOWN,
		.is_return_address = is_return_address,
	};
}

/* How many pages from start hold the rest of the stack, up to a slice's limit. */
static __always_inline __u64 count_stack_pages(__u64 start)
{
	struct task_struct *task = current_task();
	__u64 to_first_frame = BPF_CORE_READ(task, mm, start_stack) - start;
	/* glibc and musl put a thread's control block just above its stack. */
	__u64 to_control_block = BPF_CORE_READ(task, thread.fsbase) - start;
	__u64 size = to_first_frame < to_control_block ? to_first_frame : to_control_block;

	return at_most(size / STACK_PAGE_SIZE + 1, STACK_SLICE_PAGES);
}
