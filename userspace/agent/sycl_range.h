/*
 * sycl_range.h - the range<> that a SYCL programmer wrote, from what DPC++ gives its back end.
 *
 * DPC++ reverses a range. It may also round it up, and then launches a wrapper of the kernel, whose
 * first argument starts with the range as it was. It sets that in the thread that launches.
 */
#pragma once

#include "agent_channel.h"

enum sycl_dimensions {
	SYCL_DIMENSIONS_AS_PASSED,
	SYCL_ONES_LEFT_OUT, /* at the end of the shape, which is filled up with them */
};

/* value may be NULL. */
void sycl_note_first_argument(const void *kernel, const void *value, size_t size);

/* Likewise, from a block of arguments that may have been freed, or may lie on the device. */
void sycl_note_argument_block(const void *kernel, uint64_t address);

bool sycl_is_rounded(const char *name);

/* Fills in shape->range, if this launch is of a SYCL kernel and its range is certain. */
void sycl_find_range(const void *kernel, const char *name, struct agent_shape *shape,
		     enum sycl_dimensions dimensions);
