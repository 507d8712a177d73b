/* SPDX-License-Identifier: GPL-2.0-or-later */
/* driver_events.h - what the programs on GPU drivers' tracepoints and the collector share. */
#pragma once

#include <linux/types.h>

#define DRIVER_RING_BYTES (4U << 20)
#define DRIVER_NAME_BYTES 32
/* i915's number for the instance of an engine that stands for several. */
#define I915_VIRTUAL_INSTANCE 0xfffe

/* The fields that programs read from a tracepoint's record. Most records have few of them. */
enum driver_field {
	FIELD_FENCE,
	FIELD_CONTEXT,
	FIELD_SEQNO,
	FIELD_RING_NAME,
	FIELD_DEVICE,
	FIELD_JOBS_ON_RING,
	FIELD_CLASS,
	FIELD_INSTANCE,
	FIELD_FLAGS,
	FIELD_ERROR,
	FIELD_OBJECT,
	FIELD_SIZE,
	FIELD_COUNT,
};

/* All zeros for a field that is not there. */
struct field_place {
	__u16 offset;
	__u8 size;
	__u8 is_data_loc; /* it holds the offset of a string in the record */
};

/* Each driver has a tracepoint on either side of its queue, and of a buffer's life. */
enum driver_side {
	SIDE_SUBMIT,
	SIDE_RUN,
	SIDE_COUNT,
};

enum driver_event_kind {
	DRIVER_SUBMITTED,
	DRIVER_RUN,
	DRIVER_DONE,
	DRIVER_FAILED,
	DRIVER_I915_SUBMITTED,
	DRIVER_I915_RUN,
	DRIVER_AMDGPU_USERS, /* before the submission, and only of a user's job */
	DRIVER_AMDGPU_RUN,   /* after DRIVER_RUN, of every job of amdgpu's */
	/* These name the hardware's fence. The first two come before the thread's submission. */
	DRIVER_XE_USERS,
	DRIVER_XE_OWN,
	DRIVER_XE_LONG_RUNNING,
	DRIVER_BUFFER_GONE, /* in place of a fence, it has an address within the object */
};

struct driver_event {
	__u64 time_ns;
	__u64 fence; /* the low halves of its context and its number: addresses are reused */
	__u64 ring;  /* of a run: tells rings apart, and means nothing else */
	__u32 thread;
	__u32 lost_events; /* the running total */
	__u32 kind;
	__u32 jobs_on_ring; /* of DRIVER_RUN, with this one */
};

/* The detail of an EVENT_DRIVER_SUBMIT. */
struct driver_submission {
	struct driver_event event;
	__u32 major, minor; /* of the device file that the job came through */
	__u16 engine_class, engine_instance;
	char ring_name[DRIVER_NAME_BYTES];
	char device[DRIVER_NAME_BYTES]; /* empty if the event does not name it */
};

struct driver_losses {
	__u64 events, submissions, buffers;
};

/* The parts of a device number as the kernel keeps it. */
#define kernel_major(device) ((__u32)(device) >> 20)
#define kernel_minor(device) ((device)&0xfffff)
