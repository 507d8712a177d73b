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
#define HASH_FACTOR 0x9e3779b97f4a7c15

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
static __always_inline __u64 argument_at(const struct call *call, __u8 index)
{
	if (index < 2)
		return index ? opaque(call->arguments[1]) : opaque(call->arguments[0]);
	return index == 2 ? opaque(call->arguments[2]) : opaque(call->arguments[3]);
}

static __always_inline __u64 role_argument(const struct call *call)
{
	return argument_at(call, call->role.argument);
}

static __always_inline __u64 name_address(const struct call *call)
{
	__u64 address = role_argument(call);

	if (call->role.action == PROBE_DESCRIBE)
		return address + call->role.parameter;
	if (call->role.action == PROBE_CREATE && call->role.parameter)
		return user_word(address + call->role.parameter);
	return address;
}

/*
 * A launch passes two probes if one library named as a loader hands it on to another, or if a
 * library makes clEnqueueTask of clEnqueueNDRangeKernel.
 */
static __always_inline bool opencl_may_pass_on(const struct call *last, const struct call *call)
{
	return call->arguments[1] == last->arguments[1] &&
	       (call->role.action == last->role.action ||
		call->return_address - last->function < FUNCTION_BYTES_MAX);
}

/* Each level may have a handle of its own for the kernel. Within one, a wrapper keeps it. */
static __always_inline bool cuda_may_pass_on(const struct call *last, const struct call *call)
{
	return PROBE_IS_CUDA_LAUNCH(last->role.action) &&
	       call->arguments[1] == last->arguments[1] &&
	       (call->role.parameter > last->role.parameter ||
		(call->role.parameter == last->role.parameter &&
		 call->arguments[0] == last->arguments[0]));
}

