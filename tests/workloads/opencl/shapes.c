/* shapes - launch one kernel in several shapes on each device: device N does each N + 1 times. */
#include <string.h>

#include "session.h"

struct shape {
	cl_uint dimensions;
	size_t global[3], local[3], offset[3];
};

static const struct shape shapes[] = {
	{ 1, { 2048 }, { 256 }, { 0 } },
	{ 2, { 64, 32 }, { 8, 4 }, { 0 } },
	{ 3, { 16, 8, 4 }, { 4, 2, 1 }, { 5, 6, 7 } },
	{ 1, { 2048 }, { 0 }, { 0 } },
};

FRAME void launch_shape(cl_command_queue queue, cl_kernel kernel, const struct shape *wanted)
{
	static struct shape shape;

	shape = *wanted;
	CHECK(clEnqueueNDRangeKernel(queue, kernel, shape.dimensions,
				     shape.offset[0] ? shape.offset : NULL, shape.global,
				     shape.local[0] ? shape.local : NULL, 0, NULL, NULL));
	memset(&shape, 0x55, sizeof(shape));
}

int main(void)
{
	struct session session = open_session();
	cl_kernel kernel = open_kernel(&session, "brief");
	cl_kernel task = open_kernel(&session, "other");

	for (cl_uint device = 0; device < session.device_count; device++) {
		cl_command_queue queue = open_queue(&session, device, 0);

		for (cl_uint round = 0; round <= device; round++) {
			for (size_t i = 0; i < sizeof(shapes) / sizeof(shapes[0]); i++)
				launch_shape(queue, kernel, &shapes[i]);
			CHECK(clEnqueueTask(queue, task, 0, NULL, NULL));
		}
		CHECK(clFinish(queue));
	}
	return 0;
}
