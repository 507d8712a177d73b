/* trial_opencl.c - launch a kernel a known number of times, on a GPU if there is one. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <glib.h>
#include <stdint.h>

#include "doctor/trial_child.h"

#define LOADER "libOpenCL.so.1"
#define PLATFORMS_MAX 16

static void *loader;

/* rankflame must start on nodes that have no loader. */
#define CL(function) ((typeof(&(function)))dlsym(loader, #function))

static cl_device_id find_device(void)
{
	static const cl_device_type types[] = { CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL };
	cl_platform_id platforms[PLATFORMS_MAX];
	cl_device_id device;
	cl_uint count;

	if (CL(clGetPlatformIDs)(PLATFORMS_MAX, platforms, &count))
		return NULL;
	for (size_t type = 0; type < G_N_ELEMENTS(types); type++)
		for (cl_uint i = 0; i < MIN(count, PLATFORMS_MAX); i++)
			if (!CL(clGetDeviceIDs)(platforms[i], types[type], 1, &device, NULL))
				return device;
	return NULL;
}

static bool went_well(const char *step, cl_int code)
{
	if (code)
		trial_tell("OpenCL" OUTCOME_BROKEN ", with error %d as it %s", code, step);
	return !code;
}

static bool make_kernel(cl_device_id device, cl_command_queue *queue, cl_kernel *kernel)
{
	const char *source = "kernel void trial(void) {}";
	cl_int code;
	cl_context context = CL(clCreateContext)(NULL, 1, &device, NULL, NULL, &code);

	if (!went_well("makes a context", code))
		return false;
	*queue = CL(clCreateCommandQueue)(context, device, 0, &code);
	if (!went_well("makes a queue", code))
		return false;

	cl_program program = CL(clCreateProgramWithSource)(context, 1, &source, NULL, &code);

	if (!went_well("builds a program",
		       code ?: CL(clBuildProgram)(program, 1, &device, NULL, NULL, NULL)))
		return false;
	*kernel = CL(clCreateKernel)(program, "trial", &code);
	return went_well("makes a kernel", code);
}

void trial_run_opencl(bool is_probed)
{
	cl_command_queue queue;
	cl_device_id device;
	cl_kernel kernel;
	char name[256] = "";
	size_t items = 1;

	if (!(loader = dlopen(LOADER, RTLD_NOW))) {
		trial_tell(OUTCOME_ABSENT LOADER);
		return;
	}
	if (!(device = find_device())) {
		trial_tell(OUTCOME_ABSENT "device that " LOADER " finds");
		return;
	}
	if (!make_kernel(device, &queue, &kernel))
		return;
	CL(clGetDeviceInfo)(device, CL_DEVICE_NAME, sizeof(name) - 1, name, NULL);
	trial_await_start(is_probed ? (void *)CL(clEnqueueNDRangeKernel) : NULL);
	for (int i = 0; i < TRIAL_LAUNCHES; i++)
		if (!went_well("launches a kernel",
			       CL(clEnqueueNDRangeKernel)(queue, kernel, 1, NULL, &items, NULL, 0,
							  NULL, NULL)))
			return;
	if (went_well("runs a kernel", CL(clFinish)(queue)))
		trial_tell(OUTCOME_RAN "%s", name);
}
