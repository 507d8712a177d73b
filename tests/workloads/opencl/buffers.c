/* buffers - OpenCL objects that have memory of their own, and some that have not. */
#include "session.h"

#define MIB ((size_t)1 << 20)

static cl_context context;

FRAME void pass_through(void)
{
	for (int i = 0; i < 3; i++)
		clReleaseMemObject(
			clCreateBuffer(context, CL_MEM_READ_WRITE, 32 * MIB, NULL, NULL));
}

FRAME cl_mem keep(void)
{
	return clCreateBuffer(context, CL_MEM_READ_WRITE, 48 * MIB, NULL, NULL);
}

FRAME void hold_briefly(void)
{
	clSVMFree(context, clSVMAlloc(context, CL_MEM_READ_WRITE, 16 * MIB, 0));
}

FRAME void take_nothing_new(cl_mem whole)
{
	static char own[MIB];
	cl_buffer_region part = { 0, MIB };

	if (!clCreateSubBuffer(whole, CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION, &part,
			       NULL) ||
	    !clCreateBuffer(context, CL_MEM_USE_HOST_PTR, sizeof(own), own, NULL) ||
	    clCreateBuffer(context, CL_MEM_READ_WRITE, SIZE_MAX / 4, NULL, NULL))
		abort();
}

int main(void)
{
	cl_platform_id platform;
	cl_device_id device;

	if (clGetPlatformIDs(1, &platform, NULL) ||
	    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
		return 1;
	context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
	pass_through();

	cl_mem kept = keep();

	clRetainMemObject(kept);
	clReleaseMemObject(kept);
	hold_briefly();
	take_nothing_new(kept);
	return 0;
}
