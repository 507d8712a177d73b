/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * driver_buffers.h - the programs of drivers.bpf.c that report GPU buffers.
 *
 * amdgpu has no event for a buffer's end, xe none for either end, and KFD none at all. So kprobes
 * on DRM's own code and on KFD's two handlers fill in. A buffer often ends in a kernel thread.
 */
#pragma once

#include "driver_event.h"
#include "memory_event.h"

#define GPU_PAGE_BYTES 4096
/* As the only domain, it marks the program's own memory, or another device's. */
#define AMDGPU_DOMAIN_CPU 1

/* As in linux/kfd_ioctl.h, which needs headers that distributions leave out. */
struct kfd_allocation {
	__u64 address, size, handle, mmap_offset;
	__u32 gpu, flags;
};
#define KFD_VRAM_OR_GTT 0x3

/* By thread, the arguments that KFD is filling in. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, __u64);
	__type(value, __u64);
} kfd_calls SEC(".maps");

static __always_inline int count_buffer_unless(bool was_sent)
{
	struct driver_losses *losses = only_value(&driver_losses);

	if (!was_sent && losses)
		__sync_fetch_and_add(&losses->buffers, 1);
	return PASS_ON;
}

static __always_inline int send_buffer(__u64 name, __u64 size, __u32 device, bool is_from_core)
{
	const struct target *target = current_target();
	struct memory_event event = { name, size, .device = device, .action = MEMORY_ALLOCATE,
				      .is_from_core = is_from_core };

	return count_buffer_unless(!target || send_acquisition(target, EVENT_BUFFER, &event));
}

/* One that is made in a call to /dev/kfd is reported by that call alone. */
static __always_inline int send_drm_buffer(__u64 object, __u64 size, bool is_from_core)
{
	__u32 device = current_target() ? device_of_ioctl() : 0;

	return device ? send_buffer(object, size, device, is_from_core) : PASS_ON;
}

SEC("tracepoint")
int amdgpu_buffer(void *record)
{
	if (number(record, SIDE_SUBMIT, FIELD_FLAGS) == AMDGPU_DOMAIN_CPU)
		return PASS_ON;
	return send_drm_buffer(number(record, SIDE_SUBMIT, FIELD_OBJECT),
			       number(record, SIDE_SUBMIT, FIELD_SIZE) * GPU_PAGE_BYTES, false);
}

SEC("tracepoint")
int i915_buffer(void *record)
{
	return send_drm_buffer(number(record, SIDE_SUBMIT, FIELD_OBJECT),
			       number(record, SIDE_SUBMIT, FIELD_SIZE), false);
}

SEC("tracepoint")
int i915_buffer_end(void *record)
{
	return send(new_event(DRIVER_BUFFER_GONE, number(record, SIDE_RUN, FIELD_OBJECT)));
}

/* x86-64, as all below: drm_gem_private_object_init(device, object, size) */
SEC("kprobe")
int gem_buffer(struct pt_regs *registers)
{
	return send_drm_buffer(registers->rsi, registers->rdx, true);
}

SEC("kprobe")
int gem_buffer_end(struct pt_regs *registers)
{
	return send(new_event(DRIVER_BUFFER_GONE, registers->rdi));
}

/* KFD's handlers take (file, process, arguments). Threads that wait in its ioctls are not held. */
SEC("kprobe")
int kfd_allocating(struct pt_regs *registers)
{
	__u64 thread = bpf_get_current_pid_tgid(), arguments = registers->rdx;

	if (current_target())
		bpf_map_update_elem(&kfd_calls, &thread, &arguments, BPF_ANY);
	return PASS_ON;
}

SEC("kprobe")
int kfd_allocated(struct pt_regs *registers)
{
	__u64 thread = bpf_get_current_pid_tgid();
	const __u64 *place = bpf_map_lookup_elem(&kfd_calls, &thread);
	struct kfd_allocation arguments = { 0 };

	if (!place)
		return PASS_ON;
	bpf_probe_read_kernel(&arguments, sizeof(arguments), (void *)*place);
	bpf_map_delete_elem(&kfd_calls, &thread);
	if ((int)registers->rax || !(arguments.flags & KFD_VRAM_OR_GTT))
		return PASS_ON;
	return send_buffer(arguments.handle, arguments.size, 0, false);
}

SEC("kprobe")
int kfd_freeing(struct pt_regs *registers)
{
	const struct target *target = current_target();
	struct memory_event event = { .action = MEMORY_FREE };

	bpf_probe_read_kernel(&event.address, sizeof(event.address), (void *)registers->rdx);
	return count_buffer_unless(!target || send_release(target, EVENT_BUFFER, &event));
}
