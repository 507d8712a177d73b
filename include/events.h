/* SPDX-License-Identifier: GPL-2.0-or-later */
/* events.h - what the BPF programs and the collector share: events, map values and limits. */
#pragma once

#include "stack.h"

#define TARGETS_MAX 16384
#define CPUS_PER_RING 32
#define SAMPLE_RINGS_MAX 256
#define SAMPLE_RING_BYTES (4U << 20)
#define LIFECYCLE_RING_BYTES (2U << 20)

/* A process of the job, by its id in the initial PID namespace. Only BPF writes it. */
struct target {
	__u64 epoch;	   /* the time of its fork or last exec, which names its address space */
	__u32 pid;	   /* in the collector's PID namespace, like every pid in an event */
	__u8 in_namespace; /* it sees other ids than the initial namespace does */
	__u8 exited;
	__u16 unused;
	__u64 sampled_pages; /* resident at the last sample of a fault, or 0 before the first look
			      */
	__u64 earlier_peak;  /* in pages, of the programs that it ran before this one */
	__u64 old_break;     /* during a call of brk() */
};

/* A process's mappings, by its pid. Only the collector writes it. */
struct target_space {
	__u64 epoch;
	union unwind_space space;
	__u64 is_left_out; /* it is not to be sampled */
};

enum event_kind {
	EVENT_SAMPLE,
	EVENT_STACK_PAGE,
	EVENT_FORK,
	EVENT_EXEC,
	EVENT_EXIT,
	/* These come with a stack, as a sample does. */
	EVENT_DRIVER_SUBMIT,
	EVENT_LAUNCH,
	EVENT_DOORBELL,
	EVENT_MEMORY,
	EVENT_HEAP,
	EVENT_BUFFER,
	EVENT_KIND_COUNT,
};

struct event_header {
	__u64 time_ns;
	__u32 pid;
	__u16 kind;
	__u16 cpu;
};

#define STACK_EVENT_DETAIL_BYTES 128

/*
 * Followed by the frames; then by a sample's kernel frames or another event's detail; then, if it
 * has a slice, by a struct sample_slice.
 */
struct sample_event {
	struct event_header header;
	__u32 tid; /* as the thread sees it */
	__u16 frame_count;
	__u8 kernel_frame_count;
	__u8 end; /* enum stack_end */
	char thread_name[16];
};

struct sample_slice {
	struct unwind_state resume;
	__u64 start; /* of the first page */
	__u64 page_count;
	__u64 epoch; /* the target's, in case the event that told of it was lost */
};

/* A slice's pages go ahead of their sample, with its header. A page not in memory is left out. */
struct stack_page_event {
	struct event_header header;
	__u32 index, event_kind;
	__u8 bytes[STACK_PAGE_SIZE];
};

/* Slices must never crowd out samples: they get half a ring, and a budget of pages. */
static inline __attribute__((always_inline, unused)) int
slice_is_affordable(__u64 pages, __s64 budget, __u64 ring_bytes_used)
{
	return budget >= (__s64)pages && ring_bytes_used < SAMPLE_RING_BYTES / 2;
}

struct fork_event {
	struct event_header header;
	__u32 parent_pid;
	__u32 unused;
};

#define EXEC_PATH_BYTES 1024
#define EXEC_ARGUMENT_BYTES 1024
#define EXEC_ENVIRONMENT_BYTES 4096
#define VARIABLE_BYTES 320
#define VARIABLE_NAME_BYTES 32
#define ALLOWED_VARIABLES_MAX 128
/* A variable that names a job, with its value. */
#define JOB_VARIABLE_BYTES 128

/* Followed by three runs of strings. Variables that are not allow-listed never leave the kernel. */
struct exec_event {
	struct event_header header;
	__u32 parent_pid;
	__u32 uid;
	__u16 path_size, arguments_size, environment_size;
	__u8 arguments_were_cut, is_privileged;
};

struct exit_event {
	struct event_header header;
	__u32 status; /* as wait() gives it */
	__u32 unused;
};
