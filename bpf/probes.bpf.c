// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * probes.bpf.c - see a GPU runtime's launches, and the calls that give its handles their names.
 *
 * A handle is a call's result, yet no uretprobe is used. That replaces the return address, so an
 * exception that crosses the call finds no unwind data and ends the process; and any call may
 * throw, since the loader jumps to layers and C++ drivers, which run the program's callbacks.
 * Instead an ordinary probe sits in the caller, on the instruction after the call. The stack stays
 * as it was, and a call that never comes back only leaves an entry in a map that forgets.
 */
#include "stack_event.h"
#include "uprobe_cookie.h"

char LICENSE[] SEC("license") = "GPL";

#define CALLS_MAX 8192
#define SHORT_NAME_BYTES 128
#define FUNCTION_BYTES_MAX 4096

/* x86-64: a call, at the first instruction of its function. */
struct call {
	__u64 arguments[6];
	__u64 function, frame, return_address;
	union probe_role role;
};

/* frame is where the return address lies. It tells apart calls that are nested. */
struct call_key {
	__u64 thread, frame;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, CALLS_MAX);
	__type(key, struct call_key);
	__type(value, struct call);
} open_calls SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, CALLS_MAX);
	__type(key, __u64);
	__type(value, struct call);
} last_launches SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, TARGETS_MAX);
	__type(key, __u32);
	__type(value, struct probe_losses);
} probe_losses SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, HANDLE_RING_BYTES);
} handle_ring SEC(".maps");

/* The process that was hit. */
struct probed {
	const struct target *target;
	struct probe_losses *losses;
};

/* Linux 5.10 takes no variable index into the stack. */
static __always_inline __u64 role_argument(const struct call *call)
{
	if (call->role.argument < 2)
		return call->role.argument ? opaque(call->arguments[1])
					   : opaque(call->arguments[0]);
	return call->role.argument == 2 ? opaque(call->arguments[2]) : opaque(call->arguments[3]);
}

/*
 * A launch passes two probes if one library named as a loader hands it on to another, or if a
 * library makes clEnqueueTask of clEnqueueNDRangeKernel. The first call is then still in progress.
 */
static __always_inline bool continues_last_launch(const struct call *call)
{
	__u64 thread = bpf_get_current_pid_tgid();
	struct call *last = bpf_map_lookup_elem(&last_launches, &thread);

	if (!last) {
		bpf_map_update_elem(&last_launches, &thread, call, BPF_ANY);
		return false;
	}

	/* A return address can outlive its call, so it alone proves nothing. */
	bool continues = call->function != last->function &&
			 call->arguments[1] == last->arguments[1] && call->frame <= last->frame &&
			 (call->role.action == last->role.action ||
			  call->return_address - last->function < FUNCTION_BYTES_MAX) &&
			 user_word(last->frame) == last->return_address;

	*last = *call;
	return continues;
}

static __always_inline void read_opencl_sizes(struct launch *launch, const struct call *call)
{
	__u32 dimensions = call->arguments[2];
	__u64 size = at_most(dimensions, LAUNCH_DIMENSIONS_MAX) * sizeof(__u64);

	launch->has_group = call->arguments[5] != 0;
	if (dimensions > LAUNCH_DIMENSIONS_MAX ||
	    bpf_probe_read_user(launch->global, size, (void *)call->arguments[4]))
		return;
	if (!launch->has_group ||
	    !bpf_probe_read_user(launch->group, size, (void *)call->arguments[5]))
		launch->dimensions = dimensions;
}

static __always_inline void send_launch(struct probed process, const struct call *call)
{
	struct launch launch = { .queue = call->arguments[0],
				 .kernel = call->arguments[1],
				 .handle_events_lost = process.losses->handle_events,
				 .runtime = call->role.runtime };

	if (continues_last_launch(call))
		return;
	if (call->role.action == PROBE_OPENCL_RANGE)
		read_opencl_sizes(&launch, call);
	else
		launch.global[0] = launch.group[0] = launch.dimensions = launch.has_group = 1;
	if (!send_stack_event(process.target, EVENT_LAUNCH, &launch, sizeof(launch)))
		__sync_fetch_and_add(&process.losses->launches, 1);
}

