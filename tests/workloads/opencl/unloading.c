/* unloading - three times over: open the OpenCL loader, write 1000 bytes, and close the loader. */
#include <dlfcn.h>

#include "session.h"

#define LOADED(function) ((__typeof__(function) *)dlsym(loader, #function))

FRAME void write_through(void *loader)
{
	static char bytes[1000];
	cl_platform_id platform;
	cl_device_id device;

	CHECK(LOADED(clGetPlatformIDs)(1, &platform, NULL));
	CHECK(LOADED(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));

	cl_context context = LOADED(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
	cl_command_queue queue = LOADED(clCreateCommandQueue)(context, device, 0, NULL);
	cl_mem buffer = LOADED(clCreateBuffer)(context, 0, sizeof(bytes), NULL, NULL);

	CHECK(LOADED(clEnqueueWriteBuffer)(queue, buffer, CL_FALSE, 0, sizeof(bytes), bytes, 0,
					   NULL, NULL));
	CHECK(LOADED(clFinish)(queue));
}

int main(void)
{
	for (int round = 0; round < 3; round++) {
		void *loader = dlopen("libOpenCL.so.1", RTLD_NOW);

		if (!loader)
			abort();
		write_through(loader);
		dlclose(loader);
	}
	return 0;
}
