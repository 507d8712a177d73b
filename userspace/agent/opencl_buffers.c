/* opencl_buffers.c - buffers, images and shared allocations that have memory of their own. */
#include "agent/buffers.h"
#include "agent/lock.h"
#include "agent/opencl.h"

static void CL_CALLBACK on_destruction(cl_mem object, void *unused __attribute__((unused)))
{
	buffer_report_release(object);
}

/* An image of a buffer has an associated object, and no memory of its own. */
static cl_mem made(cl_mem object, cl_mem_flags flags, struct caller caller)
{
	KEEP_ERRNO;
	cl_mem parent = NULL;
	size_t bytes;

	if (!object || flags & CL_MEM_USE_HOST_PTR)
		return object;
	opencl_next.clGetMemObjectInfo(object, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof(cl_mem), &parent,
				       NULL);
	if (!parent &&
	    !opencl_next.clGetMemObjectInfo(object, CL_MEM_SIZE, sizeof(bytes), &bytes, NULL) &&
	    !opencl_next.clSetMemObjectDestructorCallback(object, on_destruction, NULL))
		buffer_report(object, bytes, &caller);
	return object;
}

static cl_mem CL_API_CALL create_buffer(cl_context context, cl_mem_flags flags, size_t size,
					void *host, cl_int *status)
{
	return made(opencl_next.clCreateBuffer(context, flags, size, host, status), flags,
		    CALLER());
}

static cl_mem CL_API_CALL create_buffer_with_properties(cl_context context,
							const cl_mem_properties *properties,
							cl_mem_flags flags, size_t size, void *host,
							cl_int *status)
{
	return made(opencl_next.clCreateBufferWithProperties(context, properties, flags, size, host,
							     status),
		    flags, CALLER());
}

static cl_mem CL_API_CALL create_image(cl_context context, cl_mem_flags flags,
				       const cl_image_format *format, const cl_image_desc *shape,
				       void *host, cl_int *status)
{
	return made(opencl_next.clCreateImage(context, flags, format, shape, host, status), flags,
		    CALLER());
}

static cl_mem CL_API_CALL create_image_with_properties(
	cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
	const cl_image_format *format, const cl_image_desc *shape, void *host, cl_int *status)
{
	return made(opencl_next.clCreateImageWithProperties(context, properties, flags, format,
							    shape, host, status),
		    flags, CALLER());
}

static void *CL_API_CALL allocate_shared(cl_context context, cl_svm_mem_flags flags, size_t size,
					 cl_uint alignment)
{
	void *block = opencl_next.clSVMAlloc(context, flags, size, alignment);
	KEEP_ERRNO;

	if (block)
		buffer_report(block, size, &CALLER());
	return block;
}

static void CL_API_CALL free_shared(cl_context context, void *block)
{
	buffer_report_release(block);
	opencl_next.clSVMFree(context, block);
}

/* With a function of the program's, that one frees them. */
static cl_int CL_API_CALL
enqueue_shared_free(cl_command_queue queue, cl_uint count, void *blocks[],
		    void(CL_CALLBACK *free_them)(cl_command_queue, cl_uint, void *[], void *),
		    void *data, cl_uint wait_count, const cl_event *waits, cl_event *event)
{
	for (cl_uint i = 0; blocks && !free_them && i < count; i++)
		buffer_report_release(blocks[i]);
	return opencl_next.clEnqueueSVMFree(queue, count, blocks, free_them, data, wait_count,
					    waits, event);
}

void opencl_hook_buffers(cl_icd_dispatch *hooks)
{
	hooks->clCreateBuffer = create_buffer;
	hooks->clCreateBufferWithProperties = create_buffer_with_properties;
	hooks->clCreateImage = create_image;
	hooks->clCreateImageWithProperties = create_image_with_properties;
	hooks->clSVMAlloc = allocate_shared;
	hooks->clSVMFree = free_shared;
	hooks->clEnqueueSVMFree = enqueue_shared_free;
}
