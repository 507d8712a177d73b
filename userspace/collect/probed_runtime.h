/* probed_runtime.h - which functions of a GPU runtime are probed, and what each one does. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "probe_events.h"

struct probed_function {
	const char *name;
	enum probe_action action;
	__u8 argument;
	__u32 parameter;
	__u8 output;
};

struct probed_runtime {
	const char *name;
	const char *library; /* how the name of a file that exports the functions begins */
	const struct probed_function *functions;
	size_t function_count;
	bool may_be_linked_in; /* any other file may then have them, in its .symtab */
};

extern const struct probed_runtime probed_opencl, probed_cuda_runtime, probed_cuda_driver,
	probed_level_zero;
/* Any file may hold one. It is probed where its functions return, too. */
extern const struct probed_runtime probed_allocator;
