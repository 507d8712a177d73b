/* SPDX-License-Identifier: GPL-2.0-or-later */
/* probe_events.h - what the uprobes' program and the collector share. */
#pragma once

#include "events.h"

#define HANDLE_RING_BYTES (2U << 20)
#define NAME_BYTES_MAX 4096
#define LAUNCH_DIMENSIONS_MAX 3

/* What a probed function does. A handle stands for a kernel, a queue or a device. */
enum probe_action {
	PROBE_NOTHING,
	PROBE_OPENCL_RANGE,
	PROBE_OPENCL_TASK,
	PROBE_RETAIN,  /* its first argument */
	PROBE_RELEASE, /* likewise */
	/* These three are known only when they have returned. */
	PROBE_CREATE, /* returns a handle, whose name is the argument */
	PROBE_DERIVE, /* returns a handle, which goes by the name of the handle in the argument */
	PROBE_QUERY,  /* (handle, parameter, ...) returns 0, with the name in the argument */
	PROBE_RETURN, /* no function, but a place to which one returns */
	/* An allocator's. The argument is the size. */
	PROBE_MALLOC,
	PROBE_CALLOC,
	PROBE_REALLOC,
	PROBE_POSIX_MEMALIGN,
	PROBE_FREE,
	PROBE_LEAVE,	 /* no function, but an instruction that returns from one */
	PROBE_JUMP_AWAY, /* likewise, one that jumps to another file */
};

/* A probe's cookie. */
union probe_role {
	__u64 cookie;
	struct {
		__u8 action;
		__u8 argument; /* from 0 to 3 */
		__u16 runtime; /* its index in the collector's table */
		__u32 parameter;
	};
};

/* Where the kernel has no cookies, a map holds them under this key. */
struct traced_probe {
	__u32 event_id, offset;
};

/* Running totals of a probed process, by its pid. The collector adds and deletes the entries. */
struct probe_losses {
	__u64 launches, handle_events;
};

/* The detail of an EVENT_LAUNCH. */
struct launch {
	__u64 kernel, queue;
	__u64 global[LAUNCH_DIMENSIONS_MAX], group[LAUNCH_DIMENSIONS_MAX];
	__u64 handle_events_lost;
	__u8 dimensions; /* 0 if the sizes could not be read */
	__u8 has_group;
	__u16 runtime;
};

/* Its kind is an enum probe_action. After a creation or a query, a name fills the rest. */
struct handle_event {
	struct event_header header;
	__u64 handle_events_lost;
	__u64 handle, source;
};
