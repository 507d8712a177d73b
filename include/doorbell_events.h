/* SPDX-License-Identifier: GPL-2.0-or-later */
/* doorbell_events.h - what the probes on AMD's HSA runtime and the collector share. */
#pragma once

#include "events.h"

#define DOORBELL_RING_BYTES (4U << 20)
#define CODE_URI_BYTES 1024
#define CODE_OBJECTS_MAX 8192
#define QUEUE_PACKETS_MAX (1U << 20)

/* Where they lie in an amd_queue_t. */
#define QUEUE_WRITE_INDEX_OFFSET 56
#define QUEUE_READ_INDEX_OFFSET 128

enum doorbell_action {
	DOORBELL_NOTHING,
	DOORBELL_STORE,	 /* (signal, value) */
	DOORBELL_FREE,	 /* (queue) */
	DOORBELL_UNLOAD, /* (executable) */
};

/* A probe's cookie. */
union doorbell_role {
	__u64 cookie;
	struct {
		__u32 action;
		__s32 to_code_list; /* from the probe to _amdgpu_r_debug; 0 if there is none */
	};
};

enum doorbell_fault {
	FAULT_NONE,
	FAULT_SIGNAL,
	FAULT_QUEUE,
	FAULT_INDEX,
	FAULT_PACKET,
};

/* A probed process, by its pid. The collector adds and deletes the entries. */
struct doorbell_process {
	__u64 admitted_ns; /* tells it from others that had its pid, or its pid and memory */
	__u64 lost_launches, unreadable_rings;
	__u32 unloads; /* after each, a kernel's address may be another's */
	__u32 fault;   /* once it is set, nothing more is reported */
};

/* The first 40 bytes of an AQL packet, as a kernel's has them. */
struct packet_head {
	__u16 header; /* its low byte is the type */
	__u16 setup;
	__u16 group[3];
	__u16 unused;
	__u32 grid[3];
	__u32 scratch_bytes, lds_bytes;
	__u64 kernel_object;
};

/* A slot of a queue. It may be told more than once. It is the detail of an EVENT_DOORBELL. */
struct slot {
	__u64 queue, queue_id, index;
	__u64 doorbell, caller; /* the addresses that the runtime writes to and returns to */
	struct packet_head packet;
	__u32 queue_size, unloads;
	__u8 is_kernel;
	__u8 is_earlier; /* it was waiting already when the queue was first rung */
};

/* The kinds of the events in the probes' own ring. */
enum doorbell_event_kind {
	SLOT_RUNG,    /* the doorbell named it; it needs no stack, or there was no room for one */
	SLOT_COVERED, /* the doorbell named a later one */
	QUEUE_FREED,  /* of the slot only the queue is set, and its read index */
	KERNEL_FOUND,
};

struct slot_event {
	struct event_header header;
	__u32 tid, unused;
	struct slot slot;
};

/* It comes before the first slot of each kernel, and again after an unload. */
struct kernel_event {
	struct event_header header;
	__u64 kernel_object, bias, code_list;
	__u32 unloads, unused;
	char uri[CODE_URI_BYTES];
};

/* The loader's list of code objects is made like that of <link.h>. */
#define CODE_LIST_FIRST_OFFSET 8

struct code_link {
	__u64 bias, uri, dynamic, next;
};
