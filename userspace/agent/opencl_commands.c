/*
 * opencl_commands.c - report each command, and read its times from its event when it has run.
 *
 * A callback on the event brings the times. But a driver may call back long after the program has
 * seen the command finish, and need not call at all for one that failed. So whenever the program
 * has waited, and at exit, the agent also collects those that have finished. The first one wins.
 */
#include <pthread.h>
#include <stdlib.h>

#include "agent/lock.h"
#include "agent/opencl.h"
#include "base/clock.h"

/* A command that may not have finished. It stays in its queue's list while it has users. */
struct opencl_running {
	TAILQ_ENTRY(opencl_running) links;
	struct opencl_queue *queue;
	struct ticket ticket;
	cl_event event; /* one reference, which the last user releases */
	unsigned users; /* one until it is settled, and one for each thread that is looking at it */
	bool is_settled;
	bool is_callback_due; /* which keeps this memory, though not the event */
};

static uint64_t event_time(cl_event event, cl_profiling_info name)
{
	cl_ulong time;

	return opencl_next.clGetEventProfilingInfo(event, name, sizeof(time), &time, NULL) ? 0
											   : time;
}

/* All 0, unless the command has run. */
static struct device_times event_times(cl_event event)
{
	return (struct device_times){ .queued = event_time(event, CL_PROFILING_COMMAND_QUEUED),
				      .start = event_time(event, CL_PROFILING_COMMAND_START),
				      .end = event_time(event, CL_PROFILING_COMMAND_END) };
}

static bool has_finished(cl_event event)
{
	cl_int status;

	return opencl_next.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status),
					  &status, NULL) ||
	       status <= CL_COMPLETE;
}

/* Needs the lock. */
static void settle(struct opencl_running *running, const struct device_times *times)
{
	if (running->is_settled)
		return;
	running->is_settled = true;
	running->users--;
	agent_report_execution(&running->ticket, times);
}

/* After any change, with the lock: lets go of what is no longer needed, and of the lock. */
static void tidy_and_unlock(struct opencl_running *running)
{
	cl_event unused_event = running->users ? NULL : running->event;

	if (unused_event) {
		TAILQ_REMOVE(&running->queue->running, running, links);
		running->event = NULL;
	}

	bool is_unused = !running->users && !running->is_callback_due;

	agent_unlock();
	if (is_unused)
		free(running);
	if (unused_event)
		opencl_next.clReleaseEvent(unused_event);
}

static void CL_CALLBACK on_finished(cl_event event, cl_int status __attribute__((unused)),
				    void *data)
{
	KEEP_ERRNO;
	struct opencl_running *running = data;
	struct device_times times = event_times(event);

	if (!agent_lock())
		return;
	running->is_callback_due = false;
	settle(running, &times);
	tidy_and_unlock(running);
}

/* Needs the lock. Makes the caller a user of the first unsettled command from here on. */
static struct opencl_running *use_from(struct opencl_running *running)
{
	while (running && running->is_settled)
		running = TAILQ_NEXT(running, links);
	if (running)
		running->users++;
	return running;
}

static struct opencl_running *use_oldest(cl_command_queue handle)
{
	HOLD_LOCK_OR_RETURN(NULL);

	struct opencl_queue *queue = opencl_queue_find(handle);

	return queue ? use_from(TAILQ_FIRST(&queue->running)) : NULL;
}

/* Unless it is_thorough, stops at the first that has not finished, as most queues keep order. */
static void collect_finished(cl_command_queue queue, bool is_thorough)
{
	KEEP_ERRNO;

	for (struct opencl_running *running = use_oldest(queue), *next; running; running = next) {
		bool is_finished = has_finished(running->event);
		struct device_times times = { 0 };

		if (is_finished)
			times = event_times(running->event);
		if (!agent_lock())
			return;
		if (is_finished)
			settle(running, &times);
		next = is_finished || is_thorough ? use_from(TAILQ_NEXT(running, links)) : NULL;
		running->users--;
		tidy_and_unlock(running);
	}
}

static struct opencl_queue *first_queue(void)
{
	HOLD_LOCK_OR_RETURN(NULL);
	return opencl_queue_first();
}

/* Waits for nothing: what is still running has no time, as it has no end in the bare run. */
static void collect_at_exit(void)
{
	for (struct opencl_queue *queue = first_queue(); queue; queue = queue->next_queue)
		collect_finished((cl_command_queue)queue->handle, true);
}

/*
 * The driver's threads are gone, and may have taken the locks of these events with them. Each gets
 * a user that never leaves, so that even a callback does nothing to it.
 */
static void forget_parents_commands(void)
{
	for (struct opencl_queue *queue = opencl_queue_first(); queue; queue = queue->next_queue) {
		struct opencl_running *running = TAILQ_FIRST(&queue->running);

		for (; running; running = TAILQ_NEXT(running, links)) {
			running->is_settled = true;
			running->users++;
		}
		TAILQ_INIT(&queue->running);
	}
}

/* Done as late as can be, so that at exit the agent comes before the driver's own handlers. */
static void prepare_for_the_end(void)
{
	atexit(collect_at_exit);
	pthread_atfork(NULL, NULL, forget_parents_commands);
}

static struct opencl_running *add_running(struct opencl_queue *queue, cl_event event,
					  const struct ticket *ticket)
{
	HOLD_LOCK_OR_RETURN(NULL);

	struct opencl_running *running = malloc(sizeof(*running));

	if (!running)
		return NULL;
	*running = (struct opencl_running){ .queue = queue,
					    .ticket = *ticket,
					    .event = event,
					    .users = 2,
					    .is_callback_due = true };
	TAILQ_INSERT_TAIL(&queue->running, running, links);
	return running;
}

