/* opencl_kernels.c - kernel launches, and the calls that foretell where they will come from. */
#include <stdlib.h>

#include "agent/opencl.h"
#include "agent/sycl_range.h"

#define SHORT_NAME_SIZE 256

struct kernel_name {
	char short_text[SHORT_NAME_SIZE];
	char *long_text;
};

/* Asked at each launch, since a handle may by now be that of another kernel. */
static const char *read_name(cl_kernel kernel, struct kernel_name *name)
{
	size_t size;

	if (opencl_next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size))
		return OPENCL_UNKNOWN;

	char *text =
		size < SHORT_NAME_SIZE ? name->short_text : (name->long_text = malloc(size + 1));

	if (!text || opencl_next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, size, text, NULL))
		return OPENCL_UNKNOWN;
	text[size] = '\0';
	return text;
}

/* After these, the driver may have found the kernel to be freed memory, or not have looked. */
static bool may_be_no_kernel(cl_int status)
{
	return status == CL_INVALID_KERNEL || status == CL_INVALID_COMMAND_QUEUE;
}

static uint32_t copy_sizes(uint64_t *copy, const size_t *sizes, cl_uint dimensions)
{
	if (!sizes || dimensions > AGENT_MAX_DIMENSIONS)
		return 0;
	for (cl_uint i = 0; i < dimensions; i++)
		copy[i] = sizes[i];
	return dimensions;
}

static cl_int end_launch(struct opencl_command *command, cl_int status, cl_kernel kernel,
			 cl_uint dimensions, const size_t *global, const size_t *local)
{
	KEEP_ERRNO;
	struct operation launch = { .name = OPENCL_UNKNOWN, .direction = AGENT_KERNEL };
	struct kernel_name name;

	if (!command->call_ns)
		return status;
	name.long_text = NULL;
	if (!may_be_no_kernel(status))
		launch.name = read_name(kernel, &name);
	launch.shape.global_dimensions = copy_sizes(launch.shape.global, global, dimensions);
	launch.shape.group_dimensions = copy_sizes(launch.shape.group, local, dimensions);
	sycl_find_range(kernel, launch.name, &launch.shape, SYCL_DIMENSIONS_AS_PASSED);
	opencl_command_end(command, status, launch);
	free(name.long_text);
	return status;
}

static cl_int enqueue_range(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
			    const size_t *offset, const size_t *global, const size_t *local,
			    cl_uint wait_count, const cl_event *waits, cl_event *event)
{
	OPENCL_COMMAND(command, queue, CL_FALSE, event);
	cl_int status = opencl_next.clEnqueueNDRangeKernel(
		queue, kernel, dimensions, offset, global, local, wait_count, waits, command.event);

	return end_launch(&command, status, kernel, dimensions, global, local);
}

static cl_int enqueue_task(cl_command_queue queue, cl_kernel kernel, cl_uint wait_count,
			   const cl_event *waits, cl_event *event)
{
	static const size_t one = 1;
	OPENCL_COMMAND(command, queue, CL_FALSE, event);
	cl_int status = opencl_next.clEnqueueTask(queue, kernel, wait_count, waits, command.event);

	return end_launch(&command, status, kernel, 1, &one, &one);
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
	cl_int status = opencl_next.clSetKernelArg(kernel, index, size, value);

	if (index == 0 && status == CL_SUCCESS)
		sycl_note_first_argument(kernel, value, size);
	return status;
}

static void warm_up(struct caller caller)
{
	KEEP_ERRNO;

	agent_warm_up(&caller);
}

static cl_int build_program(cl_program program, cl_uint device_count, const cl_device_id *devices,
			    const char *options, void(CL_CALLBACK *notify)(cl_program, void *),
			    void *data)
{
	warm_up(CALLER());
	return opencl_next.clBuildProgram(program, device_count, devices, options, notify, data);
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *status)
{
	warm_up(CALLER());
	return opencl_next.clCreateKernel(program, name, status);
}

void opencl_hook_kernels(cl_icd_dispatch *hooks)
{
	hooks->clEnqueueNDRangeKernel = enqueue_range;
	hooks->clEnqueueTask = enqueue_task;
	hooks->clSetKernelArg = set_argument;
	hooks->clBuildProgram = build_program;
	hooks->clCreateKernel = create_kernel;
}
