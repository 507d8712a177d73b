/* SPDX-License-Identifier: GPL-2.0-or-later */
/* driver_event.h - read a GPU driver's tracepoint, and send what has no stack. */
#pragma once

#include "driver_events.h"
#include "stack_event.h"

/* Returning 0 would hide the event from perf, for everyone. */
#define PASS_ON 1
#define DRM_IOCTL_TYPE 'd'
#define DRM_IOCTL_IMPORT 0x2e
/* x86-64 */
#define IOCTL_CALL 16
#define IOCTL_CALL_32 54

struct inode {
	__u32 i_rdev;
} RELOCATED;

struct file {
	struct inode *f_inode;
} RELOCATED;

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
} RELOCATED;

struct files_struct {
	struct fdtable *fdt;
} RELOCATED;

struct task_struct___with_files {
	struct files_struct *files;
} RELOCATED;

const volatile struct field_place places[SIDE_COUNT][FIELD_COUNT];

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, DRIVER_RING_BYTES);
} driver_ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct driver_losses);
} driver_losses SEC(".maps");

static __always_inline void *only_value(void *map)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(map, &zero);
}

static __always_inline bool has_field(enum driver_side side, enum driver_field field)
{
	return places[side][field].size;
}

static __always_inline __u64 number(void *record, enum driver_side side, enum driver_field field)
{
	__u64 value = 0;

	bpf_probe_read_kernel(&value, at_most(places[side][field].size, sizeof(value)),
			      (char *)record + places[side][field].offset);
	return value;
}

static __always_inline struct driver_event new_event(enum driver_event_kind kind, __u64 fence)
{
	const struct driver_losses *losses = only_value(&driver_losses);

	return (struct driver_event){ .time_ns = bpf_ktime_get_ns(),
				      .fence = fence,
				      .thread = bpf_get_current_pid_tgid(),
				      .lost_events = losses ? losses->events : 0,
				      .kind = kind };
}

static __always_inline int send(struct driver_event event)
{
	struct driver_losses *losses = only_value(&driver_losses);
	bool is_urgent = bpf_ringbuf_query(&driver_ring, BPF_RB_AVAIL_DATA) > DRIVER_RING_BYTES / 4;

	if (bpf_ringbuf_output(&driver_ring, &event, sizeof(event),
			       is_urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) &&
	    losses)
		__sync_fetch_and_add(&losses->events, 1);
	return PASS_ON;
}

/*
 * The device of the DRM ioctl that this thread is in, or 0. What a driver does anywhere else,
 * as in a page fault, an exit, a call to /dev/kfd or the import of a buffer, is its own.
 */
__noinline int device_of_ioctl(void)
{
	struct pt_regs registers;

	if (!read_saved_registers(&registers))
		return 0;

	/* x86-64 */
	bool is_narrow = is_32_bit(&registers);
	__u32 fd = is_narrow ? registers.rbx : registers.rdi;
	__u32 command = is_narrow ? registers.rcx : registers.rsi;
	struct fdtable *table =
		BPF_CORE_READ((struct task_struct___with_files *)current_task(), files, fdt);
	struct file *file = NULL;

	if (registers.orig_rax != (is_narrow ? IOCTL_CALL_32 : IOCTL_CALL) ||
	    (__u8)(command >> 8) != DRM_IOCTL_TYPE || (__u8)command == DRM_IOCTL_IMPORT ||
	    fd >= BPF_CORE_READ(table, max_fds))
		return 0;
	bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return BPF_CORE_READ(file, f_inode, i_rdev);
}