/* If so, the first call is still in progress. */
static __always_inline bool continues_last_launch(const struct call *call)
{
	__u64 thread = bpf_get_current_pid_tgid();
	struct call *last = bpf_map_lookup_elem(&last_launches, &thread);

	if (!last) {
		bpf_map_update_elem(&last_launches, &thread, call, BPF_ANY);
		return false;
	}

	/* A return address can outlive its call, so it alone proves nothing. */
	bool continues =
		call->function != last->function && call->frame <= last->frame &&
		(PROBE_IS_CUDA_LAUNCH(call->role.action) ? cuda_may_pass_on(last, call)
							 : opencl_may_pass_on(last, call)) &&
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

static __always_inline void unpack_triple(__u64 *sizes, __u64 first_two, __u64 third)
{
	sizes[0] = (__u32)first_two;
	sizes[1] = first_two >> 32;
	sizes[2] = (__u32)third;
}

static __always_inline bool read_triple(__u64 *sizes, __u64 address)
{
	__u64 words[2] = { 0 };
	bool is_read = !bpf_probe_read_user(words, 3 * sizeof(__u32), (void *)address);

	unpack_triple(sizes, words[0], words[1]);
	return is_read;
}

/* Leaves in the call what tells one launch from another: the kernel, and a hash of the sizes. */
static __always_inline void read_cuda_launch(struct launch *launch, struct call *call, __u64 rbp)
{
	const __u64 *arguments = call->arguments;
	bool has_sizes = call->role.action != PROBE_CUDA_GRAPH;
	__u64 hash = 0;

	launch->kernel = arguments[0];
	launch->queue = 0;
	launch->level = call->role.parameter;
	if (call->role.action == PROBE_CUDA_TRIPLES) {
		unpack_triple(launch->global, arguments[1], arguments[2]);
		unpack_triple(launch->group, arguments[3], arguments[4]);
		launch->callers[0] = call->return_address;
		launch->callers[1] = user_word(rbp + sizeof(__u64));
	} else if (call->role.action == PROBE_CUDA_NUMBERS) {
		unpack_triple(launch->global, (__u32)arguments[1] | arguments[2] << 32,
			      arguments[3]);
		unpack_triple(launch->group, (__u32)arguments[4] | arguments[5] << 32,
			      user_word(call->frame + sizeof(__u64)));
	} else if (call->role.action == PROBE_CUDA_CONFIGURED) {
		launch->kernel = arguments[1];
		has_sizes = read_triple(launch->global, arguments[0]) &&
			    read_triple(launch->group, arguments[0] + 3 * sizeof(__u32));
	}
	launch->has_group = has_sizes;
	launch->dimensions = has_sizes ? LAUNCH_DIMENSIONS_MAX : 0;
#pragma unroll
	for (int i = 0; i < LAUNCH_DIMENSIONS_MAX; i++)
		hash = (hash + (launch->global[i] << 16) + launch->group[i]) * HASH_FACTOR;
	call->arguments[0] = launch->kernel;
	call->arguments[1] = hash;
}

static __always_inline void read_append(struct launch *launch, const struct call *call)
{
	launch->has_group = call->role.action == PROBE_APPEND_TRIPLES;
	if (launch->has_group) {
		unpack_triple(launch->global, call->arguments[2], call->arguments[3]);
		unpack_triple(launch->group, call->arguments[4], call->arguments[5]);
	} else if (call->role.action == PROBE_APPEND_INDIRECT ||
		   !read_triple(launch->global, call->arguments[2])) {
		return;
	}
	launch->dimensions = LAUNCH_DIMENSIONS_MAX;
}

/* Returns how many of them are left out. */
static __always_inline __u32 read_lists(struct launch *launch, const struct call *call)
{
	__u32 count = call->arguments[1];
	__u64 kept = at_most(count, LAUNCH_LISTS_MAX);

	if (bpf_probe_read_user(launch->lists, kept * sizeof(__u64), (void *)call->arguments[2]))
		return count != 0;
	launch->list_count = kept;
	return count - kept;
}

static __always_inline void send_launch(struct probed process, struct call *call, __u64 rbp)
{
	struct launch launch = { .queue = call->arguments[0],
				 .kernel = call->arguments[1],
				 .handle_events_lost = process.losses->handle_events,
				 .runtime = call->role.runtime,
				 .action = call->role.action };

	if (launch.action == PROBE_OPENCL_RANGE)
		read_opencl_sizes(&launch, call);
	else if (launch.action == PROBE_OPENCL_TASK)
		launch.global[0] = launch.group[0] = launch.dimensions = launch.has_group = 1;
	else if (PROBE_IS_CUDA_LAUNCH(launch.action))
		read_cuda_launch(&launch, call, rbp);
	else if (launch.action == PROBE_EXECUTE)
		__sync_fetch_and_add(&process.losses->launches, read_lists(&launch, call));
	else
		read_append(&launch, call);
	if (launch.action < PROBE_APPEND && continues_last_launch(call))
		return;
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
						lost,
						handle,
						role_argument(call),
						{ call->arguments[1], call->arguments[2],
						  call->arguments[3] } };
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
	if (bpf_probe_read_user_str(event + 1, room, (void *)name_address(call)) < room ||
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
	bool is_query = call.role.action == PROBE_QUERY || call.role.action == PROBE_DESCRIBE;
	__u64 handle = is_query ? call.arguments[0] : result;

	if (call.role.output)
		handle = user_word(argument_at(&call, call.role.output - 1));
	bpf_map_delete_elem(&open_calls, &key);
	if (call.return_address != registers->rip || user_word(key.frame) != registers->rip ||
	    !handle || ((is_query || call.role.output) && (__u32)result))
		return;
	if (!is_query && call.role.action != PROBE_CREATE)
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

	if (PROBE_IS_LAUNCH(role.action))
		send_launch(process, &call, registers->rbp);
	else if (PROBE_IS_KNOWN_ON_RETURN(role.action))
		open_call(&call);
	else if (role.action != PROBE_NOTHING)
		send_handle(process, &call, call.arguments[0]);
	return 0;
}
