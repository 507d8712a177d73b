/*
 * objects.h - what the files of the stand-in driver share.
 *
 * Entries that these headers may lack are set by their places, for loaders that have them.
 */
#pragma once

#include <level_zero/ze_ddi.h>
#include <stdlib.h>

#include "engine.h"
#include "stand_in.h"

#define DEVICE_COUNT 2
#define OK ZE_RESULT_SUCCESS

#define TABLE(name, type) \
	ze_result_t zeGet##name##ProcAddrTable(ze_api_version_t version, type *table)

struct _ze_device_handle_t {
	uint32_t bus;
};

struct _ze_context_handle_t {
	long objects;
	LIST_HEAD(, block) blocks;
};

struct _ze_kernel_handle_t {
	char *name;
	bool is_sycl;
	uint64_t duration_ns;
};

struct _ze_fence_handle_t {
	struct _ze_event_handle_t event;
};

extern struct _ze_device_handle_t stand_in_devices[DEVICE_COUNT];

static inline void *new_object(size_t size)
{
	void *object = calloc(1, size ?: 1);

	require(object, "there is memory");
	return object;
}

/* The extension that COUNTER_MAKER names. */
counter_maker create_counter;
