/* stand_in.h - what the stand-ins for NVIDIA's driver and for CUPTI tell each other. */
#pragma once

#include <cupti.h>
#include <stdbool.h>
#include <time.h>

/* Those of an H100. Every kernel takes the same. */
#define STAND_IN_DEVICES 2
#define STAND_IN_REGISTERS 40
#define STAND_IN_STATIC_SHARED_BYTES 1024
#define STAND_IN_LOCAL_BYTES 16

struct CUctx_st {
	int device;
};

/* A kernel, a copy or a fill, with the times at which it will have run. */
struct work {
	CUpti_ActivityKind kind;
	CUpti_ActivityMemcpyKind copy_kind;
	const char *name;
	unsigned int grid[3], block[3], shared_bytes;
	uint64_t bytes, duration_ns, start_ns;
	uint32_t correlation, device, stream, graph;
};

struct tool {
	void (*on_call)(CUpti_CallbackId id, CUpti_CallbackData *data);
	void (*on_work)(const struct work *work);
	void (*on_context_end)(CUcontext context);
};

void stand_in_add_tool(const struct tool *added);

/* CUPTI's clock, which is not the one that rankflame goes by. */
static inline uint64_t stand_in_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}
