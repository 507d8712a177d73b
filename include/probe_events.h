/* SPDX-License-Identifier: GPL-2.0-or-later */
/* probe_events.h - what the uprobes' program and the collector share. */
#pragma once

#include "events.h"

#define HANDLE_RING_BYTES (2U << 20)
#define NAME_BYTES_MAX 4096
#define LAUNCH_DIMENSIONS_MAX 3
#define LAUNCH_LISTS_MAX 8

/* What a probed function does. A handle stands for a kernel, a queue, a list or a device. */
enum probe_action {
	PROBE_NOTHING,
	/* Launches. A triple is three 32-bit numbers in two registers. */
	PROBE_OPENCL_RANGE,
	PROBE_OPENCL_TASK,
	PROBE_CUDA_TRIPLES, /* (kernel, grid, block); the parameter of these four is a cuda_level */
	PROBE_CUDA_NUMBERS, /* (kernel, the same as six numbers) */
	PROBE_CUDA_CONFIGURED, /* (the address of those six, kernel) */
	PROBE_CUDA_GRAPH,      /* (graph) */
	PROBE_APPEND,	       /* (list, kernel, the address of its counts of groups) */
	PROBE_APPEND_TRIPLES,  /* (list, kernel, counts, group) */
	PROBE_APPEND_INDIRECT, /* (list, kernel), whose counts the device will read */
	PROBE_EXECUTE,	       /* (queue, count, lists) */
	/* These change what is known of a handle. */
	PROBE_RETAIN,	   /* its first argument */
	PROBE_RELEASE,	   /* likewise */
	PROBE_RESET_LIST,  /* likewise */
	PROBE_SET_GROUP,   /* (kernel, three sizes) */
	PROBE_RELEASE_ANY, /* may free any handle */
	/* These are known only when they have returned. */
	PROBE_CREATE, /* gives a handle; its name is the argument, or a field at offset parameter */
	PROBE_DERIVE, /* gives a handle, which goes by the name of the handle in the argument */
	PROBE_CREATE_LIST,	     /* likewise */
	PROBE_CREATE_IMMEDIATE_LIST, /* likewise */
	PROBE_DESCRIBE, /* (handle, ...) returns 0, with the name at offset parameter in the
			   argument */
	PROBE_QUERY,	/* (handle, parameter, ...) returns 0, with the name in the argument */
	PROBE_RETURN,	/* no function, but a place to which one returns */
	/* An allocator's. The argument is the size. */
	PROBE_MALLOC,
	PROBE_CALLOC,
	PROBE_REALLOC,
	PROBE_POSIX_MEMALIGN,
	PROBE_FREE,
	PROBE_LEAVE,	 /* no function, but an instruction that returns from one */
	PROBE_JUMP_AWAY, /* likewise, one that jumps to another file */
};

#define PROBE_IS_LAUNCH(action) ((action) >= PROBE_OPENCL_RANGE && (action) <= PROBE_EXECUTE)
#define PROBE_IS_CUDA_LAUNCH(action) \
	((action) >= PROBE_CUDA_TRIPLES && (action) <= PROBE_CUDA_GRAPH)
#define PROBE_IS_KNOWN_ON_RETURN(action) ((action) >= PROBE_CREATE && (action) <= PROBE_QUERY)

/* One launch passes through these in turn, as far as each can be probed. */
enum cuda_level {
	CUDA_FROM_STUB,
	CUDA_IN_RUNTIME,
	CUDA_IN_DRIVER,
};

/* Such a function returns 0, and puts the handle where that argument points. */
#define PROBE_OUTPUT(argument) ((argument) + 1)

/* A probe's cookie. */
union probe_role {
	__u64 cookie;
	struct {
		__u8 action;
		__u8 argument; /* from 0 to 3 */
		__u8 output;   /* 0 if a handle is the function's result */
		__u8 runtime;  /* its index in the collector's table */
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
	union {
		struct {
			/* In work-items for OpenCL, and in groups for the others. */
			__u64 global[LAUNCH_DIMENSIONS_MAX];
			__u64 group[LAUNCH_DIMENSIONS_MAX];
			__u64 callers[2]; /* return addresses; the second may be anything */
		};
		__u64 lists[LAUNCH_LISTS_MAX];
	};
	__u64 handle_events_lost;
	__u8 dimensions; /* 0 if the sizes could not be read */
	__u8 has_group;
	__u8 runtime, action, level, list_count;
};

/* Its kind is an enum probe_action. After a creation or a query, a name fills the rest. */
struct handle_event {
	struct event_header header;
	__u64 handle_events_lost;
	__u64 handle, source;
	__u32 group[LAUNCH_DIMENSIONS_MAX];
};
