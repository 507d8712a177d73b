/*
 * hip-steps STEP... - does what it is told, in order. A step is NAME[:COUNT[:SIZE]], where SIZE is
 * work-items, a multiple of 256, or bytes. Step NAME is the function step_NAME. Nothing waits for
 * the device unless it says so. As a library, it has run_step().
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "check.h"
#include "kernels.h"

#define GROUP 256
#define STREAMS 6
#define THREADS 8
#define GRAPH_NODES 10
#define MODULE_BYTES_MAX 65536
#define ROW_BYTES 1024

static float *values;

static dim3 groups(long items)
{
	return dim3(items / GROUP);
}

FRAME void step_add(long count, long items)
{
	while (count--)
		vector_add<<<groups(items), GROUP>>>(values, values, values);
}

FRAME void step_scale(long count, long items)
{
	while (count--)
		physics::scale<float, 3><<<groups(items), GROUP>>>(values);
}

/* 64x32 work-items in groups of 16x4, and 8x1x6 in groups of 4x1x2. */
FRAME void step_shapes(long, long)
{
	vector_add<<<dim3(4, 8), dim3(16, 4)>>>(values, values, values);
	vector_add<<<dim3(2, 1, 3), dim3(4, 1, 2)>>>(values, values, values);
}

static void launch_and_ask(const char *name, const void *kernel, long items, size_t more_lds)
{
	void *arguments[] = { &values };
	int fitting;

	CHECK(hipLaunchKernel(kernel, groups(items), GROUP, arguments, more_lds, nullptr));
	CHECK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&fitting, kernel, GROUP, more_lds));
	printf("%s %ld %d\n", name, items, fitting);
}

/* Prints how many groups HIP expects to fit into a compute unit. */
FRAME void step_resources(long, long)
{
	launch_and_ask("many_registers", (const void *)many_registers, 1024, 0);
	launch_and_ask("spilling", (const void *)spilling, 1024, 0);
	launch_and_ask("tiled", (const void *)tiled, 1024, 0);
	launch_and_ask("tiled", (const void *)tiled, 2048, 16384);
}

/* Replays a graph of ten kernels, and waits. */
FRAME void step_graph(long count, long items)
{
	hipStream_t stream;
	hipGraph_t graph;
	hipGraphExec_t executable;

	CHECK(hipStreamCreate(&stream));
	CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
	for (int i = 0; i < GRAPH_NODES; i++)
		in_graph<<<groups(items), GROUP, 0, stream>>>(values);
	CHECK(hipStreamEndCapture(stream, &graph));
	CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
	while (count--)
		CHECK(hipGraphLaunch(executable, stream));
	CHECK(hipStreamSynchronize(stream));
}

/* hip-module.hsaco lies beside this program. */
static void read_module(char *image)
{
	char path[4096];
	Dl_info self;

	dladdr((void *)read_module, &self);
	snprintf(path, sizeof(path), "%.*s/hip-module.hsaco",
		 (int)(strrchr(self.dli_fname, '/') - self.dli_fname), self.dli_fname);

	FILE *file = fopen(path, "rb");

	if (!file || !fread(image, 1, MODULE_BYTES_MAX, file))
		CHECK(hipErrorFileNotFound);
	fclose(file);
}

/* Loads a module from memory, launches from it, waits, and unloads it. */
FRAME void step_module(long count, long items)
{
	static char image[MODULE_BYTES_MAX];
	hipModule_t module;
	hipFunction_t kernel;
	void *no_arguments[] = { nullptr };

	read_module(image);
	CHECK(hipModuleLoadData(&module, image));
	CHECK(hipModuleGetFunction(&kernel, module, "from_module"));
	while (count--)
		CHECK(hipModuleLaunchKernel(kernel, items / GROUP, 1, 1, GROUP, 1, 1, 0, nullptr,
					    no_arguments, nullptr));
	CHECK(hipDeviceSynchronize());
	CHECK(hipModuleUnload(module));
}

/* COUNT launches on each of six streams, which HIP spreads over fewer queues. */
FRAME void step_streams(long count, long items)
{
	hipStream_t streams[STREAMS];

	for (hipStream_t &stream : streams)
		CHECK(hipStreamCreate(&stream));
	while (count--)
		for (hipStream_t stream : streams)
			vector_add<<<groups(items), GROUP, 0, stream>>>(values, values, values);
}

struct share {
	long count, items;
	hipStream_t stream;
};

FRAME void *thread_that_adds(void *argument)
{
	const share *own = (const share *)argument;

	for (long i = 0; i < own->count; i++)
		vector_add<<<groups(own->items), GROUP, 0, own->stream>>>(values, values, values);
	return nullptr;
}

FRAME void *thread_that_scales(void *argument)
{
	const share *own = (const share *)argument;

	for (long i = 0; i < own->count; i++)
		physics::scale<float, 3><<<groups(own->items), GROUP, 0, own->stream>>>(values);
	return nullptr;
}

/* COUNT launches from each of eight threads, whose streams share queues. Three of them add. */
FRAME void step_threads(long count, long items)
{
	pthread_t threads[THREADS];
	share shares[THREADS];

	for (share &each : shares) {
		each = { count, items, nullptr };
		CHECK(hipStreamCreate(&each.stream));
	}
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], nullptr, i < 3 ? thread_that_adds : thread_that_scales,
			       &shares[i]);
	for (pthread_t thread : threads)
		pthread_join(thread, nullptr);
}

