// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * heap.bpf.c - sample the blocks of an attached process's allocator, and see them freed.
 *
 * As in probes.bpf.c there is no uretprobe: a result is read at the function's own ret. Of calls
 * that are nested, as when realloc() calls malloc(), the outermost counts.
 */
#include "allocator_calls.h"
#include "memory_event.h"
#include "uprobe_cookie.h"

char LICENSE[] SEC("license") = "GPL";

#define BLOCKS_MAX (128U << 10)
#define NESTED_FRAMES_BYTES_MAX 4096

const volatile __u64 interval = HEAP_DEFAULT_INTERVAL;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, TARGETS_MAX);
	__type(key, __u32);
	__type(value, struct heap_counts);
} heap_counts SEC(".maps");

/* Each has a name of its own, since its address may be another's before its end is reported. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, BLOCKS_MAX);
	__type(key, struct heap_block_key);
	__type(value, __u64);
} heap_blocks SEC(".maps");

struct probed {
	const struct target *target;
	struct heap_counts *counts;
};

/* Returns its name, or 0 if it is not recorded. */
static __always_inline __u64 take_block(struct probed process, __u64 address)
{
	struct heap_block_key key = { process.target->epoch, address };
	const __u64 *found = bpf_map_lookup_elem(&heap_blocks, &key);
	__u64 name = found ? *found : 0;

	if (name)
		bpf_map_delete_elem(&heap_blocks, &key);
	return name;
}

static __always_inline bool keep_block(struct probed process, __u64 address, __u64 name)
{
	struct heap_block_key key = { process.target->epoch, address };

	if (!bpf_map_update_elem(&heap_blocks, &key, &name, BPF_ANY))
		return true;
	__sync_fetch_and_add(&process.counts->untracked, 1);
	return false;
}

static __always_inline void report_free(struct probed process, __u64 name)
{
	struct memory_event event = { .address = name, .action = MEMORY_FREE };

	if (name && !send_release(process.target, EVENT_HEAP, &event))
		__sync_fetch_and_add(&process.counts->lost, 1);
}

static __always_inline __u64 weight_of(__u64 size)
{
	if (size >= HEAP_EXACT_BYTES || size >= interval)
		return size;
	return bpf_get_prandom_u32() % interval < size ? interval : 0;
}

static __always_inline void enter(struct probed process, const struct pt_regs *registers,
				  union probe_role role)
{
	__u64 thread = bpf_get_current_pid_tgid(), frame = registers->rsp;
	const struct allocator_call *outer = bpf_map_lookup_elem(&allocator_calls, &thread);
	__u64 first = opaque(registers->rdi), second = opaque(registers->rsi);
	__u64 third = opaque(registers->rdx);

	if (outer && frame < outer->frame && outer->frame - frame < NESTED_FRAMES_BYTES_MAX &&
	    user_word(outer->frame) == outer->return_address)
		return;
	/* Unless this is its tail call, it left by a way that has no probe. */
	if (outer && outer->weight && outer->frame != frame)
		__sync_fetch_and_add(&process.counts->untracked, 1);

	struct allocator_call call = {
		.frame = frame,
		.return_address = user_word(frame),
		.size = role.action == PROBE_CALLOC ? first * second
			: role.argument == 0	    ? first
			: role.argument == 1	    ? second
						    : third,
		.argument = first,
		.old_block = role.action == PROBE_REALLOC ? take_block(process, first) : 0,
		.action = role.action,
	};

	call.weight = weight_of(call.size);
	bpf_map_update_elem(&allocator_calls, &thread, &call, BPF_ANY);
}

static __always_inline void leave(struct probed process, const struct pt_regs *registers,
				  bool is_jump)
{
	__u64 thread = bpf_get_current_pid_tgid();
	const struct allocator_call *open = bpf_map_lookup_elem(&allocator_calls, &thread);

	/* The one jump that tells a result is calloc()'s to memset(), which returns its argument.
	 */
	if (!open || open->frame != registers->rsp || (is_jump && open->action != PROBE_CALLOC))
		return;

	const struct allocator_call call = *open;
	__u64 address = is_jump ? opaque(registers->rdi) : opaque(registers->rax);
	struct memory_event event = { .address = bpf_ktime_get_ns() << 12 |
						 (bpf_get_smp_processor_id() & 0xfff),
				      .size = call.weight,
				      .action = MEMORY_ALLOCATE,
				      .is_estimate = call.weight != call.size };

	bpf_map_delete_elem(&allocator_calls, &thread);
	if (call.action == PROBE_POSIX_MEMALIGN)
		address = (int)address ? 0 : user_word(call.argument);
	if (call.old_block && !address && call.size)
		keep_block(process, call.argument, call.old_block);
	else
		report_free(process, call.old_block);
	if (address && call.weight && keep_block(process, address, event.address) &&
	    !send_acquisition(process.target, EVENT_HEAP, &event))
		__sync_fetch_and_add(&process.counts->lost, 1);
}

static __always_inline int on_probe(const struct pt_regs *registers, __u64 cookie)
{
	union probe_role role = { cookie };
	struct probed process = { .target = current_target() };

	if (!process.target || role.action == PROBE_NOTHING ||
	    !(process.counts = bpf_map_lookup_elem(&heap_counts, &process.target->pid)))
		return 0;
	if (role.action == PROBE_LEAVE || role.action == PROBE_JUMP_AWAY) {
		leave(process, registers, role.action == PROBE_JUMP_AWAY);
		return 0;
	}
	__sync_fetch_and_add(&process.counts->calls, 1);
	if (role.action == PROBE_FREE)
		report_free(process, take_block(process, registers->rdi));
	else
		enter(process, registers, role);
	return 0;
}
