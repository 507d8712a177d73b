/* on_opencl.c - DPC++'s calls for some of kernels.cpp, for PoCL, on which DPC++ cannot run. */
#include "opencl/session.h"

#define WRAPPED(name) "_ZTSN4sycl3_V16detail19__pf_kernel_wrapperI" name "EE"
#define GRID "_ZTS6Grid2D"
#define PRIME "_ZTS5Prime"

struct range {
	cl_ulong along[2];
};

static void launch_as(cl_command_queue queue, cl_program program, const char *name,
		      cl_uint dimensions, const size_t *global, struct range first_argument)
{
	cl_int status;
	cl_kernel kernel = clCreateKernel(program, name, &status);

	CHECK(status);
	CHECK(clSetKernelArg(kernel, 0, sizeof(first_argument), &first_argument));
	CHECK(clEnqueueNDRangeKernel(queue, kernel, dimensions, NULL, global, NULL, 0, NULL, NULL));
	CHECK(clFinish(queue));
	CHECK(clReleaseKernel(kernel));
}

int main(void)
{
	const char *source = "#define KERNEL(name) kernel void name(ulong2 range) {}\n"
			     "KERNEL(" GRID ") KERNEL(" PRIME ") KERNEL(" WRAPPED("5Prime") ")";
	struct session session = open_session();
	cl_command_queue queue = open_queue(&session, 0, 0);
	cl_program program = clCreateProgramWithSource(session.context, 1, &source, NULL, NULL);

	CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
	launch_as(queue, program, GRID, 2, (size_t[]){ 32, 64 }, (struct range){ { 5, 5 } });
	launch_as(queue, program, PRIME, 1, (size_t[]){ 1021 }, (struct range){ { 1000 } });
	launch_as(queue, program, WRAPPED("5Prime"), 1, (size_t[]){ 1056 },
		  (struct range){ { 1031, 1 } });
	launch_as(queue, program, WRAPPED("5Prime"), 2, (size_t[]){ 7, 1056 },
		  (struct range){ { 1031, 7 } });
	return 0;
}
