// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * drivers.bpf.c - report the steps of GPU jobs. The collector joins them.
 *
 * It is loaded once for each driver, with that driver's programs and the places of their fields.
 * No type of a module is needed. The runs and ends of strangers' jobs are sent too, without a pid,
 * since a job starts when the one before it on the ring ends.
 */
#include <asm-generic/errno.h>

#include "driver_buffers.h"
#include "driver_event.h"

char LICENSE[] SEC("license") = "GPL";

#define CONTEXT_SLOTS 65536
/* The flags of xe's own queues and of those that bind memory have moved, within these bits. */
#define XE_QUEUE_NOT_OF_USER 0x1f

struct dma_fence {
	void *lock;
	__u64 context, seqno;
	int error;
} RELOCATED;

/* Most fences belong to no job. This lets a few of those through, but can neither fill nor leak. */
struct job_contexts {
	bool has_had_job[CONTEXT_SLOTS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct job_contexts);
} job_contexts SEC(".maps");

/* The walker leaves no room for it on the stack. Tracepoints' programs do not nest. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct driver_submission);
} submissions SEC(".maps");

static __always_inline void read_name(char *name, void *record, enum driver_side side,
				      enum driver_field field)
{
	__u64 value = number(record, side, field);

	if (places[side][field].is_data_loc)
		bpf_probe_read_kernel_str(name, DRIVER_NAME_BYTES, (char *)record + (__u16)value);
	else if (value)
		bpf_probe_read_kernel_str(name, DRIVER_NAME_BYTES, (char *)value);
}

static __always_inline __u64 fence_key(__u32 context, __u32 seqno)
{
	return (__u64)context << 32 | seqno;
}

static __always_inline __u64 key_of(struct dma_fence *fence)
{
	return fence_key(BPF_CORE_READ(fence, context), BPF_CORE_READ(fence, seqno));
}

static __always_inline __u64 fence_in(void *record, enum driver_side side)
{
	if (has_field(side, FIELD_FENCE))
		return key_of((struct dma_fence *)number(record, side, FIELD_FENCE));
	return fence_key(number(record, side, FIELD_CONTEXT), number(record, side, FIELD_SEQNO));
}

static __always_inline bool *context_slot(__u64 fence)
{
	struct job_contexts *contexts = only_value(&job_contexts);

	return contexts ? &contexts->has_had_job[at_most((__u16)(fence >> 32), CONTEXT_SLOTS - 1)]
			: NULL;
}

static __always_inline __u64 watch(__u64 fence)
{
	bool *has_had_job = context_slot(fence);

	if (has_had_job && !*has_had_job)
		*has_had_job = true;
	return fence;
}

__noinline int fill_submission(__u64 kind, __u64 fence, __u64 device)
{
	struct driver_submission *submission = only_value(&submissions);

	if (submission)
		*submission = (struct driver_submission){ .event = new_event(kind, watch(fence)),
							  .major = kernel_major(device),
							  .minor = kernel_minor(device) };
	return 0;
}

static __always_inline int send_submission(void *record, enum driver_event_kind kind)
{
	const struct target *target = current_target();

	if (!target)
		return PASS_ON;

	__u32 device = device_of_ioctl();
	struct driver_submission *submission = only_value(&submissions);

	if (!device || !submission)
		return PASS_ON;
	fill_submission(kind, fence_in(record, SIDE_SUBMIT), device);
	submission->engine_class = number(record, SIDE_SUBMIT, FIELD_CLASS);
	submission->engine_instance = number(record, SIDE_SUBMIT, FIELD_INSTANCE);
	read_name(submission->ring_name, record, SIDE_SUBMIT, FIELD_RING_NAME);
	read_name(submission->device, record, SIDE_SUBMIT, FIELD_DEVICE);
	if (send_stack_event(target, EVENT_DRIVER_SUBMIT, submission, sizeof(*submission)))
		return PASS_ON;

	struct driver_losses *losses = only_value(&driver_losses);

	if (losses)
		__sync_fetch_and_add(&losses->submissions, 1);
	return PASS_ON;
}

static __always_inline __u64 mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

static __always_inline __u64 mix_name(__u64 hash, void *record, enum driver_field field)
{
	__u64 words[DRIVER_NAME_BYTES / sizeof(__u64)] = { 0 };

	read_name((char *)words, record, SIDE_RUN, field);
	for (__u32 i = 0; i < sizeof(words) / sizeof(*words); i++)
		hash = mix(hash, words[i]);
	return hash;
}

/*
 * Before Linux 6.17 a record names no device, and every GPU has the same ring names. In those
 * kernels the word before a scheduler fence's lock points to its scheduler.
 */
