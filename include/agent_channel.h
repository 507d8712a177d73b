/*
 * agent_channel.h - what passes between the agent in a job's process and the collector.
 *
 * The agent makes a sealed memfd, a header followed by a ring of records, and sends it with a
 * hello to the collector's socket. The collector answers with the unwind pool, and both hang up.
 * From then on the agent's threads append to the ring, one at a time, and the collector polls it.
 *
 * The job can write to all of this memory, so the collector copies before it checks.
 */
#pragma once

#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "stack.h"

#define AGENT_NVTX_VARIABLE "NVTX_INJECTION64_PATH"
#define AGENT_FILE_NAME "librankflame-agent.so"
#define HEAP_AGENT_FILE_NAME "librankflame-heap.so"
#define TIMER_AGENT_FILE_NAME "librankflame-timer.so"
#define TIMER_RATE_VARIABLE "RANKFLAME_TIMER_HZ"
#define TIMER_FILTERS_VARIABLE "RANKFLAME_TIMER_FILTERS" /* how many record has tried */
#define HEAP_INTERVAL_VARIABLE "RANKFLAME_HEAP_INTERVAL"
#define AGENT_COLLECTOR_VARIABLE "RANKFLAME_COLLECTOR"
#define AGENT_LAYERS_VARIABLE "OPENCL_LAYERS"
#define AGENT_CUDA_VARIABLE "CUDA_INJECTION64_PATH"
#define AGENT_HSA_VARIABLE "HSA_TOOLS_LIB"
#define AGENT_HSA_LIBRARY "libhsa-runtime64.so"
#define AGENT_HSA_DEVICE "/dev/kfd"
/* The collector says so, unless another runtime has loaded the agent. */
#define AGENT_HSA_SKIPPED_NOTE                                                                    \
	"a process loaded the runtime, which did not take the agent as a tool, so any kernels "   \
	"of its are unseen: record without --no-agent, keep " AGENT_HSA_VARIABLE " in the job's " \
	"environment, and run no other profiler, such as rocprofv3."
#define AGENT_SOCKET_TYPE (SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC)
/* Changes with anything in this file, stack.h or unwind_table.h. */
#define AGENT_PROTOCOL 6

#define AGENT_HEADER_SIZE 4096
#define AGENT_RING_SIZE (4U << 20)
#define AGENT_CHANNEL_SIZE (AGENT_HEADER_SIZE + AGENT_RING_SIZE)
#define AGENT_CHANNEL_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

#define AGENT_RECORD_MAX (80U << 10)
#define AGENT_SLICE_MAX (STACK_SLICE_PAGES * STACK_PAGE_SIZE)
#define AGENT_TEXT_MAX (16U << 10)
/* Of bytes or nanoseconds: far above any true one, and far below what overflows a sum. */
#define AGENT_WEIGHT_MAX (UINT64_C(1) << 48)

/* Each has a ring of its own. */
enum agent_library {
	AGENT_OF_GPU,
	AGENT_OF_HEAP,
	AGENT_OF_TIMER,
};

/* Comes with the memfd; or alone, to ask for the pool again. The answer repeats it. */
struct agent_hello {
	uint64_t protocol;
	uint64_t time_ns;
	uint64_t library;
	/* For a collector that has no other way to learn of forks and execs. */
	uint32_t program; /* never 0; a fork keeps it, and an exec changes it */
	int32_t parent_pid;
	char name[16];
};

/* head and tail count bytes from the start, and never wrap. Each side has its own cache line. */
struct agent_header {
	_Alignas(64) _Atomic uint64_t head;
	_Atomic uint64_t dropped;    /* events for which there was no room */
	_Atomic uint64_t untracked;  /* blocks for which the heap agent's table had none */
	_Atomic uint64_t unreported; /* launches of which the runtime has yet to tell */

	_Alignas(64) _Atomic uint64_t tail;
	_Atomic uint64_t space;	      /* union unwind_space */
	_Atomic uint32_t is_answered; /* the pool is waiting on the socket */
	_Atomic uint32_t is_closed;   /* nobody reads any more */
};

enum agent_record_kind {
	/* Definitions. They are numbered from 1, in the order of the ring. */
	AGENT_THREAD = 1,
	AGENT_OPERATION,
	AGENT_STACK,
	AGENT_RANGE,
	/* A stack that is only there to have its tables loaded. */
	AGENT_WARM_UP,
	/* Events, which refer to definitions. */
	AGENT_CALL,
	AGENT_FAILED_CALL,
	AGENT_EXECUTION,
	AGENT_WAIT, /* like an execution, of the host's thread */
	/* These define nothing, so that the collector keeps nothing of a block that is freed. */
	AGENT_ALLOCATION,
	AGENT_RELEASE,
	AGENT_OWN_ALLOCATOR, /* the program has a malloc() that comes before the heap agent's */
	/* From the timer. */
	AGENT_SAMPLE,
	AGENT_MAPPINGS,
	AGENT_USAGE,
	/* From the GPU agent again. */
	AGENT_NOTE,
	AGENT_RANGE_CHANGE,
};

struct agent_record {
	uint32_t kind;
	uint32_t size;	  /* of the whole record, a multiple of 8 */
	uint64_t time_ns; /* CLOCK_MONOTONIC */
};

struct agent_thread {
	struct agent_record record;
	int32_t tid;
	char name[20];
};

