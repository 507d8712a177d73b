/*
 * layer.so - a user's own OpenCL layer, which prints a dot for each launch, and puts every device
 * at the PCI address 0001:c1:02.3.
 *
 * It also stands in for other drivers. LAYER_FAULT=no-callbacks accepts event callbacks and never
 * makes them, no-profiling refuses queues with profiling, and bad-clock runs time backwards.
 */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const cl_icd_dispatch *next;
static cl_icd_dispatch hooks;

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
		     const size_t *offset, const size_t *global, const size_t *local,
		     cl_uint wait_count, const cl_event *waits, cl_event *event)
{
	if (write(STDOUT_FILENO, ".", 1) != 1)
		abort();
	return next->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local,
					    wait_count, waits, event);
}

static cl_int ignore_callback(cl_event event __attribute__((unused)),
			      cl_int status __attribute__((unused)),
			      void (*callback)(cl_event, cl_int, void *) __attribute__((unused)),
			      void *data __attribute__((unused)))
{
	return CL_SUCCESS;
}

static cl_command_queue refuse_profiling(cl_context context, cl_device_id device,
					 cl_command_queue_properties properties, cl_int *status)
{
	if (!(properties & CL_QUEUE_PROFILING_ENABLE))
		return next->clCreateCommandQueue(context, device, properties, status);
	if (status)
		*status = CL_INVALID_QUEUE_PROPERTIES;
	return NULL;
}

static cl_int reverse_time(cl_event event, cl_profiling_info name, size_t room, void *out,
			   size_t *size_out)
{
	cl_int status = next->clGetEventProfilingInfo(event, name, room, out, size_out);

	if (status == CL_SUCCESS && out)
		*(cl_ulong *)out = ~*(cl_ulong *)out - name;
	return status;
}

static cl_int give_address(cl_device_id device, cl_device_info name, size_t room, void *out,
			   size_t *size_out)
{
	const cl_device_pci_bus_info_khr address = { 1, 0xc1, 2, 3 };

	if (name != CL_DEVICE_PCI_BUS_INFO_KHR)
		return next->clGetDeviceInfo(device, name, room, out, size_out);
	if (out && room >= sizeof(address))
		memcpy(out, &address, sizeof(address));
	if (size_out)
		*size_out = sizeof(address);
	return CL_SUCCESS;
}

static int has_fault(const char *name)
{
	const char *fault = getenv("LAYER_FAULT");

	return fault && strcmp(fault, name) == 0;
}

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
		      size_t *param_value_size_ret)
{
	if (param_name != CL_LAYER_API_VERSION ||
	    (param_value && param_value_size < sizeof(cl_layer_api_version)))
		return CL_INVALID_VALUE;
	if (param_value)
		*(cl_layer_api_version *)param_value = CL_LAYER_API_VERSION_100;
	if (param_value_size_ret)
		*param_value_size_ret = sizeof(cl_layer_api_version);
	return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint num_entries __attribute__((unused)),
		   const cl_icd_dispatch *target_dispatch, cl_uint *num_entries_ret,
		   const cl_icd_dispatch **layer_dispatch_ret)
{
	next = target_dispatch;
	hooks.clEnqueueNDRangeKernel = launch;
	hooks.clGetDeviceInfo = give_address;
	if (has_fault("no-callbacks"))
		hooks.clSetEventCallback = ignore_callback;
	if (has_fault("no-profiling"))
		hooks.clCreateCommandQueue = refuse_profiling;
	if (has_fault("bad-clock"))
		hooks.clGetEventProfilingInfo = reverse_time;
	*num_entries_ret = sizeof(hooks) / sizeof(void *);
	*layer_dispatch_ret = &hooks;
	return CL_SUCCESS;
}
