/*
 * hsa-steps MODULE STEP... - uses AMD's HSA runtime directly, in ways that HIP does not. MODULE is
 * hip-module.hsaco. A step is NAME[:COUNT[:ITEMS]], is the function step_NAME, has a queue of 64
 * packets to itself, and waits for its kernels.
 */
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(call) check(call, #call)
#define FRAME __attribute__((noinline))
#define QUEUE_SIZE 64
#define GROUP 64
#define THREADS 4
#define CROWD 80
#define BATCH 10
#define NO_SIGNAL ((hsa_signal_t){ 0 })

static const char *module_path;
static hsa_agent_t gpu;
static hsa_executable_t executable;
static hsa_queue_t *queue;
static uint64_t kernel, other_kernel;
static long count, items;

static void check(hsa_status_t status, const char *call)
{
	if (status == HSA_STATUS_SUCCESS)
		return;
	fprintf(stderr, "%s: %#x\n", call, status);
	exit(1);
}

static hsa_status_t take_gpu(hsa_agent_t agent, void *found)
{
	hsa_device_type_t type;

	CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
	if (type == HSA_DEVICE_TYPE_GPU)
		*(hsa_agent_t *)found = agent;
	return HSA_STATUS_SUCCESS;
}

static uint64_t kernel_named(const char *name)
{
	hsa_executable_symbol_t symbol;
	uint64_t object;

	CHECK(hsa_executable_get_symbol_by_name(executable, name, &gpu, &symbol));
	CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
					     &object));
	return object;
}

static void start(void)
{
	hsa_code_object_reader_t reader;
	int file = open(module_path, O_RDONLY);

	CHECK(hsa_init());
	CHECK(hsa_iterate_agents(take_gpu, &gpu));
	CHECK(hsa_code_object_reader_create_from_file(file, &reader));
	CHECK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
					NULL, &executable));
	CHECK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
	CHECK(hsa_executable_freeze(executable, NULL));
	CHECK(hsa_code_object_reader_destroy(reader));
	close(file);
	kernel = kernel_named("from_module.kd");
	other_kernel = kernel_named("also_from_module.kd");
}

static void stop(void)
{
	CHECK(hsa_executable_destroy(executable));
	CHECK(hsa_shut_down());
}

static hsa_signal_t new_signal(long value)
{
	hsa_signal_t signal;

	CHECK(hsa_signal_create(value, 0, NULL, &signal));
	return signal;
}

static void await(hsa_signal_t signal)
{
	while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX,
					 HSA_WAIT_STATE_BLOCKED))
		;
}

static void *slot_at(uint64_t index)
{
	while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size)
		sched_yield();
	return (hsa_kernel_dispatch_packet_t *)queue->base_address + index % queue->size;
}

static void publish(void *slot, const void *packet, hsa_packet_type_t type)
{
	const size_t header = sizeof(uint16_t);

	memcpy((char *)slot + header, (const char *)packet + header,
	       sizeof(hsa_kernel_dispatch_packet_t) - header);
	__atomic_store_n((uint16_t *)slot, type | 1 << HSA_PACKET_HEADER_BARRIER, __ATOMIC_RELEASE);
}

static void write_kernel(uint64_t index, uint64_t object, hsa_signal_t signal)
{
	hsa_kernel_dispatch_packet_t packet = { .setup = 1,
						.workgroup_size_x = GROUP,
						.workgroup_size_y = 1,
						.workgroup_size_z = 1,
						.grid_size_x = items,
						.grid_size_y = 1,
						.grid_size_z = 1,
						.kernel_object = object,
						.completion_signal = signal };

	publish(slot_at(index), &packet, HSA_PACKET_TYPE_KERNEL_DISPATCH);
}

FRAME static void launch(uint64_t object, hsa_signal_t signal)
{
	uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);

	write_kernel(index, object, signal);
	hsa_signal_store_screlease(queue->doorbell_signal, (int64_t)index);
}

static void add_barrier(hsa_signal_t dependency, hsa_signal_t signal)
{
	hsa_barrier_and_packet_t packet = { .dep_signal = { dependency },
					    .completion_signal = signal };
	uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);

	publish(slot_at(index), &packet, HSA_PACKET_TYPE_BARRIER_AND);
	hsa_signal_store_screlease(queue->doorbell_signal, (int64_t)index);
}

static void drain(void)
{
	hsa_signal_t signal = new_signal(1);

	add_barrier(NO_SIGNAL, signal);
	await(signal);
	CHECK(hsa_signal_destroy(signal));
}

static hsa_signal_t close_gate(void)
{
	hsa_signal_t gate = new_signal(1);

	add_barrier(gate, NO_SIGNAL);
	return gate;
}

static void open_gate(hsa_signal_t gate)
{
	hsa_signal_store_screlease(gate, 0);
	drain();
	CHECK(hsa_signal_destroy(gate));
}

FRAME static void step_launch(void)
{
	for (long i = 0; i < count; i++)
		launch(kernel, NO_SIGNAL);
}

/* COUNT times ten kernels for one ring of the doorbell, with no slots reserved. */
FRAME static void step_batches(void)
{
	for (uint64_t index = 0; index < (uint64_t)count * BATCH; index++) {
		write_kernel(index, kernel, NO_SIGNAL);
		if (index % BATCH != BATCH - 1)
			continue;
		hsa_queue_store_write_index_screlease(queue, index + 1);
		hsa_signal_store_relaxed(queue->doorbell_signal, (int64_t)index);
	}
}

