/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * kernel_types.h - the few kernel fields that the programs read. CO-RE finds their offsets at load
 * time, so the build machine needs no BTF of its own.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define RELOCATED __attribute__((preserve_access_index))

struct ns_common {
	unsigned int inum;
} RELOCATED;

struct pid_namespace {
	struct ns_common ns;
} RELOCATED;

/* Indexed by hand, so not relocated. It has had these two fields since Linux 4.15. */
struct pid_number {
	int nr;
	struct pid_namespace *ns;
};

struct upid {
	int nr;
} RELOCATED;

struct pid {
	unsigned int level;
	struct upid numbers[1];
} RELOCATED;

struct mm_struct {
	unsigned long start_stack, arg_start, arg_end;
} RELOCATED;

typedef struct {
	int counter;
} RELOCATED atomic_t;

#define SIGNAL_GROUP_EXIT 0x4

struct signal_struct {
	atomic_t live;
	int group_exit_code;
	unsigned int flags;
	unsigned long maxrss;
	struct mm_struct *oom_mm;
} RELOCATED;

/* x86-64 */
struct thread_struct {
	unsigned long fsbase;
} RELOCATED;

struct task_struct {
	void *stack;
	struct mm_struct *mm;
	int exit_code;
	unsigned int in_execve : 1;
	int pid, tgid;
	struct task_struct *real_parent, *group_leader;
	struct pid *thread_pid;
	struct signal_struct *signal;
	struct thread_struct thread;
} RELOCATED;

struct uprobe_task {
	unsigned long vaddr, xol_vaddr;
	void *active_uprobe;
} RELOCATED;

struct task_struct___probed {
	struct uprobe_task *utask;
} RELOCATED;

struct bpf_iter__task {
	struct task_struct *task;
} RELOCATED;

struct linux_binprm {
	unsigned int secureexec : 1;
	int argc, envc;
	const char *filename;
} RELOCATED;

static __always_inline struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

/* The id that a task has in the PID namespace at level, or zeros. */
static __always_inline struct pid_number pid_at_level(struct pid *pid, __u32 level)
{
	struct pid_number number = { 0 };

	bpf_probe_read_kernel(&number, sizeof(number),
			      (char *)&pid->numbers[0] + level * sizeof(number));
	return number;
}
