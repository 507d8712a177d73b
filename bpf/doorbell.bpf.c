// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * doorbell.bpf.c - see each packet that a process hands to an AMD GPU.
 *
 * A thread writes packets into a queue's ring, and stores the last one's index to the queue's
 * doorbell signal. Threads that share a queue ring in any order, so a slot may be told twice here,
 * and the collector sorts out whose it is. Nothing is written to the process.
 */
#include "doorbell_code.h"
#include "stack_event.h"
#include "uprobe_cookie.h"

char LICENSE[] SEC("license") = "GPL";

#define QUEUES_MAX 4096
#define UNWRITTEN_SLOTS_MAX 4096
#define SLOTS_AT_ONCE 128
#define PACKET_BYTES 64
#define DESCRIPTOR_ALIGNMENT 64

enum {
	SIGNAL_USER = 1,
	SIGNAL_DOORBELL = -1,
	SIGNAL_LEGACY_DOORBELL = -2,
	SIGNAL_QUEUE_OFFSET = 48,
};

enum {
	PACKET_INVALID = 1,
	PACKET_KERNEL = 2,
	PACKET_LAST_TYPE = 5,
};

struct signal_head {
	__s64 kind;
	__u64 doorbell;
};

struct queue_head {
	__u32 type, features;
	__u64 ring, signal;
	__u32 size, unused;
	__u64 id;
};

/* An amd_queue_t says itself where this is. */
struct read_index {
	__u64 value;
	__u32 own_offset, unused;
};

enum slot_state {
	SLOT_READ,
	SLOT_UNWRITTEN,
	SLOT_UNREADABLE,
	SLOT_MALFORMED,
};

/* For each queue, the index after the highest that was rung. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, QUEUES_MAX);
	__type(key, struct doorbell_key);
	__type(value, __u64);
} queue_ends SEC(".maps");

/* Those that another thread had reserved, and not yet written, when a later one was rung. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, UNWRITTEN_SLOTS_MAX);
	__type(key, struct doorbell_key);
	__type(value, __u8);
} unwritten_slots SEC(".maps");

static __always_inline bool looks_like_kernel(const struct packet_head *packet)
{
	return (packet->setup & 3) && packet->group[0] && packet->kernel_object &&
	       !(packet->kernel_object % DESCRIPTOR_ALIGNMENT);
}

/*
 * Another thread's ring can have the device take a packet before its own thread rings. The device
 * then marks the header as invalid and leaves the rest, in which a barrier has no group size.
 */
static __always_inline enum slot_state read_slot(struct slot *slot, bool is_written)
{
	__u64 ring = user_word(slot->queue + __builtin_offsetof(struct queue_head, ring));
	__u64 address = ring + (slot->index & (slot->queue_size - 1)) * PACKET_BYTES;
	struct packet_head *packet = &slot->packet;
	__u16 header;

	is_written |= slot->index < user_word(slot->queue + QUEUE_READ_INDEX_OFFSET);
	/* The header is written last, and so is read first. */
	if (bpf_probe_read_user(&header, sizeof(header), (void *)address) ||
	    bpf_probe_read_user(packet, sizeof(*packet), (void *)address))
		return SLOT_UNREADABLE;

	__u8 type = header;

	if (type == PACKET_INVALID && !is_written)
		return SLOT_UNWRITTEN;
	/* A device that clears the header's whole word takes the dimensions with it. */
	if ((__u8)packet->header == PACKET_INVALID)
		packet->setup |= 3;
	if (type > PACKET_LAST_TYPE || (type == PACKET_KERNEL && !looks_like_kernel(packet)))
		return SLOT_MALFORMED;
	slot->is_kernel =
		type == PACKET_KERNEL || (type == PACKET_INVALID && looks_like_kernel(packet));
	return SLOT_READ;
}

static __always_inline bool send_slot(const struct target *target, enum doorbell_event_kind kind,
				      const struct slot *slot, bool is_urgent)
{
	struct slot_event *event = bpf_ringbuf_reserve(&doorbell_ring, sizeof(*event), 0);

	if (!event)
		return false;
	event->header = new_header(0, target->pid);
	event->header.kind = kind;
	event->tid = own_tid(target);
	bpf_probe_read_kernel(&event->slot, sizeof(*slot), slot);
	is_urgent |= bpf_ringbuf_query(&doorbell_ring, BPF_RB_AVAIL_DATA) > DOORBELL_RING_BYTES / 4;
	bpf_ringbuf_submit(event, is_urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
	return true;
}

/* A ring in progress, by its thread. The stack has no room for it beside a walk. */
struct ringing {
	struct slot slot, covered;
	__u64 first_new; /* no ring has covered the slots from here on */
	__u64 code_list;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, QUEUES_MAX);
	__type(key, __u64);
	__type(value, struct ringing);
} ringings SEC(".maps");

