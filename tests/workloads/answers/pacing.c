/*
 * pacing ROUNDS SECONDS - each round prepares on the host for so long, runs a kernel on each of two
 * queues at once, and waits. Prints what the device and the host's clock say of each.
 */
#include <inttypes.h>

#include "opencl/session.h"

#define QUEUES 2

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

FRAME void prepare_input(double seconds)
{
	spin(seconds);
}

FRAME void submit(cl_command_queue queue, cl_kernel kernel, cl_event *event)
{
	uint64_t began_ns = now_ns();

	launch(queue, kernel, NULL, event);
	printf("call %" PRIu64 " %" PRIu64 "\n", began_ns, now_ns());
}

FRAME void await(cl_command_queue queue)
{
	uint64_t began_ns = now_ns();

	CHECK(clFinish(queue));
	printf("wait %" PRIu64 " %" PRIu64 "\n", began_ns, now_ns());
}

static void print_run(cl_event event)
{
	cl_ulong start, end;

	CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof(start), &start,
				      NULL));
	CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof(end), &end, NULL));
	CHECK(clReleaseEvent(event));
	printf("run %" PRIu64 " %" PRIu64 "\n", start, end);
}

int main(int argc, char **argv)
{
	struct session session = open_session();
	cl_kernel kernel = open_kernel(&session, "lengthy");
	cl_command_queue queues[QUEUES];
	cl_event events[QUEUES];

	for (int i = 0; i < QUEUES; i++)
		queues[i] = open_queue(&session, 0, CL_QUEUE_PROFILING_ENABLE);
	for (int round = 0; round < (int)number_argument(argc, argv, 1); round++) {
		prepare_input(round ? number_argument(argc, argv, 2) : 0);
		for (int i = 0; i < QUEUES; i++)
			submit(queues[i], kernel, &events[i]);
		for (int i = 0; i < QUEUES; i++) {
			await(queues[i]);
			print_run(events[i]);
		}
	}
	return 0;
}