enum agent_direction {
	AGENT_KERNEL, /* no transfer */
	AGENT_HOST_TO_DEVICE,
	AGENT_DEVICE_TO_HOST,
	AGENT_DEVICE_TO_DEVICE,
	/* With these, only the runtime knows whether bytes cross, and which way. */
	AGENT_MAP,
	AGENT_UNMAP,
	AGENT_MIGRATE,
	AGENT_SHARED_COPY,
	AGENT_FILL,
	AGENT_SYNCHRONISE, /* no work of the device's: the host waits for it */
	AGENT_DIRECTION_COUNT,
};

#define AGENT_MAX_DIMENSIONS 3

/* In work-items. */
struct agent_shape {
	uint32_t global_dimensions; /* 0 if there is no valid size */
	uint32_t group_dimensions;  /* 0 if the runtime chooses */
	uint64_t global[AGENT_MAX_DIMENSIONS];
	uint64_t group[AGENT_MAX_DIMENSIONS];
	/* SYCL's range<> in the user's order, with global_dimensions numbers; or zeros. */
	uint64_t range[AGENT_MAX_DIMENSIONS];
};

/* What a kernel takes of a compute unit. All are 0 if that is not known, and then only. */
struct agent_resources {
	uint32_t wave_size; /* work-items that run in step: a wavefront, a warp */
	uint32_t vector_registers, accumulation_registers; /* for each work-item */
	uint32_t scalar_registers;			   /* for each wave */
	uint32_t lds_bytes;				   /* for each group */
	uint32_t scratch_bytes;				   /* for each work-item */
	uint32_t occupancy_pct; /* of a compute unit's waves, that these allow; 0 if not known */
	uint32_t unused;
};

enum agent_text {
	AGENT_TEXT_RUNTIME,
	AGENT_TEXT_DEVICE,
	AGENT_TEXT_NAME,
	AGENT_TEXT_ADDRESS, /* may be empty */
	AGENT_TEXT_COUNT,
};

struct agent_operation {
	struct agent_record record;
	uint32_t direction;
	uint32_t queue;
	struct agent_shape shape;
	struct agent_resources resources;
	char texts[]; /* as in enum agent_text, each ended by NUL */
};

struct agent_stack {
	struct agent_record record;
	uint32_t end; /* enum stack_end */
	uint32_t frame_count;
	uint64_t range; /* the number of the one that an AGENT_STACK lies in, or 0 */
	uint64_t slice_start;
	uint64_t slice_size;	     /* only after STACK_NO_TABLE, and may be 0 then too */
	struct unwind_state resume;  /* only with a slice */
	struct stack_frame frames[]; /* leaf first; the slice follows */
};

/* One that the program named with ROCTx or NVTX. */
struct agent_range {
	struct agent_record record;
	uint32_t outer; /* the number of the range around it, or 0 */
	char interface[12];
	char name[]; /* ended by NUL */
};

/* From its time on, the thread is in that range; or in none, if it is 0. */
struct agent_range_change {
	struct agent_record record;
	uint32_t thread, range;
};

/* The numbers of three definitions. */
struct agent_origin {
	uint32_t thread, operation, stack;
	uint32_t unused;
};

/* Its time is when the call began. */
struct agent_call {
	struct agent_record record;
	struct agent_origin origin;
	uint64_t bytes;
};

#define AGENT_NOT_MEASURED UINT64_MAX

/* Its time is when the device began to run the operation. */
struct agent_execution {
	struct agent_record record;
	struct agent_origin origin;
	uint64_t duration_ns;
	uint64_t queued_ns; /* or AGENT_NOT_MEASURED */
};

enum agent_block_kind {
	AGENT_HEAP_BLOCK,
	AGENT_SAMPLED_HEAP_BLOCK,
	AGENT_BUFFER,
	AGENT_BLOCK_KIND_COUNT,
};

/* The whole of an AGENT_RELEASE. */
struct agent_block {
	struct agent_record record;
	uint64_t kind;
	uint64_t name; /* no other live block has it */
};

struct agent_allocation {
	struct agent_block block;
	uint64_t bytes; /* that it stands for */
	struct agent_thread thread;
	struct agent_stack stack; /* each of these two has the size of a record of its own */
};

struct agent_sample {
	struct agent_record record;
	uint64_t periods; /* that it stands for */
	struct agent_thread thread;
	struct agent_stack stack; /* as in an allocation */
};

struct agent_mappings {
	struct agent_record record;
	uint64_t is_whole; /* and not one part of a long list */
	char text[];	   /* the lines of /proc/self/maps that are of code */
};

/* At exit. */
struct agent_usage {
	struct agent_record record;
	uint64_t cpu_ns, peak_bytes;
};

/* A sentence for the summary. */
struct agent_note {
	struct agent_record record;
	char runtime[32];
	char text[480];
};

_Static_assert(sizeof(struct agent_header) <= AGENT_HEADER_SIZE, "the header fits");
_Static_assert(sizeof(struct agent_allocation) + STACK_MAX_FRAMES * sizeof(struct stack_frame) +
			       AGENT_SLICE_MAX <=
		       AGENT_RECORD_MAX,
	       "the largest stack fits");

/* The address of an abstract socket. Returns its length, or 0 if the name cannot be one. */
static inline socklen_t agent_socket_address(const char *name, struct sockaddr_un *address)
{
	size_t length = strlen(name);

	if (!length || length >= sizeof(address->sun_path))
		return 0;
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	memcpy(address->sun_path + 1, name, length);
	return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}
