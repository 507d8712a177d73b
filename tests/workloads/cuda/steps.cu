/*
 * cuda-steps STEP... - a CUDA program whose work is known. A step is NAME or NAME=ARGUMENT, and `-`
 * takes further ones from standard input, each answered by a line. Python calls take_step().
 *
 * A kernel's first argument is how many nanoseconds it lasts on the stand-in driver. Errors are
 * ignored, since on the real runtime, which finds no GPU, every call fails.
 */
#include <cuda.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define STEP extern "C" __attribute__((noinline)) void
#define MIB (1L << 20)

__global__ void vector_add(long, float *sum, const float *term)
{
	sum[blockIdx.x * blockDim.x + threadIdx.x] += term[blockIdx.x * blockDim.x + threadIdx.x];
}

namespace physics
{
template <typename Real, int Order> __global__ void stencil(long, Real *field)
{
	field[threadIdx.x] *= Order;
}
} // namespace physics

extern "C" __global__ void plain_c(long)
{
}

static CUmodule module;
static CUfunction function;
static cudaGraphExec_t graph;

static long number(const char *text)
{
	return atol(text);
}

STEP add_vectors(const char *count)
{
	for (long left = number(count); left > 0; left--)
		vector_add<<<8, 256>>>(2000, nullptr, nullptr);
}

STEP launch_shapes(const char *)
{
	long ns = 5000;
	void *arguments[] = { &ns };
	cudaLaunchConfig_t config = {};

	physics::stencil<float, 2><<<dim3(8, 8), dim3(8, 4), 100 << 10>>>(3000, nullptr);
	physics::stencil<double, 4><<<dim3(4, 4, 4), dim3(4, 2, 2)>>>(4000, nullptr);
	plain_c<<<1, 1>>>(1000);
	cudaLaunchKernel((const void *)plain_c, dim3(1U << 30), dim3(1024), arguments, 0, nullptr);
	config.gridDim = dim3(3, 1, 2);
	config.blockDim = dim3(32);
	cudaLaunchKernelExC(&config, (const void *)plain_c, arguments);
}

STEP launch_long(const char *milliseconds)
{
	plain_c<<<2, 64>>>(number(milliseconds) * 1000000);
}

STEP launch_too_wide(const char *)
{
	plain_c<<<1, 2048>>>(1000);
}

static void *add_in_thread(void *count)
{
	cudaStream_t stream = nullptr;

	cudaStreamCreate(&stream);
	for (long left = number((const char *)count); left > 0; left--)
		vector_add<<<8, 256, 0, stream>>>(2000, nullptr, nullptr);
	cudaStreamSynchronize(stream);
	return nullptr;
}

STEP add_in_threads(const char *count)
{
	pthread_t threads[4];

	for (pthread_t &thread : threads)
		pthread_create(&thread, nullptr, add_in_thread, (void *)count);
	for (pthread_t thread : threads)
		pthread_join(thread, nullptr);
}

STEP copy_all_ways(const char *)
{
	cudaMemcpy(nullptr, nullptr, 4 * MIB, cudaMemcpyHostToDevice);
	cudaMemcpyAsync(nullptr, nullptr, 2 * MIB, cudaMemcpyDeviceToDevice);
	cudaMemcpyPeerAsync(nullptr, 1, nullptr, 0, MIB);
	cudaMemset(nullptr, 0, 4096);
	cudaMemcpy(nullptr, nullptr, 1000, cudaMemcpyDeviceToHost);
}

STEP allocate_for_good(const char *)
{
	size_t pitch;
	void *block;

	cudaMalloc(&block, 1L << 50);
	cudaMalloc(&block, 64 * MIB);
	cudaMallocPitch(&block, &pitch, 1000, 1024);
}

STEP allocate_briefly(const char *)
{
	void *block = nullptr;

	cudaMalloc(&block, 256 * MIB);
	cudaFree(block);
}