static __always_inline struct ringing *own_ringing(void)
{
	static const struct ringing fresh;
	__u64 thread = bpf_get_current_pid_tgid();
	struct ringing *ringing = bpf_map_lookup_elem(&ringings, &thread);

	if (ringing)
		return ringing;
	bpf_map_update_elem(&ringings, &thread, &fresh, BPF_NOEXIST);
	return bpf_map_lookup_elem(&ringings, &thread);
}

/* False if it is known to have been told, and so are those before it. */
__noinline int cover_slot(__u64 index)
{
	const struct target *target = current_target();
	struct doorbell_process *process = process_of(target);
	struct ringing *ringing = own_ringing();

	if (!target || !process || !ringing)
		return false;

	struct slot *slot = &ringing->covered;
	struct doorbell_key key = { process->admitted_ns, slot->queue, index };

	if (index < ringing->first_new && bpf_map_delete_elem(&unwritten_slots, &key))
		return false;
	slot->index = index;

	enum slot_state state = read_slot(slot, false);

	if (state == SLOT_UNWRITTEN)
		bpf_map_update_elem(&unwritten_slots, &key, &(__u8){ 1 }, BPF_ANY);
	else if (state == SLOT_UNREADABLE)
		__sync_fetch_and_add(&process->unreadable_rings, 1);
	else if (state == SLOT_MALFORMED)
		process->fault = FAULT_PACKET;
	if (state != SLOT_READ || !slot->is_kernel)
		return !process->fault;
	introduce_kernel(slot->packet.kernel_object, ringing->code_list, slot->unloads);
	if (!send_slot(target, SLOT_COVERED, slot, false))
		__sync_fetch_and_add(&process->lost_launches, 1);
	return true;
}

/* These two go backwards from end. They return where to go on, or 0. */
__noinline __u64 cover_some_slots(__u64 end)
{
	for (int i = 0; i < SLOTS_AT_ONCE && end; i++)
		if (!cover_slot(--end))
			return 0;
	return end;
}

__noinline __u64 cover_slots(__u64 end)
{
	for (int i = 0; i < SLOTS_AT_ONCE && end; i++)
		end = cover_some_slots(end);
	return end;
}

/* Fills in the slot's queue and index. False if this is no ring to report. */
static __always_inline bool read_queue(struct doorbell_process *process, __u64 signal,
				       struct slot *slot, __u64 *read_index)
{
	struct queue_head queue;
	struct read_index read;

	slot->queue = user_word(signal + SIGNAL_QUEUE_OFFSET);
	if (slot->queue && (bpf_probe_read_user(&queue, sizeof(queue), (void *)slot->queue) ||
			    bpf_probe_read_user(&read, sizeof(read),
						(void *)slot->queue + QUEUE_READ_INDEX_OFFSET))) {
		__sync_fetch_and_add(&process->unreadable_rings, 1);
		return false;
	}
	if (!slot->queue || queue.signal != signal || read.own_offset != QUEUE_READ_INDEX_OFFSET ||
	    queue.size - 1 >= QUEUE_PACKETS_MAX || queue.size & (queue.size - 1) ||
	    queue.ring % PACKET_BYTES) {
		process->fault = FAULT_QUEUE;
		return false;
	}

	__u64 write_index = user_word(slot->queue + QUEUE_WRITE_INDEX_OFFSET);

	if (slot->index > write_index || read.value > write_index) {
		process->fault = FAULT_INDEX;
		return false;
	}
	/* Some programs ring with the write index, which the device takes as well. */
	slot->index -= slot->index == write_index;
	slot->queue_id = queue.id;
	slot->queue_size = queue.size;
	*read_index = read.value;
	/* The thread may have been held up for so long that its slot holds a later packet. */
	if (read.value > slot->index && write_index - slot->index > queue.size) {
		__sync_fetch_and_add(&process->unreadable_rings, 1);
		return false;
	}
	return write_index;
}

enum cover {
	COVERS_ONE,
	COVERS_MORE, /* or may: its stack is then wanted, whatever its own packet is */
	COVERS_FIRST,
};

