/*
 * amd_kernel.h - what a kernel takes of an AMD compute unit, and the occupancy that this allows.
 *
 * The agent links this too, so it uses libc alone. Any bytes may be given as a descriptor.
 */
#pragma once

#include "agent_channel.h"

/* What a dispatch packet's kernel_object points at, and a code object's symbol NAME.kd. */
struct amd_descriptor {
	uint32_t lds_bytes, scratch_bytes; /* without what a launch adds */
	uint8_t unused[36];
	uint32_t resources3, resources1, resources2;
	uint16_t properties;
	uint8_t reserved[6];
};

#define AMD_DESCRIPTOR_SUFFIX ".kd"

/* From a dispatch packet. */
struct amd_launch {
	uint64_t group_items;
	uint32_t lds_bytes, scratch_bytes;
};

struct amd_target;

/* By a name such as "gfx90a", or by a code object's e_flags. NULL for one that is not known. */
const struct amd_target *amd_target_named(const char *name);
const struct amd_target *amd_target_of_flags(uint32_t flags);

/* Registers are as allocated, and so rounded up. All is 0 without a target. */
struct agent_resources amd_kernel_resources(const struct amd_target *target,
					    const struct amd_descriptor *descriptor,
					    const struct amd_launch *launch);

/* The length of the kernel's name in a symbol's, or 0 if that is no descriptor's. */
size_t amd_kernel_name_length(const char *symbol);
