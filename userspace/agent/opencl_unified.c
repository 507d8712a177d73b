/*
 * opencl_unified.c - Intel's extension for unified shared memory, on which SYCL's pointers rest.
 *
 * Its calls bypass the loader, so a program that asks for one is given a hook. Each driver has its
 * own function, which the hook finds from the object that it is called on.
 */
#include <stdlib.h>

#include "agent/buffers.h"
#include "agent/opencl.h"
#include "agent/unified_memory.h"

typedef cl_int info_function(cl_context context, const void *address, cl_uint name, size_t room,
			     void *out, size_t *size_out);

static void *function_of_device(cl_device_id device, const char *name)
{
	cl_platform_id platform;

	if (opencl_next.clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id),
					&platform, NULL))
		return NULL;
	return opencl_next.clGetExtensionFunctionAddressForPlatform(platform, name);
}

static void *function_of_queue(cl_command_queue queue, const char *name)
{
	KEEP_ERRNO;
	cl_device_id device;

	if (opencl_next.clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &device,
					      NULL))
		return NULL;
	return function_of_device(device, name);
}

static void *function_of_context(cl_context context, const char *name)
{
	KEEP_ERRNO;
	size_t size = 0;

	if (opencl_next.clGetContextInfo(context, CL_CONTEXT_DEVICES, 0, NULL, &size) || !size)
		return NULL;

	cl_device_id *devices = malloc(size);
	void *function = NULL;

	if (devices &&
	    !opencl_next.clGetContextInfo(context, CL_CONTEXT_DEVICES, size, devices, NULL))
		function = function_of_device(devices[0], name);
	free(devices);
	return function;
}

static enum memory_home home_of(info_function *get_info, cl_context context, const void *address)
{
	cl_uint type = 0;

	get_info(context, address, CL_MEM_ALLOC_TYPE_INTEL, sizeof(type), &type, NULL);
	if (type == CL_MEM_TYPE_SHARED_INTEL)
		return HOME_SHARED;
	return type == CL_MEM_TYPE_DEVICE_INTEL ? HOME_ON_DEVICE : HOME_ON_HOST;
}

static enum agent_direction direction_of(cl_command_queue queue, const void *from, const void *to)
{
	KEEP_ERRNO;
	info_function *get_info = function_of_queue(queue, "clGetMemAllocInfoINTEL");
	cl_context context;

	if (!get_info || opencl_next.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT,
							   sizeof(cl_context), &context, NULL))
		return AGENT_SHARED_COPY;
	return direction_between(home_of(get_info, context, from), home_of(get_info, context, to));
}

/* The body of a hook for a command. The rest are its arguments up to the wait list. */
#define TRANSFER(hook, function, way, is_blocking, ...)                         \
	__typeof__(hook) *next = function_of_queue(queue, function);            \
	if (!next)                                                              \
		return CL_INVALID_COMMAND_QUEUE;                                \
	struct operation transfer = { .name = (function), .direction = (way) }; \
	OPENCL_COMMAND(command, queue, is_blocking, event);                     \
	cl_int status = next(queue, __VA_ARGS__, EVENT_ARGUMENTS);              \
	transfer.bytes = status ? 0 : size;                                     \
	return opencl_command_end(&command, status, transfer)

static cl_int copy(cl_command_queue queue, cl_bool is_blocking, void *to, const void *from,
		   size_t size, EVENT_PARAMETERS)
{
	TRANSFER(copy, "clEnqueueMemcpyINTEL", direction_of(queue, from, to), is_blocking,
		 is_blocking, to, from, size);
}

static cl_int fill(cl_command_queue queue, void *to, const void *pattern, size_t pattern_size,
		   size_t size, EVENT_PARAMETERS)
{
	TRANSFER(fill, "clEnqueueMemFillINTEL", AGENT_FILL, CL_FALSE, to, pattern, pattern_size,
		 size);
}

static cl_int set_bytes(cl_command_queue queue, void *to, cl_int value, size_t size,
			EVENT_PARAMETERS)
{
	TRANSFER(set_bytes, "clEnqueueMemsetINTEL", AGENT_FILL, CL_FALSE, to, value, size);
}

static cl_int migrate(cl_command_queue queue, const void *address, size_t size,
		      cl_mem_migration_flags flags, EVENT_PARAMETERS)
{
	TRANSFER(migrate, "clEnqueueMigrateMemINTEL", AGENT_MIGRATE, CL_FALSE, address, size,
		 flags);
}

#define ALLOCATION_PARAMETERS                                                             \
	cl_context context, cl_device_id device, const cl_ulong *properties, size_t size, \
		cl_uint alignment, cl_int *status
#define ALLOCATION_ARGUMENTS context, device, properties, size, alignment, status

static void *allocate(const char *name, struct caller caller, ALLOCATION_PARAMETERS)
{
	void *(*next)(ALLOCATION_PARAMETERS) = function_of_context(context, name);
	void *block = next ? next(ALLOCATION_ARGUMENTS) : NULL;
	KEEP_ERRNO;

	if (!next && status)
		*status = CL_INVALID_CONTEXT;
	if (block)
		buffer_report(block, size, &caller);
	return block;
}

static void *allocate_on_device(ALLOCATION_PARAMETERS)
{
	return allocate("clDeviceMemAllocINTEL", CALLER(), ALLOCATION_ARGUMENTS);
}

static void *allocate_shared(ALLOCATION_PARAMETERS)
{
	return allocate("clSharedMemAllocINTEL", CALLER(), ALLOCATION_ARGUMENTS);
}

static cl_int release(const char *name, cl_context context, void *block)
{
	cl_int (*next)(cl_context, void *) = function_of_context(context, name);

	if (!next)
		return CL_INVALID_CONTEXT;
	buffer_report_release(block);
	return next(context, block);
}

static cl_int free_now(cl_context context, void *block)
{
	return release("clMemFreeINTEL", context, block);
}

static cl_int free_when_idle(cl_context context, void *block)
{
	return release("clMemBlockingFreeINTEL", context, block);
}

static const struct {
	const char *name;
	void *hook;
} extensions[] = {
	{ "clEnqueueMemcpyINTEL", copy },
	{ "clEnqueueMemFillINTEL", fill },
	{ "clEnqueueMemsetINTEL", set_bytes },
	{ "clEnqueueMigrateMemINTEL", migrate },
	{ "clDeviceMemAllocINTEL", allocate_on_device },
	{ "clSharedMemAllocINTEL", allocate_shared },
	{ "clMemFreeINTEL", free_now },
	{ "clMemBlockingFreeINTEL", free_when_idle },
};

static void note_command_buffers(void)
{
	KEEP_ERRNO;

	agent_report_note(OPENCL_RUNTIME,
			  "the program asked for command buffers, as SYCL's graphs do. "
			  "Any work in them is unseen.");
}

static void *find_extension(cl_platform_id platform, const char *name)
{
	void *function = opencl_next.clGetExtensionFunctionAddressForPlatform(platform, name);

	if (function && !strcmp(name, "clEnqueueCommandBufferKHR"))
		note_command_buffers();
	for (size_t i = 0; function && i < sizeof(extensions) / sizeof(extensions[0]); i++)
		if (!strcmp(name, extensions[i].name))
			return extensions[i].hook;
	return function;
}

void opencl_hook_unified_memory(cl_icd_dispatch *hooks)
{
	hooks->clGetExtensionFunctionAddressForPlatform = find_extension;
}
