/* opencl_queues.c - turn profiling on in every queue, without the program being able to tell. */
#include <stdlib.h>

#include "agent/index.h"
#include "agent/lock.h"
#include "agent/opencl.h"
#include "agent/queue_numbers.h"

#define PROFILING ((cl_command_queue_properties)CL_QUEUE_PROFILING_ENABLE)
#define LIST_WORDS_MAX 64

static struct index queues;
static struct opencl_queue *newest_queue;
static atomic_bool is_any_hidden;

struct opencl_queue *opencl_queue_find(cl_command_queue handle)
{
	return index_find(&queues, (uintptr_t)handle);
}

struct opencl_queue *opencl_queue_first(void)
{
	return newest_queue;
}

static struct opencl_queue *add_queue(cl_command_queue handle)
{
	struct opencl_queue *queue = index_add(&queues, (uintptr_t)handle, sizeof(*queue));

	if (!queue)
		return NULL;
	TAILQ_INIT(&queue->running);
	queue->next_queue = newest_queue;
	newest_queue = queue;
	return queue;
}

/* How the program asked for a queue that was then made with profiling on. */
struct request {
	bool has_list;
	const cl_queue_properties *list;
	size_t list_size;
};

/* The handle may be that of an earlier queue. overruled is NULL if nothing was changed. */
static void note_queue(cl_command_queue handle, const struct request *overruled)
{
	KEEP_ERRNO;
	cl_command_queue_properties properties;
	cl_device_id device;

	if (!handle ||
	    opencl_next.clGetCommandQueueInfo(handle, CL_QUEUE_DEVICE, sizeof(device), &device,
					      NULL) ||
	    opencl_next.clGetCommandQueueInfo(handle, CL_QUEUE_PROPERTIES, sizeof(properties),
					      &properties, NULL))
		return;

	struct opencl_device described = opencl_device_describe(device);

	HOLD_LOCK_OR_RETURN();

	struct opencl_queue *queue = opencl_queue_find(handle);

	if (!queue && !(queue = add_queue(handle)))
		return;
	queue->device = described;
	queue->number = queue->number ?: queue_number_take();
	queue->references = 1;
	queue->is_profiling = properties & PROFILING;
	queue->is_profiling_hidden = overruled;
	queue->has_own_list = overruled && overruled->has_list;
	free(queue->list);
	queue->list = queue->has_own_list && overruled->list ? malloc(overruled->list_size) : NULL;
	queue->list_size = queue->list ? overruled->list_size : 0;
	if (queue->list)
		memcpy(queue->list, overruled->list, queue->list_size);
	if (overruled)
		is_any_hidden = true;
}

void opencl_queue_adopt(cl_command_queue handle)
{
	note_queue(handle, NULL);
}

static bool should_profile(cl_command_queue_properties properties, const struct caller *caller)
{
	KEEP_ERRNO;

	agent_warm_up(caller);
	return !(properties & (PROFILING | CL_QUEUE_ON_DEVICE)) && agent_is_recording();
}

static cl_command_queue create_queue(cl_context context, cl_device_id device,
				     cl_command_queue_properties properties, cl_int *status)
{
	cl_command_queue queue = NULL;

	if (should_profile(properties, &CALLER()))
		queue = opencl_next.clCreateCommandQueue(context, device, properties | PROFILING,
							 status);
	if (queue) {
		note_queue(queue, &(struct request){ .has_list = false });
		return queue;
	}
	queue = opencl_next.clCreateCommandQueue(context, device, properties, status);
	note_queue(queue, NULL);
	return queue;
}

/* Returns the entry of the copy that holds CL_QUEUE_PROPERTIES, or NULL if the list is too long. */
static cl_queue_properties *copy_list(struct request *request,
				      cl_queue_properties copy[LIST_WORDS_MAX])
{
	const cl_queue_properties *list = request->list;
	cl_queue_properties *flags = NULL;
	size_t length = 0;

	for (; list && list[length]; length += 2) {
		if (length + 5 > LIST_WORDS_MAX)
			return NULL;
		copy[length] = list[length];
		copy[length + 1] = list[length + 1];
		if (list[length] == CL_QUEUE_PROPERTIES)
			flags = &copy[length + 1];
	}
	request->list_size = (length + 1) * sizeof(*list);
	if (flags)
		return flags;
	copy[length] = CL_QUEUE_PROPERTIES;
	return &copy[length + 1];
}