STEP capture_graph(const char *)
{
	cudaStream_t stream = nullptr;
	cudaGraph_t captured = nullptr;

	cudaStreamCreate(&stream);
	cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
	physics::stencil<float, 2><<<16, 128, 0, stream>>>(7000, nullptr);
	cudaMemcpyAsync(nullptr, nullptr, 512, cudaMemcpyDeviceToDevice, stream);
	physics::stencil<double, 4><<<16, 128, 0, stream>>>(9000, nullptr);
	cudaStreamEndCapture(stream, &captured);
	cudaGraphInstantiate(&graph, captured, 0);
}

STEP replay_graph(const char *count)
{
	for (long left = number(count); left > 0; left--)
		cudaGraphLaunch(graph, nullptr);
}

STEP get_function(const char *name)
{
	CUcontext context;

	cuInit(0);
	cuDevicePrimaryCtxRetain(&context, 0);
	cuCtxSetCurrent(context);
	cuModuleLoadData(&module, "");
	cuModuleGetFunction(&function, module, name);
}

STEP unload_module(const char *)
{
	cuModuleUnload(module);
}

STEP launch_function(const char *count)
{
	long ns = 6000;
	void *arguments[] = { &ns };

	for (long left = number(count); left > 0; left--)
		cuLaunchKernel(function, 5, 3, 2, 16, 4, 2, 0, nullptr, arguments, nullptr);
}

STEP wait_for_device(const char *)
{
	cudaDeviceSynchronize();
}

STEP choose_device(const char *device)
{
	cudaSetDevice(number(device));
}

STEP reset_device(const char *)
{
	cudaDeviceReset();
}

/* Prints the nanoseconds that a launch took, and the peak of resident KiB. */
STEP time_launches(const char *count)
{
	timespec began, ended;
	char line[256];
	long peak_kib = 0;

	clock_gettime(CLOCK_MONOTONIC, &began);
	add_vectors(count);
	clock_gettime(CLOCK_MONOTONIC, &ended);

	FILE *status = fopen("/proc/self/status", "r");

	while (fgets(line, sizeof(line), status))
		sscanf(line, "VmHWM: %ld", &peak_kib);
	fclose(status);
	printf("%f %ld\n",
	       ((ended.tv_sec - began.tv_sec) * 1e9 + (ended.tv_nsec - began.tv_nsec)) /
		       number(count),
	       peak_kib);
}

STEP fork_and_exit(const char *)
{
	if (!fork())
		exit(0);
	wait(nullptr);
}

STEP die(const char *)
{
	raise(SIGKILL);
}

extern "C" __attribute__((noinline)) int take_step(const char *text)
{
	static const struct {
		const char *name;
		void (*take)(const char *argument);
	} steps[] = {
		{ "add", add_vectors },
		{ "shapes", launch_shapes },
		{ "long", launch_long },
		{ "too-wide", launch_too_wide },
		{ "threads", add_in_threads },
		{ "copies", copy_all_ways },
		{ "keep", allocate_for_good },
		{ "borrow", allocate_briefly },
		{ "capture", capture_graph },
		{ "replay", replay_graph },
		{ "function", get_function },
		{ "unload", unload_module },
		{ "launch", launch_function },
		{ "wait", wait_for_device },
		{ "device", choose_device },
		{ "reset", reset_device },
		{ "time", time_launches },
		{ "fork", fork_and_exit },
		{ "die", die },
	};
	size_t length = strcspn(text, "=");

	for (const auto &step : steps) {
		if (strlen(step.name) == length && !strncmp(step.name, text, length)) {
			step.take(text + length + (text[length] == '='));
			return 0;
		}
	}
	abort();
}

static bool answer(void)
{
	printf("%d %p %p\n", getpid(), (void *)function, (void *)graph);
	return !fflush(stdout);
}

int main(int argc, char **argv)
{
	char line[256];

	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "-"))
			take_step(argv[i]);
		else
			while (answer() && scanf("%255s", line) == 1)
				take_step(line);
	}
	return 0;
}
