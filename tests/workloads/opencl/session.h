/* session.h - a context on PoCL, and the few kernels that all these programs share. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#include "spin.h"

#define SESSION_DEVICES_MAX 4
#define SESSION_BUFFER_BYTES (1 << 20)

/* A name of 640 characters. PoCL can make such a kernel, but aborts if it has to run it. */
#define PASTE_TWICE(word) word##word
#define TWICE(word) PASTE_TWICE(word)
#define QUOTE(word) #word
#define TEXT_OF(word) QUOTE(word)
#define LONG_KERNEL TEXT_OF(TWICE(TWICE(TWICE(TWICE(TWICE(TWICE(TWICE(long_))))))))

#define CHECK(call) check_status(call, #call)

struct session {
	cl_platform_id platform;
	cl_device_id devices[SESSION_DEVICES_MAX];
	cl_uint device_count;
	cl_context context;
	cl_program program;
	cl_mem buffer;
};

static inline void check_status(cl_int status, const char *what)
{
	if (status == CL_SUCCESS)
		return;
	fprintf(stderr, "%s gave %d\n", what, status);
	exit(1);
}

static inline cl_platform_id find_pocl(void)
{
	cl_platform_id platforms[16];
	cl_uint count;

	CHECK(clGetPlatformIDs(16, platforms, &count));
	for (cl_uint i = 0; i < count && i < 16; i++) {
		char name[256] = "";

		clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof(name), name, NULL);
		if (__builtin_strcmp(name, "Portable Computing Language") == 0)
			return platforms[i];
	}
	CHECK(CL_INVALID_PLATFORM);
	return NULL;
}

static inline struct session open_session(void)
{
	const char *source = "kernel void brief(global uint *out) { out[0] = 1; }\n"
			     "kernel void other(global uint *out) { out[1] = 2; }\n"
			     "kernel void third(global uint *out) { out[5] = 5; }\n"
			     "kernel void gated(global uint *out) { out[2] = 3; }\n"
			     "kernel void " LONG_KERNEL "(global uint *out) { out[3] = 4; }\n"
			     "kernel void lengthy(global volatile uint *out) {\n"
			     "  for (uint i = 0; i < 4000000; i++) out[4] = out[4] * 3 + i;\n"
			     "}\n";
	struct session session = { .platform = find_pocl() };
	cl_int status;

	CHECK(clGetDeviceIDs(session.platform, CL_DEVICE_TYPE_ALL, SESSION_DEVICES_MAX,
			     session.devices, &session.device_count));
	session.context =
		clCreateContext(NULL, session.device_count, session.devices, NULL, NULL, &status);
	CHECK(status);
	session.program = clCreateProgramWithSource(session.context, 1, &source, NULL, &status);
	CHECK(status);
	CHECK(clBuildProgram(session.program, 0, NULL, NULL, NULL, NULL));
	session.buffer = clCreateBuffer(session.context, 0, SESSION_BUFFER_BYTES, NULL, &status);
	CHECK(status);
	return session;
}

static inline cl_command_queue open_queue(const struct session *session, cl_uint device,
					  cl_command_queue_properties properties)
{
	cl_int status;
	cl_command_queue queue = clCreateCommandQueue(session->context, session->devices[device],
						      properties, &status);

	CHECK(status);
	return queue;
}

static inline cl_kernel open_kernel(const struct session *session, const char *name)
{
	cl_int status;
	cl_kernel kernel = clCreateKernel(session->program, name, &status);

	CHECK(status);
	CHECK(clSetKernelArg(kernel, 0, sizeof(cl_mem), &session->buffer));
	return kernel;
}

/* One work-item, launched straight from the calling function. */
ALWAYS_INLINE void launch(cl_command_queue queue, cl_kernel kernel, const cl_event *after,
			  cl_event *event)
{
	const size_t one = 1;

	CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, after != NULL, after,
				     event));
}
