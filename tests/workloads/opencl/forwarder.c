/* libOpenCL-forwarder.so - a tracing tool that stands in front of the loader, under its name. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

cl_int clEnqueueNDRangeKernel(cl_command_queue command_queue, cl_kernel kernel, cl_uint work_dim,
			      const size_t *global_work_offset, const size_t *global_work_size,
			      const size_t *local_work_size, cl_uint num_events_in_wait_list,
			      const cl_event *event_wait_list, cl_event *event)
{
	typeof(&clEnqueueNDRangeKernel) next = dlsym(RTLD_NEXT, "clEnqueueNDRangeKernel");

	return next(command_queue, kernel, work_dim, global_work_offset, global_work_size,
		    local_work_size, num_events_in_wait_list, event_wait_list, event);
}

cl_int clEnqueueTask(cl_command_queue command_queue, cl_kernel kernel,
		     cl_uint num_events_in_wait_list, const cl_event *event_wait_list,
		     cl_event *event)
{
	const size_t one = 1;

	return clEnqueueNDRangeKernel(command_queue, kernel, 1, 0, &one, &one,
				      num_events_in_wait_list, event_wait_list, event);
}
