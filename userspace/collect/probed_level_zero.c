/* probed_level_zero.c - Level Zero is probed in its loader: drivers export only their tables. */
#include <glib.h>

#include "collect/probed_runtime.h"

/* Of pKernelName in ze_kernel_desc_t, and of name in ze_device_properties_t. */
#define KERNEL_NAME_OFFSET 24
#define DEVICE_NAME_OFFSET 112

static const struct probed_function functions[] = {
	{ "zeCommandListAppendLaunchKernel", .action = PROBE_APPEND },
	{ "zeCommandListAppendLaunchCooperativeKernel", .action = PROBE_APPEND },
	{ "zeCommandListAppendLaunchKernelWithParameters", .action = PROBE_APPEND },
	{ "zeCommandListAppendLaunchKernelWithArguments", .action = PROBE_APPEND_TRIPLES },
	{ "zeCommandListAppendLaunchKernelIndirect", .action = PROBE_APPEND_INDIRECT },
	{ "zeCommandQueueExecuteCommandLists", .action = PROBE_EXECUTE },
	{ "zeCommandListImmediateAppendCommandListsExp", .action = PROBE_EXECUTE },

	{ "zeKernelCreate", PROBE_CREATE, 1, KERNEL_NAME_OFFSET, PROBE_OUTPUT(2) },
	{ "zeKernelSetGroupSize", .action = PROBE_SET_GROUP },
	{ "zeKernelDestroy", .action = PROBE_RELEASE },

	/* A list goes by the name of its device. */
	{ "zeCommandListCreate", PROBE_CREATE_LIST, 1, 0, PROBE_OUTPUT(3) },
	{ "zeCommandListCreateImmediate", PROBE_CREATE_IMMEDIATE_LIST, 1, 0, PROBE_OUTPUT(3) },
	{ "zeCommandListReset", .action = PROBE_RESET_LIST },
	{ "zeCommandListDestroy", .action = PROBE_RELEASE },
	{ "zeDeviceGetProperties", PROBE_DESCRIBE, 1, DEVICE_NAME_OFFSET, 0 },
};

const struct probed_runtime probed_level_zero = { "Level Zero", "libze_loader", functions,
						  G_N_ELEMENTS(functions), false };