static __always_inline struct handle_event *
begin_handle_event(struct probed process, const struct call *call, __u64 handle, const __u32 room)
{
	__u64 lost = process.losses->handle_events;
	struct handle_event *event = bpf_ringbuf_reserve(&handle_ring, sizeof(*event) + room, 0);

	if (event)
		*event = (struct handle_event){ new_header(call->role.action, process.target->pid),
						lost, handle, role_argument(call) };
	else
		__sync_fetch_and_add(&process.losses->handle_events, 1);
	return event;
}

static __always_inline void submit(struct handle_event *event)
{
	bool is_urgent = bpf_ringbuf_query(&handle_ring, BPF_RB_AVAIL_DATA) > HANDLE_RING_BYTES / 4;

	bpf_ringbuf_submit(event, is_urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

static __always_inline void send_handle(struct probed process, const struct call *call,
					__u64 handle)
{
	struct handle_event *event = begin_handle_event(process, call, handle, 0);

	if (event)
		submit(event);
}

/* False if it needs more room. A name that cannot be read is left empty. */
static __always_inline bool send_name(struct probed process, const struct call *call, __u64 handle,
				      const __u32 room)
{
	struct handle_event *event = begin_handle_event(process, call, handle, room);

	if (!event)
		return true;
	if (bpf_probe_read_user_str(event + 1, room, (void *)role_argument(call)) < room ||
	    room == NAME_BYTES_MAX) {
		submit(event);
		return true;
	}
	bpf_ringbuf_discard(event, BPF_RB_NO_WAKEUP);
	return false;
}

static __always_inline void open_call(const struct call *call)
{
	struct call_key key = { bpf_get_current_pid_tgid(), call->frame };
	bool is_of_interest =
		call->role.action != PROBE_QUERY ||
		((__u32)call->arguments[1] == call->role.parameter && role_argument(call));

	/* An earlier call's entry must not be taken for this one's. */
	if (!is_of_interest || bpf_map_update_elem(&open_calls, &key, call, BPF_ANY))
		bpf_map_delete_elem(&open_calls, &key);
}

/*
 * Names are read here, since the driver has by now brought their pages into memory. After an
 * exception the caller may come here by a jump, but its handler has written over the return
 * address.
 */
static __always_inline void close_call(struct probed process, const struct pt_regs *registers)
{
	struct call_key key = { bpf_get_current_pid_tgid(), registers->rsp - sizeof(__u64) };
	const struct call *open = bpf_map_lookup_elem(&open_calls, &key);
	__u64 result = registers->rax;

	if (!open)
		return;

	const struct call call = *open;
	bool is_query = call.role.action == PROBE_QUERY;
	__u64 handle = is_query ? call.arguments[0] : result;

	bpf_map_delete_elem(&open_calls, &key);
	if (call.return_address != registers->rip || user_word(key.frame) != registers->rip ||
	    !handle || (is_query && (__u32)result))
		return;
	if (call.role.action == PROBE_DERIVE)
		send_handle(process, &call, handle);
	else if (!send_name(process, &call, handle, SHORT_NAME_BYTES))
		send_name(process, &call, handle, NAME_BYTES_MAX);
}

static __always_inline int on_probe(const struct pt_regs *registers, __u64 cookie)
{
	union probe_role role = { cookie };
	struct probed process = { .target = current_target() };

	if (!process.target ||
	    !(process.losses = bpf_map_lookup_elem(&probe_losses, &process.target->pid)))
		return 0;
	if (role.action == PROBE_RETURN) {
		close_call(process, registers);
		return 0;
	}

	struct call call = { .arguments = { registers->rdi, registers->rsi, registers->rdx,
					    registers->rcx, registers->r8, registers->r9 },
			     .function = registers->rip,
			     .frame = registers->rsp,
			     .return_address = user_word(registers->rsp),
			     .role = role };

	if (role.action == PROBE_OPENCL_RANGE || role.action == PROBE_OPENCL_TASK)
		send_launch(process, &call);
	else if (role.action == PROBE_RETAIN || role.action == PROBE_RELEASE)
		send_handle(process, &call, call.arguments[0]);
	else if (role.action != PROBE_NOTHING)
		open_call(&call);
	return 0;
}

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
