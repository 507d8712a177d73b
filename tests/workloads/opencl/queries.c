/* queries - print all that a program could ask to find out whether it is being profiled. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "session.h"

static void describe_list(cl_command_queue queue)
{
	cl_queue_properties list[8] = { 0 };
	size_t size = 99;

	printf(" list %d",
	       clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof(list), list, &size));
	printf(" of %zu bytes: %lu %lu %lu,", size, list[0], list[1], list[2]);
	printf(" in 8 bytes %d,",
	       clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, 8, list, NULL));
}

static void describe(const char *name, cl_command_queue queue, cl_kernel kernel)
{
	cl_command_queue_properties properties;
	cl_event event;
	cl_ulong time = 0;

	CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof(properties), &properties,
				    NULL));
	printf("%s: properties %lu,", name, properties);
	describe_list(queue);
	launch(queue, kernel, NULL, NULL);
	errno = EDOM;
	launch(queue, kernel, NULL, &event);
	printf(" errno %d,", errno);
	CHECK(clFinish(queue));
	CHECK(clReleaseCommandQueue(queue));
	printf(" profiling %d",
	       clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof(time), &time, NULL));
	printf(" %s\n", time ? "with a time" : "with none");
	CHECK(clReleaseEvent(event));
}

static void describe_listed(const struct session *session, const char *name,
			    const cl_queue_properties *list, cl_kernel kernel)
{
	cl_int status;
	cl_command_queue queue = clCreateCommandQueueWithProperties(
		session->context, session->devices[0], list, &status);

	if (queue)
		describe(name, queue, kernel);
	else
		printf("%s: refused with %d\n", name, status);
}

static void CL_CALLBACK on_destroyed(cl_context context __attribute__((unused)), void *pipe)
{
	close(*(int *)pipe);
}

/* An event that nobody released would keep its queue, and so the context, for ever. */
static void wait_until_destroyed(const struct session *session, cl_kernel kernel)
{
	static int ends[2];
	char byte;

	if (pipe(ends) < 0)
		abort();
	CHECK(clSetContextDestructorCallback(session->context, on_destroyed, &ends[1]));
	CHECK(clReleaseKernel(kernel));
	CHECK(clReleaseMemObject(session->buffer));
	CHECK(clReleaseProgram(session->program));
	CHECK(clReleaseContext(session->context));
	printf("destroyed: %zd\n", read(ends[0], &byte, 1));
}

int main(void)
{
	struct session session = open_session();
	cl_kernel kernel = open_kernel(&session, "brief");
	const cl_queue_properties unordered = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;

	printf("next descriptor: %d\n", open("/dev/null", O_RDONLY));
	describe("plain", open_queue(&session, 0, 0), kernel);
	describe("profiled", open_queue(&session, 0, CL_QUEUE_PROFILING_ENABLE), kernel);
	describe("unordered", open_queue(&session, 0, unordered), kernel);
	describe_listed(&session, "no list", NULL, kernel);
	describe_listed(&session, "empty list", (cl_queue_properties[]){ 0 }, kernel);
	describe_listed(&session, "unordered list",
			(cl_queue_properties[]){ CL_QUEUE_PROPERTIES, unordered, 0 }, kernel);
	describe_listed(
		&session, "profiled list",
		(cl_queue_properties[]){ CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0 },
		kernel);
	describe_listed(&session, "bad list", (cl_queue_properties[]){ 0x7777, 1, 0 }, kernel);
	wait_until_destroyed(&session, kernel);
	return 0;
}
