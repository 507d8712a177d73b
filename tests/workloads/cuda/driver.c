/*
 * driver.c - a stand-in for libcuda.so.1, with two GPUs that compute nothing.
 *
 * A kernel lasts for as many nanoseconds as its first argument says, and a copy for one a byte. A
 * stream runs its work in order, and a wait sleeps until that has ended.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

#define BLOCK_THREADS_MAX 1024
#define GRAPH_NODES_MAX 16
#define PITCH_BYTES 512
#define DEFAULT_STREAM_ID 7

struct CUgraph_st {
	struct work nodes[GRAPH_NODES_MAX];
	unsigned int count;
};

struct CUstream_st {
	uint32_t id;
	uint64_t end_ns;
	CUgraph capture;
};

/* Like a real module's, its handles are given out again once it is unloaded. */
static struct CUmod_st {
	struct CUfunc_st {
		const char *name;
	} functions[64];
	unsigned int count;
} only_module;

static struct CUctx_st contexts[STAND_IN_DEVICES] = { { 0 }, { 1 } };
static struct CUstream_st default_streams[STAND_IN_DEVICES] = { { .id = DEFAULT_STREAM_ID },
								{ .id = DEFAULT_STREAM_ID + 1 } };
static uint64_t device_end_ns[STAND_IN_DEVICES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct tool *tool;
static __thread CUcontext current;

struct call {
	CUpti_CallbackId id;
	CUpti_CallbackData data;
	uint64_t tools_own;
};

void stand_in_add_tool(const struct tool *added)
{
	tool = added;
}

static void enter(struct call *call, CUpti_CallbackId id, const char *name, const char *symbol,
		  const void *parameters)
{
	static atomic_uint last_correlation;

	*call = (struct call){ id,
			       { .callbackSite = CUPTI_API_ENTER,
				 .functionName = name,
				 .functionParams = parameters,
				 .symbolName = symbol,
				 .context = current,
				 .correlationData = &call->tools_own,
				 .correlationId = ++last_correlation },
			       0 };
	if (tool)
		tool->on_call(id, &call->data);
}

static CUresult leave(struct call *call, CUresult result)
{
	call->data.callbackSite = CUPTI_API_EXIT;
	call->data.functionReturnValue = &result;
	if (tool)
		tool->on_call(call->id, &call->data);
	call->data.functionReturnValue = NULL;
	return result;
}

/* cuda.h turns a function's plain name into that of its latest version. */
#define ENTER_VERSION(function, symbol, ...)                  \
	const function##_params parameters = { __VA_ARGS__ }; \
	struct call call;                                     \
	enter(&call, CUPTI_DRIVER_TRACE_CBID_##function, #function, symbol, &parameters)
#define ENTER(function, ...) ENTER_VERSION(function, NULL, __VA_ARGS__)

static void inject(void)
{
	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *library = path ? dlopen(path, RTLD_NOW) : NULL;
	int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;

	if (initialize)
		initialize();
}

CUresult cuInit(unsigned int Flags)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, inject);
	return Flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
	const char *claimed = getenv("CUDA_STAND_IN_VERSION");

	*driverVersion = claimed ? atoi(claimed) : CUDA_VERSION;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
	*count = STAND_IN_DEVICES;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	*device = ordinal;
	return ordinal < STAND_IN_DEVICES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
	snprintf(name, len, "Stand-in H100");
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *pciBusId, int len, CUdevice dev)
{
	snprintf(pciBusId, len, "0000:%02X:00.0", dev ? 0x2a : 0x17);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
	static const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
		[CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
		[CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 9,
		[CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
		[CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR] = 32,
		[CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = 65536,
		[CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = 228 << 10,
		[CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK] = 1024,
	};

	*pi = values[attrib];
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
	*pctx = &contexts[dev];
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice dev)
{
	ENTER(cuDevicePrimaryCtxReset, dev);
	if (tool)
		tool->on_context_end(&contexts[dev]);
	return leave(&call, CUDA_SUCCESS);
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
	current = ctx;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
	*device = current ? current->device : 0;
	return current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	ENTER(cuModuleLoadData, module, image);
	*module = &only_module;
	return leave(&call, CUDA_SUCCESS);
}

CUresult cuModuleUnload(CUmodule hmod)
{
	hmod->count = 0;
	return CUDA_SUCCESS;
}

/* Names last for ever, since records point to them. */
CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
	if (!strcmp(name, "absent"))
		return CUDA_ERROR_NOT_FOUND;
	*hfunc = &hmod->functions[__atomic_fetch_add(&hmod->count, 1, __ATOMIC_RELAXED)];
	(*hfunc)->name = strdup(name);
	return CUDA_SUCCESS;
}

static CUstream stream_or_default(CUstream stream)
{
	return stream ?: &default_streams[current->device];
}

static CUresult submit(const struct call *call, CUstream given, struct work work)
{
	CUstream stream = stream_or_default(given);
	uint64_t now_ns = stand_in_now_ns();

	if (stream->capture) {
		stream->capture->nodes[stream->capture->count++] = work;
		return CUDA_SUCCESS;
	}
	work.correlation = call->data.correlationId;
	work.device = current->device;
	work.stream = stream->id;
	pthread_mutex_lock(&lock);
	work.start_ns = stream->end_ns > now_ns ? stream->end_ns : now_ns;
	stream->end_ns = work.start_ns + work.duration_ns;
	if (device_end_ns[work.device] < stream->end_ns)
		device_end_ns[work.device] = stream->end_ns;
	pthread_mutex_unlock(&lock);
	if (tool)
		tool->on_work(&work);
	return CUDA_SUCCESS;
}

static CUresult sleep_until(uint64_t end_ns)
{
	struct timespec end = { end_ns / 1000000000, end_ns % 1000000000 };

	while (stand_in_now_ns() < end_ns)
		clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &end, NULL);
	return CUDA_SUCCESS;
}

static CUresult launch(const struct call *call, const CUlaunchConfig *config, void **arguments)
{
	if (config->blockDimX * config->blockDimY * config->blockDimZ > BLOCK_THREADS_MAX)
		return CUDA_ERROR_INVALID_VALUE;
	return submit(call, config->hStream,
		      (struct work){
			      .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
			      .name = call->data.symbolName,
			      .grid = { config->gridDimX, config->gridDimY, config->gridDimZ },
			      .block = { config->blockDimX, config->blockDimY, config->blockDimZ },
			      .shared_bytes = config->sharedMemBytes,
			      .duration_ns = *(const long *)arguments[0],
		      });
}

#define SIZES gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY,
			unsigned int gridDimZ, unsigned int blockDimX, unsigned int blockDimY,
			unsigned int blockDimZ, unsigned int sharedMemBytes, CUstream hStream,
			void **kernelParams, void **extra)
{
	ENTER_VERSION(cuLaunchKernel, f->name, f, SIZES, hStream, kernelParams, extra);
	return leave(&call,
		     launch(&call, &(CUlaunchConfig){ SIZES, hStream, NULL, 0 }, kernelParams));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
			  void **extra)
{
	ENTER_VERSION(cuLaunchKernelEx, f->name, config, f, kernelParams, extra);
	return leave(&call, launch(&call, config, kernelParams));
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
	ENTER(cuMemAlloc, dptr, bytesize);
	if (bytesize >> 40)
		return leave(&call, CUDA_ERROR_OUT_OF_MEMORY);
	*dptr = (uintptr_t)malloc(1);
	return leave(&call, CUDA_SUCCESS);
}

CUresult cuMemAllocPitch(CUdeviceptr *dptr, size_t *pPitch, size_t WidthInBytes, size_t Height,
			 unsigned int ElementSizeBytes)
{
	ENTER(cuMemAllocPitch, dptr, pPitch, WidthInBytes, Height, ElementSizeBytes);
	*pPitch = (WidthInBytes + PITCH_BYTES - 1) / PITCH_BYTES * PITCH_BYTES;
	*dptr = (uintptr_t)malloc(1);
	return leave(&call, CUDA_SUCCESS);
}

CUresult cuMemFree(CUdeviceptr dptr)
{
	ENTER(cuMemFree, dptr);
	free((void *)dptr);
	return leave(&call, CUDA_SUCCESS);
}

static CUresult copy(const struct call *call, CUstream stream, CUpti_ActivityMemcpyKind kind,
		     size_t bytes)
{
	return submit(call, stream,
		      (struct work){ .kind = CUPTI_ACTIVITY_KIND_MEMCPY,
				     .copy_kind = kind,
				     .bytes = bytes,
				     .duration_ns = bytes });
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
	ENTER(cuMemcpyHtoD, dstDevice, srcHost, ByteCount);
	copy(&call, NULL, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, ByteCount);
	return leave(&call, sleep_until(stream_or_default(NULL)->end_ns));
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
	ENTER(cuMemcpyDtoH, dstHost, srcDevice, ByteCount);
	copy(&call, NULL, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, ByteCount);
	return leave(&call, sleep_until(stream_or_default(NULL)->end_ns));
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
			   CUstream hStream)
{
	ENTER(cuMemcpyDtoDAsync, dstDevice, srcDevice, ByteCount, hStream);
	return leave(&call, copy(&call, hStream, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD, ByteCount));
}

CUresult cuMemcpyPeerAsync(CUdeviceptr dstDevice, CUcontext dstContext, CUdeviceptr srcDevice,
			   CUcontext srcContext, size_t ByteCount, CUstream hStream)
{
	ENTER(cuMemcpyPeerAsync, dstDevice, dstContext, srcDevice, srcContext, ByteCount, hStream);
	return leave(&call, submit(&call, hStream,
				   (struct work){ .kind = CUPTI_ACTIVITY_KIND_MEMCPY2,
						  .copy_kind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP,
						  .bytes = ByteCount,
						  .duration_ns = ByteCount }));
}

CUresult cuMemsetD8(CUdeviceptr dstDevice, unsigned char uc, size_t N)
{
	ENTER(cuMemsetD8, dstDevice, uc, N);
	return leave(&call, submit(&call, NULL,
				   (struct work){ .kind = CUPTI_ACTIVITY_KIND_MEMSET,
						  .bytes = N,
						  .duration_ns = N }));
}

CUresult cuStreamCreate(CUstream *phStream, unsigned int Flags)
{
	static atomic_uint last_id = DEFAULT_STREAM_ID + STAND_IN_DEVICES;

	if (!(*phStream = calloc(1, sizeof(**phStream))))
		return CUDA_ERROR_OUT_OF_MEMORY;
	(*phStream)->id = ++last_id;
	return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
	ENTER(cuStreamSynchronize, hStream);
	return leave(&call, sleep_until(stream_or_default(hStream)->end_ns));
}

CUresult cuCtxSynchronize(void)
{
	struct call call;

	enter(&call, CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, "cuCtxSynchronize", NULL, NULL);
	return leave(&call, sleep_until(device_end_ns[current->device]));
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
	ENTER(cuStreamBeginCapture, hStream, mode);
	hStream->capture = calloc(1, sizeof(*hStream->capture));
	return leave(&call, CUDA_SUCCESS);
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
	ENTER(cuStreamEndCapture, hStream, phGraph);
	*phGraph = hStream->capture;
	hStream->capture = NULL;
	return leave(&call, CUDA_SUCCESS);
}

CUresult cuGraphInstantiate(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags)
{
	*phGraphExec = (CUgraphExec)hGraph;
	return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
	const struct CUgraph_st *graph = (CUgraph)hGraphExec;

	ENTER(cuGraphLaunch, hGraphExec, hStream);
	for (unsigned int i = 0; i < graph->count; i++) {
		struct work node = graph->nodes[i];

		node.graph = 1;
		submit(&call, hStream, node);
	}
	return leave(&call, CUDA_SUCCESS);
}