static __always_inline __u64 scheduler_ring(void *record)
{
	__u64 scheduler = 0;

	if (has_field(SIDE_RUN, FIELD_FENCE)) {
		struct dma_fence *fence = (struct dma_fence *)number(record, SIDE_RUN, FIELD_FENCE);

		bpf_probe_read_kernel(&scheduler, sizeof(scheduler),
				      (__u64 *)BPF_CORE_READ(fence, lock) - 1);
	}
	return mix_name(mix_name(scheduler, record, FIELD_DEVICE), record, FIELD_RING_NAME);
}

SEC("tracepoint")
int scheduler_submit(void *record)
{
	return send_submission(record, DRIVER_SUBMITTED);
}

SEC("tracepoint")
int scheduler_run(void *record)
{
	struct driver_event event = new_event(DRIVER_RUN, watch(fence_in(record, SIDE_RUN)));

	event.ring = scheduler_ring(record);
	event.jobs_on_ring = number(record, SIDE_RUN, FIELD_JOBS_ON_RING);
	return send(event);
}

SEC("tracepoint")
int amdgpu_submit(void *record)
{
	if (!current_target())
		return PASS_ON;
	return send(new_event(DRIVER_AMDGPU_USERS, watch(fence_in(record, SIDE_SUBMIT))));
}

SEC("tracepoint")
int amdgpu_run(void *record)
{
	return send(new_event(DRIVER_AMDGPU_RUN, fence_in(record, SIDE_RUN)));
}

SEC("tracepoint")
int xe_submit(void *record)
{
	bool is_own = number(record, SIDE_SUBMIT, FIELD_FLAGS) & XE_QUEUE_NOT_OF_USER;

	if (!current_target() || !device_of_ioctl())
		return PASS_ON;
	return send(
		new_event(is_own ? DRIVER_XE_OWN : DRIVER_XE_USERS, fence_in(record, SIDE_SUBMIT)));
}

/* xe ends the jobs of a long-running queue with this error, as it hands them to the ring. */
SEC("tracepoint")
int xe_error(void *record)
{
	if ((int)number(record, SIDE_RUN, FIELD_ERROR) != -EOPNOTSUPP)
		return PASS_ON;
	return send(new_event(DRIVER_XE_LONG_RUNNING, fence_in(record, SIDE_RUN)));
}

SEC("tracepoint")
int i915_submit(void *record)
{
	return send_submission(record, DRIVER_I915_SUBMITTED);
}

SEC("tracepoint")
int i915_run(void *record)
{
	struct driver_event event = new_event(DRIVER_I915_RUN, watch(fence_in(record, SIDE_RUN)));
	__u64 engine = number(record, SIDE_RUN, FIELD_CLASS) << 16 |
		       number(record, SIDE_RUN, FIELD_INSTANCE);

	/* Which engine takes a virtual one's request is not known. Its context runs in order. */
	if ((__u16)engine == I915_VIRTUAL_INSTANCE)
		engine |= event.fence >> 32 << 32;
	event.ring = mix(mix(1, number(record, SIDE_RUN, FIELD_DEVICE)), engine);
	return send(event);
}

/*
 * This ends every driver's jobs, also those that never ran. It is a raw tracepoint because the
 * kernel skips the other kind in an interrupt that arrives while a stack is being walked.
 */
SEC("raw_tracepoint/dma_fence_signaled")
int fence_signaled(struct bpf_raw_tracepoint_args *context)
{
	struct dma_fence *fence = (struct dma_fence *)context->args[0];
	__u64 key = key_of(fence);
	const bool *has_had_job = context_slot(key);

	if (has_had_job && *has_had_job)
		send(new_event(BPF_CORE_READ(fence, error) ? DRIVER_FAILED : DRIVER_DONE, key));
	return 0;
}
