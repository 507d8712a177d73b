/* transfers - make each kind of transfer once, and print it as CALL DIRECTION BYTES. */
#include "session.h"

#define MADE(direction, bytes, call, ...)        \
	do {                                     \
		CHECK(call(queue, __VA_ARGS__)); \
		note(#call, direction, bytes);   \
	} while (0)
#define NO_EVENTS 0, NULL, NULL

static const size_t origin[3] = { 0, 0, 0 };
static char host[SESSION_BUFFER_BYTES];
static cl_command_queue queue;

static void note(const char *call, const char *direction, size_t bytes)
{
	printf("%s %s %zu\n", call, direction, bytes);
}

FRAME void move_buffers(cl_mem first, cl_mem second)
{
	const size_t region[3] = { 16, 5, 3 };
	const char pattern = 7;

	MADE("host_to_device", 1000, clEnqueueWriteBuffer, first, CL_TRUE, 8, 1000, host,
	     NO_EVENTS);
	MADE("device_to_host", 2000, clEnqueueReadBuffer, first, CL_FALSE, 0, 2000, host,
	     NO_EVENTS);
	MADE("device_to_device", 3000, clEnqueueCopyBuffer, first, second, 0, 0, 3000, NO_EVENTS);
	MADE("fill", 4000, clEnqueueFillBuffer, first, &pattern, 1, 0, 4000, NO_EVENTS);
	MADE("host_to_device", 240, clEnqueueWriteBufferRect, first, CL_TRUE, origin, origin,
	     region, 64, 640, 32, 320, host, NO_EVENTS);
	MADE("device_to_host", 240, clEnqueueReadBufferRect, first, CL_TRUE, origin, origin, region,
	     64, 640, 32, 320, host, NO_EVENTS);
	MADE("device_to_device", 240, clEnqueueCopyBufferRect, first, second, origin, origin,
	     region, 64, 640, 32, 320, NO_EVENTS);
	MADE("migrate", SESSION_BUFFER_BYTES, clEnqueueMigrateMemObjects, 1, &first, 0, NO_EVENTS);
}

/* Two at once, ended in the order in which they began. */
FRAME void map_buffer(cl_mem buffer)
{
	cl_int status;
	void *low =
		clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, 500, NO_EVENTS, NULL);
	void *high = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_WRITE, 4096, 700, NO_EVENTS,
					&status);

	CHECK(status);
	note("clEnqueueMapBuffer", "map", 500);
	note("clEnqueueMapBuffer", "map", 700);
	MADE("unmap", 500, clEnqueueUnmapMemObject, buffer, low, NO_EVENTS);
	MADE("unmap", 700, clEnqueueUnmapMemObject, buffer, high, NO_EVENTS);
}

static cl_mem make_image(cl_context context)
{
	const cl_image_format format = { CL_RGBA, CL_FLOAT };
	const cl_image_desc description = { .image_type = CL_MEM_OBJECT_IMAGE2D,
					    .image_width = 32,
					    .image_height = 32 };
	cl_int status;
	cl_mem image = clCreateImage(context, 0, &format, &description, NULL, &status);

	CHECK(status);
	return image;
}

FRAME void move_images(cl_mem first, cl_mem second, cl_mem buffer)
{
	const size_t region[3] = { 10, 7, 1 }, bytes = sizeof(float[4]) * 10 * 7;
	const float color[4] = { 1, 2, 3, 4 };
	size_t row;

	MADE("host_to_device", bytes, clEnqueueWriteImage, first, CL_TRUE, origin, region, 0, 0,
	     host, NO_EVENTS);
	MADE("device_to_host", bytes, clEnqueueReadImage, first, CL_TRUE, origin, region, 0, 0,
	     host, NO_EVENTS);
	MADE("device_to_device", bytes, clEnqueueCopyImage, first, second, origin, origin, region,
	     NO_EVENTS);
	MADE("device_to_device", bytes, clEnqueueCopyImageToBuffer, first, buffer, origin, region,
	     0, NO_EVENTS);
	MADE("device_to_device", bytes, clEnqueueCopyBufferToImage, buffer, first, 0, origin,
	     region, NO_EVENTS);
	MADE("fill", bytes, clEnqueueFillImage, first, color, origin, region, NO_EVENTS);

	void *mapped = clEnqueueMapImage(queue, first, CL_TRUE, CL_MAP_READ, origin, region, &row,
					 NULL, NO_EVENTS, NULL);

	note("clEnqueueMapImage", "map", bytes);
	MADE("unmap", bytes, clEnqueueUnmapMemObject, first, mapped, NO_EVENTS);
}

FRAME void move_shared(void *shared)
{
	const char pattern = 7;

	MADE("shared_copy", 600, clEnqueueSVMMemcpy, CL_TRUE, shared, host, 600, NO_EVENTS);
	MADE("fill", 800, clEnqueueSVMMemFill, shared, &pattern, 1, 800, NO_EVENTS);
	MADE("map", 900, clEnqueueSVMMap, CL_TRUE, CL_MAP_READ, shared, 900, NO_EVENTS);
	MADE("unmap", 900, clEnqueueSVMUnmap, shared, NO_EVENTS);
}

int main(void)
{
	struct session session = open_session();
	cl_mem second = clCreateBuffer(session.context, 0, SESSION_BUFFER_BYTES, NULL, NULL);

	queue = open_queue(&session, 0, 0);
	move_buffers(session.buffer, second);
	map_buffer(session.buffer);
	move_images(make_image(session.context), make_image(session.context), session.buffer);
	move_shared(clSVMAlloc(session.context, CL_MEM_READ_WRITE, 4096, 0));
	/* One that is refused, whose region cannot be read. */
	if (!clEnqueueReadBufferRect(queue, second, CL_TRUE, origin, origin, NULL, 0, 0, 0, 0, host,
				     NO_EVENTS))
		abort();
	CHECK(clFinish(queue));
	return 0;
}
