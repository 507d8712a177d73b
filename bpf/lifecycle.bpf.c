// SPDX-License-Identifier: GPL-2.0-or-later
/* lifecycle.bpf.c - keep the set of targets through fork, exec and exit, and report each. */
#include "targets.h"

char LICENSE[] SEC("license") = "GPL";

#define PID_LEVELS_MAX 33
/* Nested global functions are verified once each, where one long loop is verified turn by turn. */
#define VARIABLES_PER_GROUP 128
#define VARIABLE_GROUPS 128

const volatile __u32 collector_pid_namespace = 0;
const volatile __u32 collector_pid = 0;
/* Which strangers become targets when they exec: any, those in the cgroup, or those of the job. */
const volatile bool wants_all = false;
const volatile bool wants_cgroup = false;
const volatile bool wants_job = false;

__u64 lost_events;
__u64 lost_processes;

/* Processes that become targets at their next exec, by pid in the collector's namespace. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, __u32);
	__type(value, __u8);
} invited SEC(".maps");

/* Running processes to take up, by that pid too. Each one that is taken is given its epoch. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, TARGETS_MAX);
	__type(key, __u32);
	__type(value, __u64);
} adoptions SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} wanted_cgroup SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16);
	__type(key, char[JOB_VARIABLE_BYTES]);
	__type(value, __u8);
} job_variables SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, ALLOWED_VARIABLES_MAX);
	__type(key, char[VARIABLE_NAME_BYTES]);
	__type(value, __u8);
} allowed_variables SEC(".maps");

/* A ring of its own, so that a flood of samples cannot lose these events. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, LIFECYCLE_RING_BYTES);
} lifecycle_ring SEC(".maps");

#define EXEC_TEXT_BYTES (EXEC_PATH_BYTES + EXEC_ARGUMENT_BYTES + EXEC_ENVIRONMENT_BYTES)

struct exec_draft {
	struct exec_event event;
	char text[EXEC_TEXT_BYTES + VARIABLE_BYTES];
	bool names_the_job;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct exec_draft);
} exec_drafts SEC(".maps");

static __always_inline struct exec_draft *exec_draft(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&exec_drafts, &zero);
}

static __always_inline void report(void *event, __u64 size)
{
	if (bpf_ringbuf_output(&lifecycle_ring, event, size, 0))
		__sync_fetch_and_add(&lost_events, 1);
}

/* The process's id in the collector's namespace, or 0 if it has none there. */
__noinline int visible_pid(__u64 task)
{
	struct pid *pid = BPF_CORE_READ((struct task_struct *)task, group_leader, thread_pid);
	__u32 depth = BPF_CORE_READ(pid, level);

	for (__u32 level = 0; level < PID_LEVELS_MAX && level <= opaque(depth); level++) {
		struct pid_number number = pid_at_level(pid, level);
		struct pid_namespace *ns = number.ns;

		if (BPF_CORE_READ(ns, ns.inum) == collector_pid_namespace)
			return number.nr;
	}
	return 0;
}

static __always_inline bool add_target(struct task_struct *task, const struct event_header *header)
{
	__u32 tgid = BPF_CORE_READ(task, tgid);
	struct target target = { .epoch = header->time_ns,
				 .pid = header->pid,
				 .earlier_peak = BPF_CORE_READ(task, signal, maxrss),
				 .in_namespace = BPF_CORE_READ(task, thread_pid, level) != 0 };

	if (!bpf_map_update_elem(&targets, &tgid, &target, BPF_ANY))
		return true;
	__sync_fetch_and_add(&lost_processes, 1);
	return false;
}

SEC("raw_tp/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *child = (struct task_struct *)context->args[1];
	__u32 tgid = BPF_CORE_READ(child, tgid);

	if (tgid == bpf_get_current_pid_tgid() >> 32)
		return 0;

	struct target *parent = current_target();

	if (!parent) {
		/* A stranger may get the id of a target that has not been freed yet. */
		if (find_target(tgid))
			bpf_map_delete_elem(&targets, &tgid);
		return 0;
	}

	struct fork_event event = { .header = new_header(EVENT_FORK, visible_pid((__u64)child)),
				    .parent_pid = parent->pid };

	if (add_target(child, &event.header))
		report(&event, sizeof(event));
	return 0;
}

__noinline int names_the_job(__u64 variable)
{
	char text[JOB_VARIABLE_BYTES] = { 0 };

	return bpf_probe_read_user_str(text, sizeof(text), (void *)variable) > 0 &&
	       bpf_map_lookup_elem(&job_variables, text);
}

__noinline int copy_variable_if_allowed(__u64 pointer_address)
{
	struct exec_draft *draft = exec_draft();
	char start[VARIABLE_NAME_BYTES] = { 0 }, name[VARIABLE_NAME_BYTES] = { 0 };
	const char *variable;

	if (!draft || bpf_probe_read_user(&variable, sizeof(variable), (void *)pointer_address) ||
	    bpf_probe_read_user_str(start, sizeof(start), variable) < 0)
		return 0;
	for (int i = 0; i < VARIABLE_NAME_BYTES && start[i] != '='; i++)
		name[i] = start[i];
	if (!bpf_map_lookup_elem(&allowed_variables, name))
		return 0;
	if (wants_job && names_the_job((__u64)variable))
		draft->names_the_job = true;

	struct exec_event *event = &draft->event;
	__u64 used = event->path_size + event->arguments_size + event->environment_size;
	long size = bpf_probe_read_user_str(draft->text + at_most(used, EXEC_TEXT_BYTES),
					    VARIABLE_BYTES, variable);

	if (size > 0 && used + size <= EXEC_TEXT_BYTES)
		event->environment_size += size;
	return 0;
}