/* Tells the slots before the one that is rung, as far as no other ring has. */
static __always_inline enum cover cover_earlier(const struct doorbell_process *process,
						struct ringing *ringing, __u64 read_index)
{
	struct slot *slot = &ringing->slot;
	struct doorbell_key key = { process->admitted_ns, slot->queue, slot->queue_id };
	__u64 *end = bpf_map_lookup_elem(&queue_ends, &key);
	__u64 index = slot->index, next = index + 1;

	ringing->first_new = end ? *end : read_index;
	if (index > ringing->first_new + slot->queue_size)
		ringing->first_new = index - slot->queue_size;
	if (index != ringing->first_new) {
		ringing->covered = *slot;
		ringing->covered.is_earlier = !end;
		for (__u32 i = 0; i < QUEUE_PACKETS_MAX / SLOTS_AT_ONCE / SLOTS_AT_ONCE && index;
		     i++)
			index = cover_slots(index);
	}
	/* Only now, so that a thread which rings meanwhile finds its slots either new or noted. */
	if (!end) {
		bpf_map_update_elem(&queue_ends, &key, &next, BPF_NOEXIST);
		return COVERS_FIRST;
	}
	if (next > *end)
		*end = next;
	return slot->index == ringing->first_new ? COVERS_ONE : COVERS_MORE;
}

static __always_inline void on_store(const struct target *target, struct doorbell_process *process,
				     const struct pt_regs *registers, __u64 code_list)
{
	struct signal_head signal;
	__u64 read_index;

	if (bpf_probe_read_user(&signal, sizeof(signal), (void *)registers->rdi) ||
	    signal.kind == SIGNAL_USER)
		return;
	if (signal.kind != SIGNAL_DOORBELL && signal.kind != SIGNAL_LEGACY_DOORBELL) {
		process->fault = FAULT_SIGNAL;
		return;
	}

	struct ringing *ringing = own_ringing();

	if (!ringing) {
		__sync_fetch_and_add(&process->unreadable_rings, 1);
		return;
	}

	struct slot *slot = &ringing->slot;

	ringing->code_list = code_list;
	slot->index = registers->rsi;
	slot->doorbell = signal.doorbell;
	slot->caller = user_word(registers->rsp);
	slot->unloads = process->unloads;
	if (!read_queue(process, registers->rdi, slot, &read_index))
		return;

	enum slot_state state = read_slot(slot, true);

	if (state == SLOT_UNREADABLE)
		__sync_fetch_and_add(&process->unreadable_rings, 1);
	else if (state == SLOT_MALFORMED)
		process->fault = FAULT_PACKET;
	if (state != SLOT_READ)
		return;
	if (slot->is_kernel)
		introduce_kernel(slot->packet.kernel_object, code_list, slot->unloads);

	enum cover cover = cover_earlier(process, ringing, read_index);
	bool has_stack = (slot->is_kernel || cover == COVERS_MORE) &&
			 send_stack_event(target, EVENT_DOORBELL, slot, sizeof(*slot));

	/* The sooner the collector hears of a queue, the sooner it is sampled. */
	if ((!has_stack || cover == COVERS_FIRST) &&
	    !send_slot(target, SLOT_RUNG, slot, cover == COVERS_FIRST) && !has_stack &&
	    slot->is_kernel)
		__sync_fetch_and_add(&process->lost_launches, 1);
}

__noinline int on_free(__u64 queue)
{
	const struct target *target = current_target();
	struct slot slot;

	__builtin_memset(&slot, 0, sizeof(slot));
	slot.queue = queue;
	slot.index = user_word(queue + QUEUE_READ_INDEX_OFFSET);
	return target && send_slot(target, QUEUE_FREED, &slot, true);
}

/* x86-64: the arguments are in rdi and rsi. */
static __always_inline int on_probe(const struct pt_regs *registers, __u64 cookie)
{
	union doorbell_role role = { cookie };
	const struct target *target = current_target();
	struct doorbell_process *process = process_of(target);

	if (!target || !process || process->fault)
		return 0;
	if (role.action == DOORBELL_STORE)
		on_store(target, process, registers,
			 role.to_code_list ? registers->rip + role.to_code_list : 0);
	else if (role.action == DOORBELL_FREE)
		on_free(registers->rdi);
	else if (role.action == DOORBELL_UNLOAD)
		__sync_fetch_and_add(&process->unloads, 1);
	return 0;
}