/* Prints the nanoseconds that a launch's own events measure. */
FRAME void step_events(long count, long items)
{
	void *arguments[] = { &values, &values, &values };
	hipEvent_t start, stop;
	float ms;

	CHECK(hipEventCreate(&start));
	CHECK(hipEventCreate(&stop));
	while (count--) {
		CHECK(hipExtLaunchKernel((const void *)vector_add, groups(items), GROUP, arguments,
					 0, nullptr, start, stop, 0));
		CHECK(hipEventSynchronize(stop));
		CHECK(hipEventElapsedTime(&ms, start, stop));
		printf("events %.0f\n", ms * 1e6);
	}
}

/* Packets that are no kernels. */
FRAME void step_markers(long count, long)
{
	hipEvent_t event;

	while (count--) {
		CHECK(hipEventCreate(&event));
		CHECK(hipEventRecord(event, nullptr));
	}
}

/* COUNT copies to the device, twice as many back, and one rectangle to the device. */
FRAME void step_copies(long count, long bytes)
{
	void *host, *device;

	CHECK(hipHostMalloc(&host, bytes, 0));
	CHECK(hipMalloc(&device, bytes));
	for (long i = 0; i < count; i++)
		CHECK(hipMemcpy(device, host, bytes, hipMemcpyHostToDevice));
	for (long i = 0; i < 2 * count; i++)
		CHECK(hipMemcpyAsync(host, device, bytes, hipMemcpyDeviceToHost, nullptr));
	CHECK(hipMemcpy2D(device, 2 * ROW_BYTES, host, 2 * ROW_BYTES, ROW_BYTES,
			  bytes / ROW_BYTES / 2, hipMemcpyHostToDevice));
	CHECK(hipFree(device));
	CHECK(hipHostFree(host));
}

FRAME void step_keep(long count, long bytes)
{
	float *block;

	while (count--)
		CHECK(hipMalloc(&block, bytes));
}

FRAME void step_churn(long count, long bytes)
{
	void *block;

	while (count--) {
		CHECK(hipMalloc(&block, bytes));
		CHECK(hipFree(block));
	}
}

FRAME void step_pin(long, long bytes)
{
	void *block;

	CHECK(hipHostMalloc(&block, bytes, 0));
}

FRAME void step_device(long number, long)
{
	CHECK(hipSetDevice(number));
}

FRAME void step_sync(long, long)
{
	CHECK(hipDeviceSynchronize());
}

/* Waits without telling the runtime so. */
FRAME void step_poll(long, long)
{
	while (hipStreamQuery(nullptr) == hipErrorNotReady)
		usleep(100);
}

static double clock_ns(clockid_t clock)
{
	timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

/* The host computes for COUNT ms of CPU time. */
FRAME void step_host(long ms, long)
{
	double end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ms * 1e6;

	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
		for (volatile int i = 0; i < 10000; i = i + 1) {
		}
}

/* Prints this thread's CPU time and the clock in ns, and the resident bytes. */
FRAME void step_usage(long, long)
{
	FILE *file = fopen("/proc/self/statm", "r");
	long pages = 0;

	if (!file || fscanf(file, "%*d %ld", &pages) != 1)
		CHECK(hipErrorFileNotFound);
	fclose(file);
	printf("usage %.0f %.0f %ld\n", clock_ns(CLOCK_THREAD_CPUTIME_ID),
	       clock_ns(CLOCK_MONOTONIC), pages * getpagesize());
}

/* Until a line comes on standard input. */
FRAME void step_pause(long, long)
{
	puts("paused");
	for (int next = 0; next != '\n' && next != EOF;)
		next = getchar();
}

FRAME void step_kill(long, long)
{
	raise(SIGKILL);
}

#define STEP(name)                 \
	{                          \
#name, step_##name \
	}

static const struct {
	const char *name;
	void (*run)(long count, long size);
} steps[] = { STEP(add),    STEP(scale),   STEP(shapes),  STEP(resources), STEP(graph),
	      STEP(module), STEP(streams), STEP(threads), STEP(events),	   STEP(markers),
	      STEP(copies), STEP(keep),	   STEP(churn),	  STEP(pin),	   STEP(device),
	      STEP(sync),   STEP(poll),	   STEP(host),	  STEP(usage),	   STEP(pause),
	      STEP(kill) };

FRAME void run_step(const char *text)
{
	char name[16] = "";
	long count = 1, size = 1024;

	sscanf(text, "%15[a-z]:%ld:%ld", name, &count, &size);
	if (!values)
		CHECK(hipMalloc(&values, GROUP * sizeof(*values)));
	for (const auto &step : steps) {
		if (strcmp(step.name, name) != 0)
			continue;
		step.run(count, size);
		fflush(stdout);
		return;
	}
	check(hipErrorNotFound, text);
}

int main(int count, char **words)
{
	setvbuf(stdout, nullptr, _IOLBF, 0);
	for (int i = 1; i < count; i++)
		run_step(words[i]);
	return 0;
}
