/*
 * launches profiled|plain - launch kernels in every way that could hide one from a profiler.
 *
 * With profiled queues, prints the runtime's own times: KERNEL TOTAL MIN MAX QUEUED.
 */
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "session.h"

#define BRIEF_LAUNCHES 1000
#define LENGTHY_LAUNCHES 10

static cl_command_queue queues[2];
static int is_profiled;

static cl_ulong event_time(cl_event event, cl_profiling_info name)
{
	cl_ulong time;

	CHECK(clGetEventProfilingInfo(event, name, sizeof(time), &time, NULL));
	return time;
}

static void print_times(const char *kernel, const cl_event *events, int count)
{
	uint64_t total = 0, least = UINT64_MAX, most = 0, queued = 0;

	for (int i = 0; is_profiled && i < count; i++) {
		cl_ulong start = event_time(events[i], CL_PROFILING_COMMAND_START);
		cl_ulong time = event_time(events[i], CL_PROFILING_COMMAND_END) - start;

		total += time;
		least = time < least ? time : least;
		most = time > most ? time : most;
		queued += start - event_time(events[i], CL_PROFILING_COMMAND_QUEUED);
	}
	if (is_profiled)
		printf("%s %lu %lu %lu %lu\n", kernel, total, least, most, queued);
}

/* In turn with no event, with one released at once, and with one kept. */
FRAME void launch_brief(cl_kernel kernel)
{
	static cl_event events[BRIEF_LAUNCHES];

	for (int i = 0; i < BRIEF_LAUNCHES; i++) {
		launch(queues[i % 2], kernel, NULL, i % 3 ? &events[i] : NULL);
		if (i % 3 == 1)
			CHECK(clReleaseEvent(events[i]));
	}
}

FRAME void launch_lengthy(cl_kernel kernel)
{
	cl_event events[LENGTHY_LAUNCHES];

	for (int i = 0; i < LENGTHY_LAUNCHES; i++)
		launch(queues[i % 2], kernel, NULL, &events[i]);
	CHECK(clWaitForEvents(LENGTHY_LAUNCHES, events));
	print_times("lengthy", events, LENGTHY_LAUNCHES);
}

FRAME void launch_gated(cl_context context, cl_kernel kernel)
{
	cl_event gate = clCreateUserEvent(context, NULL), event;

	launch(queues[0], kernel, &gate, &event);
	CHECK(clFlush(queues[0]));
	sleep(1);
	CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
	CHECK(clWaitForEvents(1, &event));
	print_times("gated", &event, 1);
}

FRAME void launch_impossible(cl_kernel kernel, cl_kernel long_named)
{
	const size_t size = 1 << 20;

	if (!clEnqueueNDRangeKernel(queues[0], kernel, 1, NULL, &size, &size, 0, NULL, NULL) ||
	    !clEnqueueNDRangeKernel(queues[0], long_named, 7, NULL, &size, NULL, 0, NULL, NULL) ||
	    !clEnqueueNDRangeKernel(NULL, kernel, 1, NULL, &size, NULL, 0, NULL, NULL))
		abort();
}

/* Each is released before the next is made, which tends to get the same handle. */
FRAME void launch_in_turns(const struct session *session)
{
	for (int i = 0; i < 6; i++) {
		cl_kernel kernel = open_kernel(session, i % 2 ? "third" : "other");

		launch(queues[1], kernel, NULL, NULL);
		CHECK(clFinish(queues[1]));
		CHECK(clReleaseKernel(kernel));
	}
}

int main(int argc, char **argv)
{
	struct session session = open_session();
	cl_kernel brief = open_kernel(&session, "brief");

	is_profiled = argc > 1 && strcmp(argv[1], "profiled") == 0;
	for (int i = 0; i < 2; i++)
		queues[i] = open_queue(&session, 0, is_profiled ? CL_QUEUE_PROFILING_ENABLE : 0);
	launch_brief(brief);
	launch_lengthy(open_kernel(&session, "lengthy"));
	launch_gated(session.context, open_kernel(&session, "gated"));
	launch_impossible(brief, open_kernel(&session, LONG_KERNEL));
	launch_in_turns(&session);
	CHECK(clFinish(queues[0]));
	return 0;
}
