/*
 * driver.so - an OpenCL driver that runs nothing, for where PoCL is too slow or too well behaved.
 *
 * A new kernel or queue always gets the lowest free handle, a kernel may have any name, and the
 * context's callback is called from within each creation and launch.
 */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define OBJECTS 64

struct object {
	const cl_icd_dispatch *dispatch;
	unsigned int references;
	char *name;
};

static const cl_icd_dispatch dispatch;
static struct object platform = { &dispatch, 1, NULL }, device = { &dispatch, 1, NULL };
static struct object objects[OBJECTS];
static void(CL_CALLBACK *notify)(const char *, const void *, size_t, void *);

static void *new_object(const char *name, cl_int *status)
{
	struct object *object = objects;

	while (object->references)
		object++;
	free(object->name);
	*object = (struct object){ &dispatch, 1, strdup(name) };
	if (status)
		*status = CL_SUCCESS;
	return object;
}

static cl_int give_text(const char *text, size_t room, void *out, size_t *size)
{
	if (out && room <= strlen(text))
		return CL_INVALID_VALUE;
	if (out)
		memcpy(out, text, strlen(text) + 1);
	if (size)
		*size = strlen(text) + 1;
	return CL_SUCCESS;
}

static cl_int give_one(void *object, void *out, cl_uint *count)
{
	if (out)
		*(void **)out = object;
	if (count)
		*count = 1;
	return CL_SUCCESS;
}

static cl_int list_platforms(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
	return give_one(&platform, (void *)platforms, count);
}

static cl_int describe_platform(cl_platform_id self, cl_platform_info what, size_t room, void *out,
				size_t *size)
{
	return give_text(what == CL_PLATFORM_EXTENSIONS ? "cl_khr_icd" : "OpenCL 3.0 stand-in",
			 room, out, size);
}

static cl_int list_devices(cl_platform_id self, cl_device_type type, cl_uint room,
			   cl_device_id *devices, cl_uint *count)
{
	return give_one(&device, (void *)devices, count);
}

static cl_int describe_device(cl_device_id self, cl_device_info what, size_t room, void *out,
			      size_t *size)
{
	return give_text("stand-in device", room, out, size);
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
				 const cl_device_id *devices, typeof(notify) callback, void *data,
				 cl_int *status)
{
	notify = callback;
	return new_object("", status);
}

static cl_command_queue create_queue(cl_context context, cl_device_id on,
				     cl_command_queue_properties properties, cl_int *status)
{
	return new_object("", status);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *memory,
			    cl_int *status)
{
	return new_object("", status);
}

static cl_program create_program(cl_context context, cl_uint count, const char **texts,
				 const size_t *lengths, cl_int *status)
{
	return new_object("", status);
}

static cl_int build_program(cl_program program, cl_uint count, const cl_device_id *devices,
			    const char *options, void(CL_CALLBACK *done)(cl_program, void *),
			    void *data)
{
	return CL_SUCCESS;
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *status)
{
	notify("creating", NULL, 0, NULL);
	return new_object(name, status);
}

static cl_int create_kernels(cl_program program, cl_uint room, cl_kernel *kernels, cl_uint *count)
{
	const char *const names[] = { "brief", "other", "third" };

	for (cl_uint i = 0; i < room && i < 3; i++)
		kernels[i] = new_object(names[i], NULL);
	return CL_SUCCESS;
}

static cl_kernel clone_kernel(cl_kernel kernel, cl_int *status)
{
	return new_object(((struct object *)kernel)->name, status);
}

static cl_int describe_kernel(cl_kernel kernel, cl_kernel_info what, size_t room, void *out,
			      size_t *size)
{
	return give_text(what == CL_KERNEL_FUNCTION_NAME ? ((struct object *)kernel)->name
							 : "no attributes",
			 room, out, size);
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
	return CL_SUCCESS;
}

static cl_int retain_kernel(cl_kernel kernel)
{
	((struct object *)kernel)->references++;
	return CL_SUCCESS;
}

static cl_int release_kernel(cl_kernel kernel)
{
	((struct object *)kernel)->references--;
	return CL_SUCCESS;
}

static cl_int release_queue(cl_command_queue queue)
{
	return release_kernel((cl_kernel)queue);
}

static cl_int launch_task(cl_command_queue queue, cl_kernel kernel, cl_uint wait_count,
			  const cl_event *waits, cl_event *event)
{
	notify("launching", NULL, 0, NULL);
	return CL_SUCCESS;
}

static cl_int launch_range(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
			   const size_t *offset, const size_t *global, const size_t *local,
			   cl_uint wait_count, const cl_event *waits, cl_event *event)
{
	return launch_task(queue, kernel, wait_count, waits, event);
}

static cl_int finish(cl_command_queue queue)
{
	return CL_SUCCESS;
}

static const cl_icd_dispatch dispatch = {
	.clGetPlatformInfo = describe_platform,
	.clGetDeviceIDs = list_devices,
	.clGetDeviceInfo = describe_device,
	.clCreateContext = create_context,
	.clCreateCommandQueue = create_queue,
	.clReleaseCommandQueue = release_queue,
	.clCreateBuffer = create_buffer,
	.clCreateProgramWithSource = create_program,
	.clBuildProgram = build_program,
	.clCreateKernel = create_kernel,
	.clCreateKernelsInProgram = create_kernels,
	.clCloneKernel = clone_kernel,
	.clGetKernelInfo = describe_kernel,
	.clSetKernelArg = set_argument,
	.clRetainKernel = retain_kernel,
	.clReleaseKernel = release_kernel,
	.clEnqueueTask = launch_task,
	.clEnqueueNDRangeKernel = launch_range,
	.clFinish = finish,
};

void *clGetExtensionFunctionAddress(const char *func_name)
{
	if (!strcmp(func_name, "clIcdGetPlatformIDsKHR"))
		return list_platforms;
	return strcmp(func_name, "clGetPlatformInfo") ? NULL : describe_platform;
}