__noinline int copy_variable_group(__u64 pointers, __u64 end)
{
	for (int i = 0; i < VARIABLES_PER_GROUP && pointers + i * sizeof(__u64) < end; i++)
		copy_variable_if_allowed(pointers + i * sizeof(__u64));
	return 0;
}

/* Read here, since a short-lived process is gone before the collector could look in /proc. */
static __always_inline void describe_program(struct exec_draft *draft, struct linux_binprm *program)
{
	struct task_struct *task = current_task();
	struct mm_struct *mm = BPF_CORE_READ(task, mm);
	struct exec_event *event = &draft->event;
	long path_size = bpf_probe_read_kernel_str(draft->text, EXEC_PATH_BYTES,
						   BPF_CORE_READ(program, filename));
	__u64 arguments = BPF_CORE_READ(mm, arg_start);
	__u64 size = BPF_CORE_READ(mm, arg_end) - arguments;

	event->path_size = path_size > 0 ? path_size : 0;
	event->arguments_were_cut = size > EXEC_ARGUMENT_BYTES;
	size = at_most(size, EXEC_ARGUMENT_BYTES);
	event->arguments_size = size;
	if (bpf_probe_read_user(draft->text + at_most(event->path_size, EXEC_PATH_BYTES), size,
				(void *)arguments))
		event->arguments_size = 0;

	/* The stack starts with argc, the arguments' pointers and a NULL. */
	__u64 pointers =
		BPF_CORE_READ(mm, start_stack) + (BPF_CORE_READ(program, argc) + 2) * sizeof(__u64);
	__u64 end = pointers + BPF_CORE_READ(program, envc) * sizeof(__u64);

	for (int i = 0; i < VARIABLE_GROUPS && pointers < end; i++) {
		copy_variable_group(pointers, end);
		pointers += VARIABLES_PER_GROUP * sizeof(__u64);
	}
}

/* The collector's own children are its workers. */
static __always_inline bool may_be_wanted(const struct exec_event *event)
{
	return event->header.pid && event->parent_pid != collector_pid &&
	       (wants_all || wants_job ||
		(wants_cgroup && bpf_current_task_under_cgroup(&wanted_cgroup, 0) == 1));
}

SEC("raw_tp/sched_process_exec")
int on_exec(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = current_task();
	struct target *target = current_target();
	struct exec_draft *draft = exec_draft();

	if (!draft)
		return 0;

	struct exec_event *event = &draft->event;
	struct linux_binprm *program = (struct linux_binprm *)context->args[2];
	__u32 pid = target ? target->pid : (__u32)visible_pid((__u64)task);

	*event = (struct exec_event){
		.header = new_header(EVENT_EXEC, pid),
		.parent_pid = visible_pid((__u64)BPF_CORE_READ(task, real_parent)),
		.uid = bpf_get_current_uid_gid(),
		.is_privileged = BPF_CORE_READ_BITFIELD_PROBED(program, secureexec),
	};

	/* A target's child that is none itself found the set full when it was forked. */
	bool is_ours = target || !bpf_map_delete_elem(&invited, &pid) ||
		       find_target(BPF_CORE_READ(task, real_parent, tgid));

	if (!is_ours && !may_be_wanted(event))
		return 0;
	draft->names_the_job = false;
	describe_program(draft, program);
	if (!is_ours && wants_job && !draft->names_the_job)
		return 0;
	if (target)
		target->epoch = event->header.time_ns;
	else if (!add_target(task, &event->header))
		return 0;
	report(draft, sizeof(*event) + at_most(event->path_size + event->arguments_size +
						       event->environment_size,
					       EXEC_TEXT_BYTES));
	return 0;
}

SEC("raw_tp/sched_process_exit")
int on_exit(struct bpf_raw_tracepoint_args *context __attribute__((unused)))
{
	struct target *target = current_target();
	struct task_struct *task = current_task();

	if (!target || target->exited)
		return 0;

	struct signal_struct *signal = BPF_CORE_READ(task, signal);

	if (BPF_CORE_READ(signal, live.counter))
		return 0;

	struct exit_event event = { .header = new_header(EVENT_EXIT, target->pid) };

	event.status = BPF_CORE_READ(signal, flags) & SIGNAL_GROUP_EXIT
			       ? BPF_CORE_READ(signal, group_exit_code)
			       : BPF_CORE_READ(task, exit_code);
	/* It stays a target: giving back its memory can take seconds. */
	target->exited = true;
	report(&event, sizeof(event));
	return 0;
}

SEC("raw_tp/sched_process_free")
int on_free(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = (struct task_struct *)context->args[0];
	__u32 tid = BPF_CORE_READ(task, pid);
	struct target *target = find_target(tid);

	if (target && target->exited)
		bpf_map_delete_elem(&targets, &tid);
	return 0;
}

/* The collector runs it over all tasks: only here can a pid of its namespace be turned into a key.
 */
SEC("iter/task")
int adopt(struct bpf_iter__task *context)
{
	struct task_struct *thread = context->task;

	if (!thread || thread->pid != thread->tgid)
		return 0;

	struct task_struct *task = BPF_CORE_READ(thread, group_leader);
	struct event_header header = new_header(EVENT_FORK, visible_pid((__u64)task));
	__u64 *epoch = bpf_map_lookup_elem(&adoptions, &header.pid);
	__u32 tgid = BPF_CORE_READ(task, tgid);
	const struct target *known = find_target(tgid);

	if (!epoch || (known && !known->exited) || !BPF_CORE_READ(task, signal, live.counter) ||
	    !add_target(task, &header))
		return 0;
	/* It may have passed on_exit() in between, and would then never be let go. */
	if (BPF_CORE_READ(task, signal, live.counter))
		*epoch = header.time_ns;
	else
		bpf_map_delete_elem(&targets, &tgid);
	return 0;
}
