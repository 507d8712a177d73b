/* probed_opencl.c - OpenCL is probed in the ICD loader: drivers need not export its functions. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <glib.h>

#include "collect/probed_runtime.h"

/* clCreateKernelsInProgram tells no names, and its handles were forgotten when last released. */
static const struct probed_function functions[] = {
	{ "clEnqueueNDRangeKernel", PROBE_OPENCL_RANGE, 0, 0, 0 },
	{ "clEnqueueTask", PROBE_OPENCL_TASK, 0, 0, 0 },

	{ "clReleaseKernel", PROBE_RELEASE, 0, 0, 0 },
	{ "clRetainKernel", PROBE_RETAIN, 0, 0, 0 },
	{ "clCreateKernel", PROBE_CREATE, 1, 0, 0 },
	{ "clCloneKernel", PROBE_DERIVE, 0, 0, 0 },
	{ "clGetKernelInfo", PROBE_QUERY, 3, CL_KERNEL_FUNCTION_NAME, 0 },

	/* A queue goes by the name of its device. */
	{ "clReleaseCommandQueue", PROBE_RELEASE, 0, 0, 0 },
	{ "clRetainCommandQueue", PROBE_RETAIN, 0, 0, 0 },
	{ "clCreateCommandQueue", PROBE_DERIVE, 1, 0, 0 },
	{ "clCreateCommandQueueWithProperties", PROBE_DERIVE, 1, 0, 0 },

	{ "clReleaseDevice", PROBE_RELEASE, 0, 0, 0 },
	{ "clRetainDevice", PROBE_RETAIN, 0, 0, 0 },
	{ "clGetDeviceInfo", PROBE_QUERY, 3, CL_DEVICE_NAME, 0 },
};

/* Python's wheels bring copies with names such as libOpenCL-1a2b3c4d.so.1. */
const struct probed_runtime probed_opencl = { "OpenCL", "libOpenCL", functions,
					      G_N_ELEMENTS(functions), false };