/* Takes a reference to event over. */
static void follow(struct opencl_queue *queue, cl_event event, const struct ticket *ticket)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct opencl_running *running = add_running(queue, event, ticket);

	pthread_once(&once, prepare_for_the_end);
	if (!running) {
		opencl_next.clReleaseEvent(event);
		return;
	}

	cl_int status = opencl_next.clSetEventCallback(event, CL_COMPLETE, on_finished, running);

	if (!agent_lock())
		return;
	if (status != CL_SUCCESS)
		running->is_callback_due = false;
	running->users--;
	tidy_and_unlock(running);
}

/* NULL unless the program holds such a queue. The copy is for use without the lock. */
static struct opencl_queue *look_up_queue(cl_command_queue handle, struct opencl_queue *copy)
{
	HOLD_LOCK_OR_RETURN(NULL);

	struct opencl_queue *queue = opencl_queue_find(handle);

	if (!queue || queue->references <= 0)
		return NULL;
	*copy = *queue;
	return queue;
}

void opencl_command_begin(struct opencl_command *command, struct caller caller,
			  cl_command_queue queue, cl_bool is_blocking, cl_event *event)
{
	KEEP_ERRNO;

	*command = (struct opencl_command){
		.caller = caller, .queue = queue, .is_blocking = is_blocking, .event = event
	};
	if (!agent_is_recording())
		return;
	if (!event)
		command->event = &command->own_event;
	command->call_ns = now_ns();
}

static void place_on(struct operation *operation, const struct opencl_queue *queue)
{
	operation->device = queue->device.label;
	operation->address = queue->device.address;
	operation->queue = queue->number;
}

static void report_accepted(struct opencl_command *command, struct operation *operation)
{
	struct opencl_queue known = { .device = OPENCL_UNKNOWN_DEVICE };
	struct opencl_queue *queue = look_up_queue(command->queue, &known);
	struct ticket ticket;

	if (!queue) {
		opencl_queue_adopt(command->queue);
		queue = look_up_queue(command->queue, &known);
	}
	place_on(operation, &known);
	if (command->is_blocking)
		agent_report_wait(OPENCL_RUNTIME, operation->device, operation->name,
				  &command->caller, command->call_ns);

	cl_event event = *command->event;
	bool is_followed =
		agent_report_call(operation, &command->caller, command->call_ns, &ticket) &&
		known.is_profiling && event;

	if (is_followed && (command->own_event || opencl_next.clRetainEvent(event) == CL_SUCCESS))
		follow(queue, event, &ticket);
	else if (command->own_event)
		opencl_next.clReleaseEvent(command->own_event);
	if (command->is_blocking)
		collect_finished(command->queue, false);
}

/* The queue may be no queue, so the driver is not asked about it. */
static void report_refused(const struct opencl_command *command, struct operation *operation)
{
	struct opencl_queue known = { .device = OPENCL_UNKNOWN_DEVICE };

	look_up_queue(command->queue, &known);
	place_on(operation, &known);
	agent_report_failed_call(operation, &command->caller, command->call_ns);
}

cl_int opencl_command_end(struct opencl_command *command, cl_int status, struct operation operation)
{
	KEEP_ERRNO;

	operation.runtime = OPENCL_RUNTIME;
	if (command->call_ns && status == CL_SUCCESS)
		report_accepted(command, &operation);
	else if (command->call_ns)
		report_refused(command, &operation);
	return status;
}

/* "" if it is no queue that the program holds. */
static const char *device_of(cl_command_queue queue)
{
	struct opencl_queue known;

	return look_up_queue(queue, &known) ? known.device.label : "";
}

static cl_int finish(cl_command_queue queue)
{
	uint64_t began_ns = now_ns();
	cl_int status = opencl_next.clFinish(queue);
	KEEP_ERRNO;

	if (status == CL_SUCCESS)
		agent_report_wait(OPENCL_RUNTIME, device_of(queue), "clFinish", &CALLER(),
				  began_ns);
	collect_finished(queue, false);
	return status;
}

/* NULL for an event that the program sets itself. */
static cl_command_queue queue_of(cl_event event)
{
	cl_command_queue queue;

	return opencl_next.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(queue), &queue,
					  NULL)
		       ? NULL
		       : queue;
}

/* "" if they are of several devices, and NULL if none of them is a command's. */
static const char *common_device(cl_uint count, const cl_event *events)
{
	const char *common = NULL;

	for (cl_uint i = 0; i < count; i++) {
		cl_command_queue queue = queue_of(events[i]);
		const char *device = queue ? device_of(queue) : common;

		common = !common || common == device ? device : "";
	}
	return common;
}

static cl_int wait_for_events(cl_uint count, const cl_event *events)
{
	uint64_t began_ns = now_ns();
	cl_int status = opencl_next.clWaitForEvents(count, events);
	KEEP_ERRNO;

	if (status != CL_SUCCESS && status != CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
		return status;

	const char *device = common_device(count, events);

	if (device)
		agent_report_wait(OPENCL_RUNTIME, device, "clWaitForEvents", &CALLER(), began_ns);
	for (cl_uint i = 0; i < count; i++)
		collect_finished(queue_of(events[i]), false);
	return status;
}

void opencl_hook_waits(cl_icd_dispatch *hooks)
{
	hooks->clFinish = finish;
	hooks->clWaitForEvents = wait_for_events;
}