FRAME static void *thread_of_kernel(void *unused)
{
	for (long i = 0; i < count; i++)
		launch(kernel, NO_SIGNAL);
	return unused;
}

FRAME static void *thread_of_other_kernel(void *unused)
{
	for (long i = 0; i < count; i++)
		launch(other_kernel, NO_SIGNAL);
	return unused;
}

/* COUNT kernels from each of four threads, with no lock. One of them launches the other kernel. */
FRAME static void step_threads(void)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, i ? thread_of_kernel : thread_of_other_kernel,
			       NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

/* COUNT kernels from each of more threads than the queue has slots. */
FRAME static void step_crowd(void)
{
	hsa_signal_t gate = close_gate();
	pthread_t threads[CROWD];

	for (int i = 0; i < CROWD; i++)
		pthread_create(&threads[i], NULL, thread_of_kernel, NULL);
	while (hsa_queue_load_write_index_relaxed(queue) <= CROWD)
		sched_yield();
	hsa_signal_store_screlease(gate, 0);
	for (int i = 0; i < CROWD; i++)
		pthread_join(threads[i], NULL);
	open_gate(gate);
}

/* One signal, polled and raised again each time. Prints the nanoseconds that it measured. */
FRAME static void step_timed(void)
{
	hsa_amd_profiling_dispatch_time_t times;
	hsa_signal_t signal = new_signal(0);

	CHECK(hsa_amd_profiling_set_profiler_enabled(queue, true));
	for (long i = 0; i < count; i++) {
		if (i % 2)
			hsa_signal_add_screlease(signal, 1);
		else
			hsa_signal_store_screlease(signal, 1);
		launch(kernel, signal);
		while (hsa_signal_load_scacquire(signal))
			usleep(50);
		CHECK(hsa_amd_profiling_get_dispatch_time(gpu, signal, &times));
		printf("timed %lu\n", times.end - times.start);
	}
	CHECK(hsa_signal_destroy(signal));
}

/* One signal counts all of the kernels down, and none starts until all have been launched. */
FRAME static void step_shared(void)
{
	hsa_signal_t signal = new_signal(count), gate = close_gate();

	for (long i = 0; i < count; i++)
		launch(kernel, signal);
	open_gate(gate);
	CHECK(hsa_signal_destroy(signal));
}

/* Fills every slot before the device may begin. */
FRAME static void step_full(void)
{
	hsa_signal_t gate = close_gate();

	for (int i = 1; i < QUEUE_SIZE; i++)
		launch(kernel, NO_SIGNAL);
	open_gate(gate);
}

/* A child runs the exit handlers while kernels are in flight. */
FRAME static void step_fork(void)
{
	hsa_signal_t gate = close_gate();
	int status = -1;

	step_launch();
	fflush(stdout);
	if (!fork())
		exit(0);
	wait(&status);
	printf("child %d\n", status);
	open_gate(gate);
}

/* A kernel that no code object has. */
FRAME static void step_nameless(void)
{
	launch(kernel + 8, NO_SIGNAL);
}

static const struct {
	const char *name;
	void (*run)(void);
	hsa_queue_type32_t queue_type;
} steps[] = {
	{ "launch", step_launch, HSA_QUEUE_TYPE_MULTI },
	{ "cooperative", step_launch, HSA_QUEUE_TYPE_COOPERATIVE },
	{ "batches", step_batches, HSA_QUEUE_TYPE_SINGLE },
	{ "threads", step_threads, HSA_QUEUE_TYPE_MULTI },
	{ "crowd", step_crowd, HSA_QUEUE_TYPE_MULTI },
	{ "timed", step_timed, HSA_QUEUE_TYPE_MULTI },
	{ "shared", step_shared, HSA_QUEUE_TYPE_MULTI },
	{ "full", step_full, HSA_QUEUE_TYPE_MULTI },
	{ "fork", step_fork, HSA_QUEUE_TYPE_MULTI },
	{ "nameless", step_nameless, HSA_QUEUE_TYPE_MULTI },
};

/* The step `restart` shuts the runtime down, and starts it again. */
static void run_step(char *text)
{
	const char *name = strsep(&text, ":");

	count = text ? strtol(strsep(&text, ":"), NULL, 10) : 1;
	items = text ? strtol(text, NULL, 10) : 1024;
	if (strcmp(name, "restart") == 0) {
		stop();
		start();
		return;
	}
	for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++) {
		if (strcmp(steps[i].name, name) != 0)
			continue;
		CHECK(hsa_queue_create(gpu, QUEUE_SIZE, steps[i].queue_type, NULL, NULL, UINT32_MAX,
				       UINT32_MAX, &queue));
		steps[i].run();
		drain();
		CHECK(hsa_queue_destroy(queue));
		return;
	}
	check(HSA_STATUS_ERROR_INVALID_ARGUMENT, name);
}

int main(int word_count, char **words)
{
	module_path = words[1];
	start();
	for (int i = 2; i < word_count; i++)
		run_step(words[i]);
	stop();
	return 0;
}