static cl_command_queue create_queue_with_list(cl_context context, cl_device_id device,
					       const cl_queue_properties *list, cl_int *status)
{
	struct request request = { .has_list = true, .list = list };
	cl_queue_properties copy[LIST_WORDS_MAX] = { 0 };
	cl_queue_properties *flags = copy_list(&request, copy);
	cl_command_queue queue = NULL;

	if (flags && should_profile(*flags, &CALLER())) {
		*flags |= PROFILING;
		queue = opencl_next.clCreateCommandQueueWithProperties(context, device, copy,
								       status);
	}
	if (queue) {
		note_queue(queue, &request);
		return queue;
	}
	queue = opencl_next.clCreateCommandQueueWithProperties(context, device, list, status);
	note_queue(queue, NULL);
	return queue;
}

static void count_references(cl_command_queue handle, int change)
{
	HOLD_LOCK_OR_RETURN();

	struct opencl_queue *queue = opencl_queue_find(handle);

	if (!queue)
		return;
	queue->references += change;
	if (queue->references <= 0)
		queue_number_give_back(&queue->number);
}

static cl_int retain_queue(cl_command_queue queue)
{
	count_references(queue, 1);
	return opencl_next.clRetainCommandQueue(queue);
}

/* Counted first: afterwards the handle may be another thread's new queue. */
static cl_int release_queue(cl_command_queue queue)
{
	count_references(queue, -1);
	return opencl_next.clReleaseCommandQueue(queue);
}

static bool is_profiling_hidden(cl_command_queue handle)
{
	HOLD_LOCK_OR_RETURN(false);

	const struct opencl_queue *queue = opencl_queue_find(handle);

	return queue && queue->is_profiling_hidden;
}

static bool answer_with_own_list(cl_command_queue handle, size_t room, void *out, size_t *size_out,
				 cl_int *status)
{
	size_t size;

	/* Before OpenCL 3.0 there is no such query, and the driver's refusal is the answer. */
	if (opencl_next.clGetCommandQueueInfo(handle, CL_QUEUE_PROPERTIES_ARRAY, 0, NULL, &size))
		return false;
	HOLD_LOCK_OR_RETURN(false);

	const struct opencl_queue *queue = opencl_queue_find(handle);

	if (!queue || !queue->has_own_list)
		return false;
	*status = opencl_answer(queue->list, queue->list_size, room, out, size_out);
	return true;
}

static cl_int get_queue_info(cl_command_queue queue, cl_command_queue_info name, size_t room,
			     void *out, size_t *size_out)
{
	cl_int status;

	if (name == CL_QUEUE_PROPERTIES_ARRAY &&
	    answer_with_own_list(queue, room, out, size_out, &status))
		return status;
	status = opencl_next.clGetCommandQueueInfo(queue, name, room, out, size_out);
	if (status == CL_SUCCESS && name == CL_QUEUE_PROPERTIES && out &&
	    is_profiling_hidden(queue))
		*(cl_command_queue_properties *)out &= ~PROFILING;
	return status;
}

/* OpenCL 1.0 lets a program turn profiling on and off in a queue that exists. */
static cl_int set_queue_property(cl_command_queue handle, cl_command_queue_properties properties,
				 cl_bool enable, cl_command_queue_properties *old_properties)
{
	cl_int status =
		opencl_next.clSetCommandQueueProperty(handle, properties, enable, old_properties);

	HOLD_LOCK_OR_RETURN(status);

	struct opencl_queue *queue = opencl_queue_find(handle);

	if (status != CL_SUCCESS || !queue)
		return status;
	if (old_properties && queue->is_profiling_hidden)
		*old_properties &= ~PROFILING;
	if (properties & PROFILING) {
		queue->is_profiling = enable;
		queue->is_profiling_hidden = false;
	}
	return status;
}

static cl_int get_profiling_info(cl_event event, cl_profiling_info name, size_t room, void *out,
				 size_t *size_out)
{
	cl_command_queue queue;

	if (is_any_hidden &&
	    opencl_next.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(queue), &queue,
				       NULL) == CL_SUCCESS &&
	    is_profiling_hidden(queue))
		return CL_PROFILING_INFO_NOT_AVAILABLE;
	return opencl_next.clGetEventProfilingInfo(event, name, room, out, size_out);
}

void opencl_hook_queues(cl_icd_dispatch *hooks)
{
	hooks->clCreateCommandQueue = create_queue;
	hooks->clCreateCommandQueueWithProperties = create_queue_with_list;
	hooks->clRetainCommandQueue = retain_queue;
	hooks->clReleaseCommandQueue = release_queue;
	hooks->clGetCommandQueueInfo = get_queue_info;
	hooks->clSetCommandQueueProperty = set_queue_property;
	hooks->clGetEventProfilingInfo = get_profiling_info;
}
