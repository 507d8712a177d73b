/* waits.c - on a second queue, waits once in each way that there is, and once for no device. */
#include "session.h"

int main(void)
{
	struct session session = open_session();
	cl_command_queue gone = open_queue(&session, 0, 0), idle, queue;
	cl_event own = clCreateUserEvent(session.context, NULL), written;
	cl_uint word = 0;

	CHECK(clReleaseCommandQueue(gone));
	idle = open_queue(&session, 0, 0);
	queue = open_queue(&session, 0, 0);
	CHECK(clSetUserEventStatus(own, CL_COMPLETE));
	CHECK(clWaitForEvents(1, &own));
	CHECK(clEnqueueWriteBuffer(queue, session.buffer, CL_FALSE, 0, sizeof(word), &word, 0, NULL,
				   &written));
	CHECK(clWaitForEvents(2, (cl_event[]){ own, written }));
	CHECK(clEnqueueReadBuffer(queue, session.buffer, CL_TRUE, 0, sizeof(word), &word, 0, NULL,
				  NULL));
	CHECK(clFinish(queue));
	CHECK(clReleaseCommandQueue(idle));
	return 0;
}
