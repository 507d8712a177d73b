/*
 * runtime.c - a stand-in for libcudart, since the real one runs only on the real driver.
 *
 * It has what nvcc's code calls. Like the real one, it passes a launch from __cudaLaunchKernel to
 * cudaLaunchKernel and on to the driver, which it calls through pointers. The handle of a kernel
 * tells nothing of its name.
 */
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#define KERNELS_MAX 64

/* crt/host_runtime.h declares these for C++ alone. */
void **__cudaRegisterFatBinary(void *image);
void __cudaRegisterFatBinaryEnd(void **image);
void __cudaUnregisterFatBinary(void **image);
char __cudaInitModule(void **image);
void __cudaRegisterFunction(void **image, const char *host, char *device, const char *name);
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream);
cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void *stream);
cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *host);
cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void **arguments,
			       size_t shared, cudaStream_t stream);

static struct CUkern_st {
	const void *host;
	const char *name;
	CUfunction function;
} kernels[KERNELS_MAX];
static unsigned int kernel_count;
static __thread cudaLaunchConfig_t pushed;
static __thread int has_context;

static cudaKernel_t find_kernel(const void *host_or_handle)
{
	for (unsigned int i = 0; i < kernel_count; i++)
		if (kernels[i].host == host_or_handle || &kernels[i] == host_or_handle)
			return &kernels[i];
	abort();
}

static void load_kernels(void)
{
	typeof(cuModuleGetFunction) *get_function = dlsym(RTLD_DEFAULT, "cuModuleGetFunction");
	CUmodule module;

	cuInit(0);
	cuModuleLoadData(&module, "");
	for (unsigned int i = 0; i < kernel_count; i++)
		get_function(&kernels[i].function, module, kernels[i].name);
}

cudaError_t cudaSetDevice(int device)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	CUcontext context;

	pthread_once(&once, load_kernels);
	has_context = 1;
	cuDevicePrimaryCtxRetain(&context, device);
	return (cudaError_t)cuCtxSetCurrent(context);
}

#define ON_DEVICE(call) (has_context || !cudaSetDevice(0) ? (cudaError_t)(call) : cudaErrorNoDevice)

void **__cudaRegisterFatBinary(void *image)
{
	return image;
}

void __cudaRegisterFatBinaryEnd(void **image __attribute__((unused)))
{
}

void __cudaUnregisterFatBinary(void **image __attribute__((unused)))
{
}

char __cudaInitModule(void **image __attribute__((unused)))
{
	return 1;
}

void __cudaRegisterFunction(void **image, const char *host, char *device, const char *name)
{
	kernels[kernel_count++] = (struct CUkern_st){ host, name, NULL };
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream)
{
	pushed = (cudaLaunchConfig_t){ grid, block, shared, stream, NULL, 0 };
	return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void *stream)
{
	*grid = pushed.gridDim;
	*block = pushed.blockDim;
	*shared = pushed.dynamicSmemBytes;
	*(cudaStream_t *)stream = pushed.stream;
	return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *host)
{
	*kernel = find_kernel(host);
	return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void **arguments,
			       size_t shared, cudaStream_t stream)
{
	return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
			     size_t sharedMem, cudaStream_t stream)
{
	return ON_DEVICE(cuLaunchKernel(find_kernel(func)->function, gridDim.x, gridDim.y,
					gridDim.z, blockDim.x, blockDim.y, blockDim.z, sharedMem,
					stream, args, NULL));
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *func, void **args)
{
	const dim3 grid = config->gridDim, block = config->blockDim;
	const CUlaunchConfig same = {
		grid.x,		grid.y, grid.z, block.x, block.y, block.z, config->dynamicSmemBytes,
		config->stream, NULL,	0
	};

	return ON_DEVICE(cuLaunchKernelEx(&same, find_kernel(func)->function, args, NULL));
}

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
	return ON_DEVICE(cuMemAlloc((CUdeviceptr *)devPtr, size));
}

cudaError_t cudaMallocPitch(void **devPtr, size_t *pitch, size_t width, size_t height)
{
	return ON_DEVICE(cuMemAllocPitch((CUdeviceptr *)devPtr, pitch, width, height, 4));
}

cudaError_t cudaFree(void *devPtr)
{
	return ON_DEVICE(cuMemFree((CUdeviceptr)devPtr));
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind)
{
	return ON_DEVICE(kind == cudaMemcpyHostToDevice
				 ? cuMemcpyHtoD((CUdeviceptr)dst, src, count)
				 : cuMemcpyDtoH(dst, (CUdeviceptr)src, count));
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
			    cudaStream_t stream)
{
	return ON_DEVICE(cuMemcpyDtoDAsync((CUdeviceptr)dst, (CUdeviceptr)src, count, stream));
}

cudaError_t cudaMemcpyPeerAsync(void *dst, int dstDevice, const void *src, int srcDevice,
				size_t count, cudaStream_t stream)
{
	return ON_DEVICE(
		cuMemcpyPeerAsync((CUdeviceptr)dst, NULL, (CUdeviceptr)src, NULL, count, stream));
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count)
{
	return ON_DEVICE(cuMemsetD8((CUdeviceptr)devPtr, value, count));
}

cudaError_t cudaStreamCreate(cudaStream_t *pStream)
{
	return ON_DEVICE(cuStreamCreate(pStream, 0));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
	return ON_DEVICE(cuStreamSynchronize(stream));
}

cudaError_t cudaDeviceSynchronize(void)
{
	return ON_DEVICE(cuCtxSynchronize());
}

cudaError_t cudaDeviceReset(void)
{
	CUdevice device;

	return ON_DEVICE(cuCtxGetDevice(&device) ?: cuDevicePrimaryCtxReset(device));
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
	return ON_DEVICE(cuStreamBeginCapture(stream, (CUstreamCaptureMode)mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph)
{
	return ON_DEVICE(cuStreamEndCapture(stream, pGraph));
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
				 unsigned long long flags)
{
	return ON_DEVICE(cuGraphInstantiate(pGraphExec, graph, flags));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream)
{
	return ON_DEVICE(cuGraphLaunch(graphExec, stream));
}
