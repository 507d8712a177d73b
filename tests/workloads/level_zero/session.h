/* session.h - what the steps of a Level Zero workload share. Any failure ends the program. */
#pragma once

#include <level_zero/ze_api.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "stand_in.h"

#define US UINT64_C(1000)
#define MS UINT64_C(1000000)
#define FOREVER UINT64_MAX
#define STEP __attribute__((noinline)) static void

#define EXPECT(condition) expect(condition, #condition)
#define CHECK(call) expect((call) == ZE_RESULT_SUCCESS, #call)

static inline void expect(bool holds, const char *text)
{
	if (holds)
		return;
	fprintf(stderr, "failed: %s\n", text);
	exit(1);
}

struct session {
	ze_driver_handle_t driver;
	ze_device_handle_t device;
	ze_context_handle_t context;
	ze_module_handle_t module;
};

struct event {
	ze_event_pool_handle_t pool;
	ze_event_handle_t handle;
};

static inline struct session open_session(uint32_t device_number)
{
	ze_context_desc_t context = { .stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC };
	ze_module_desc_t module = { .stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
				    .inputSize = 1,
				    .pInputModule = (const uint8_t *)"" };
	ze_device_handle_t devices[2];
	struct session session;

	CHECK(zeInit(0));
	CHECK(zeDriverGet(&(uint32_t){ 1 }, &session.driver));
	CHECK(zeDeviceGet(session.driver, &(uint32_t){ 2 }, devices));
	session.device = devices[device_number];
	CHECK(zeContextCreate(session.driver, &context, &session.context));
	CHECK(zeModuleCreate(session.context, session.device, &module, &session.module, NULL));
	return session;
}

static inline void close_session(const struct session *session)
{
	CHECK(zeModuleDestroy(session->module));
	CHECK(zeContextDestroy(session->context));
}

static inline ze_kernel_handle_t new_kernel(const struct session *session, const char *name,
					    uint64_t duration_ns, uint32_t group_x,
					    uint32_t group_y)
{
	ze_kernel_desc_t description = { .stype = ZE_STRUCTURE_TYPE_KERNEL_DESC,
					 .pKernelName = name };
	ze_kernel_handle_t kernel;

	CHECK(zeKernelCreate(session->module, &description, &kernel));
	CHECK(zeKernelSetGroupSize(kernel, group_x, group_y, 1));
	CHECK(zeKernelSetArgumentValue(kernel, DURATION_ARGUMENT, sizeof(duration_ns),
				       &duration_ns));
	return kernel;
}

static inline struct event new_extended_event(const struct session *session,
					      ze_event_pool_flags_t flags, const void *extension)
{
	const ze_event_pool_desc_t pool = { .stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
					    .pNext = extension,
					    .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE | flags,
					    .count = 1 };
	ze_event_desc_t description = { .stype = ZE_STRUCTURE_TYPE_EVENT_DESC };
	struct event event;

	CHECK(zeEventPoolCreate(session->context, &pool, 0, NULL, &event.pool));
	EXPECT(pool.flags == (ZE_EVENT_POOL_FLAG_HOST_VISIBLE | flags));
	CHECK(zeEventCreate(event.pool, &description, &event.handle));
	return event;
}

static inline struct event new_event(const struct session *session, ze_event_pool_flags_t flags)
{
	return new_extended_event(session, flags, NULL);
}

static inline void destroy_event(struct event event)
{
	CHECK(zeEventDestroy(event.handle));
	CHECK(zeEventPoolDestroy(event.pool));
}

static inline ze_command_list_handle_t new_immediate_list(const struct session *session,
							  ze_command_queue_mode_t mode)
{
	ze_command_queue_desc_t description = { .stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
						.mode = mode };
	ze_command_list_handle_t list;

	CHECK(zeCommandListCreateImmediate(session->context, session->device, &description, &list));
	return list;
}

static inline ze_command_list_handle_t new_list(const struct session *session)
{
	ze_command_list_desc_t description = { .stype = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC };
	ze_command_list_handle_t list;

	CHECK(zeCommandListCreate(session->context, session->device, &description, &list));
	return list;
}

static inline ze_command_queue_handle_t new_queue(const struct session *session)
{
	ze_command_queue_desc_t description = { .stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC };
	ze_command_queue_handle_t queue;

	CHECK(zeCommandQueueCreate(session->context, session->device, &description, &queue));
	return queue;
}

/* Macros, so that the step itself is the caller. */
#define LAUNCH(list, kernel, groups_x, groups_y, signal) \
	CHECK(zeCommandListAppendLaunchKernel(           \
		list, kernel, &(ze_group_count_t){ groups_x, groups_y, 1 }, signal, 0, NULL))

#define DRAIN(session, list)                                                  \
	do {                                                                  \
		struct event end = new_event(session, 0);                     \
		CHECK(zeCommandListAppendBarrier(list, end.handle, 0, NULL)); \
		CHECK(zeEventHostSynchronize(end.handle, FOREVER));           \
		destroy_event(end);                                           \
	} while (0)
