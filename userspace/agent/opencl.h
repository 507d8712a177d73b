/* opencl.h - what the files of the OpenCL layer share. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <sys/queue.h>

#include "agent/agent.h"

#define OPENCL_RUNTIME "OpenCL"
#define OPENCL_UNKNOWN "[unknown]"

/* The next layer, or else the loader's way to the drivers. */
extern cl_icd_dispatch opencl_next;

/* Each fills in the calls that it intercepts. */
void opencl_hook_queues(cl_icd_dispatch *hooks);
void opencl_hook_waits(cl_icd_dispatch *hooks);
void opencl_hook_kernels(cl_icd_dispatch *hooks);
void opencl_hook_transfers(cl_icd_dispatch *hooks);
void opencl_hook_buffers(cl_icd_dispatch *hooks);
void opencl_hook_unified_memory(cl_icd_dispatch *hooks);

/* Answers a clGet...Info query as the specification asks. */
cl_int opencl_answer(const void *value, size_t size, size_t room, void *out, size_t *size_out);

struct opencl_device {
	const char *label;   /* "NAME #0", distinct for each device */
	const char *address; /* on the PCI bus, or NULL */
};

#define OPENCL_UNKNOWN_DEVICE ((struct opencl_device){ .label = OPENCL_UNKNOWN })

/* Its texts last for ever. */
struct opencl_device opencl_device_describe(cl_device_id handle);

/* What is known of a queue's handle. Never freed, since events outlast their queues. */
struct opencl_queue {
	uint64_t handle;
	struct opencl_device device;
	uint32_t number; /* while the program holds it */
	long references; /* the program's */
	bool is_profiling;
	bool is_profiling_hidden; /* the program did not ask for it */
	/* If the program's list of properties was replaced: that list. */
	bool has_own_list;
	cl_queue_properties *list;
	size_t list_size;
	TAILQ_HEAD(, opencl_running) running; /* oldest first */
	struct opencl_queue *next_queue;
};

/* These two need the lock. */
struct opencl_queue *opencl_queue_find(cl_command_queue handle);
struct opencl_queue *opencl_queue_first(void);

/* Learns of a valid queue that was made behind the layer's back, through an extension. */
void opencl_queue_adopt(cl_command_queue handle);

/* One clEnqueue... call, from just before it is passed on until it has returned. */
struct opencl_command {
	struct caller caller;
	cl_command_queue queue;
	cl_bool is_blocking;
	uint64_t call_ns; /* 0 if it is not being recorded */
	cl_event *event;  /* to pass on: the program's, or own_event */
	cl_event own_event;
};

void opencl_command_begin(struct opencl_command *command, struct caller caller,
			  cl_command_queue queue, cl_bool is_blocking, cl_event *event);

/* operation needs no runtime, device or queue. Returns status. */
cl_int opencl_command_end(struct opencl_command *command, cl_int status,
			  struct operation operation);

/* Declares and begins a command, in the function that the program called. */
#define OPENCL_COMMAND(command, queue, is_blocking, event) \
	struct opencl_command command;                     \
	opencl_command_begin(&command, CALLER(), queue, is_blocking, event)

/* The arguments with which every command ends, and how they are passed on. */
#define EVENT_PARAMETERS cl_uint wait_count, const cl_event *waits, cl_event *event
#define EVENT_ARGUMENTS wait_count, waits, command.event
