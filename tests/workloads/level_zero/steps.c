/*
 * steps.c - Level Zero work of known amounts, for the stand-in driver: level_zero-steps STEP...
 *
 * Each step has a context of its own, and says in its comment what it runs. Sizes are in
 * work-items, global by group. A number among the steps is how many launches a flood makes.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "session.h"

#define ASYNCHRONOUS ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS
#define THREADS 4
#define FLOOD_BATCH 1000

static long flood_count = 1000;

/*
 * lengthy: once, 50 ms, 1 by 1; the counter wraps meanwhile. vector_add: 100 times 20 us, 2048 by
 * 128, and once refused. stencil: 10 times 100 us, 64x32 by 8x4; then 5 times, 128x32 by 16x4.
 */
STEP immediate(const struct session *session)
{
	ze_command_list_handle_t list = new_immediate_list(session, ASYNCHRONOUS);
	ze_kernel_handle_t lengthy = new_kernel(session, "lengthy", 50 * MS, 1, 1);
	ze_kernel_handle_t add = new_kernel(session, "vector_add", 20 * US, 128, 1);

	LAUNCH(list, lengthy, 1, 1, NULL);
	for (int i = 0; i < 100; i++)
		LAUNCH(list, add, 16, 1, NULL);
	EXPECT(zeCommandListAppendLaunchKernel(list, add, &(ze_group_count_t){ 0, 1, 1 }, NULL, 0,
					       NULL) != ZE_RESULT_SUCCESS);
	DRAIN(session, list);
	CHECK(zeKernelDestroy(add));

	/* It is likely to get the same handle. */
	ze_kernel_handle_t stencil = new_kernel(session, "stencil", 100 * US, 8, 4);

	EXPECT(zeKernelSetGroupSize(stencil, 4096, 4096, 1) != ZE_RESULT_SUCCESS);
	for (int i = 0; i < 15; i++) {
		if (i == 10)
			CHECK(zeKernelSetGroupSize(stencil, 16, 4, 1));
		LAUNCH(list, stencil, 8, 8, NULL);
	}
	DRAIN(session, list);
	CHECK(zeKernelDestroy(stencil));
	CHECK(zeKernelDestroy(lengthy));
	CHECK(zeCommandListDestroy(list));
}

/* cooperative: once, 10 us, 256 by 64. indirect: likewise, but its groups are in device memory. */
STEP other_launches(const struct session *session)
{
	ze_command_list_handle_t list =
		new_immediate_list(session, ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
	ze_group_count_t groups = { 4, 1, 1 };

	CHECK(zeCommandListAppendLaunchCooperativeKernel(
		list, new_kernel(session, "cooperative", 10 * US, 64, 1), &groups, NULL, 0, NULL));
	CHECK(zeCommandListAppendLaunchKernelIndirect(
		list, new_kernel(session, "indirect", 10 * US, 64, 1), &groups, NULL, 0, NULL));
	CHECK(zeCommandListDestroy(list));
}

STEP record_list(ze_command_list_handle_t list, ze_kernel_handle_t kernel, int launches)
{
	for (int i = 0; i < launches; i++)
		LAUNCH(list, kernel, 4, 1, NULL);
	CHECK(zeCommandListClose(list));
}

/*
 * All are 256 by 64. replayed: twice in a list that runs 25 times, 30 us. after_reset: in the same
 * list, 5 times with a fence, 40 us. never_run: appended, but its list is only refused.
 */
STEP regular(const struct session *session)
{
	ze_command_queue_handle_t queue = new_queue(session);
	ze_command_list_handle_t list = new_list(session), unused = new_list(session);
	ze_fence_handle_t fence;

	record_list(list, new_kernel(session, "replayed", 30 * US, 64, 1), 2);
	for (int i = 0; i < 25; i++) {
		CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL));
		CHECK(zeCommandQueueSynchronize(queue, FOREVER));
	}
	CHECK(zeCommandListReset(list));
	record_list(list, new_kernel(session, "after_reset", 40 * US, 64, 1), 1);
	CHECK(zeFenceCreate(queue, &(ze_fence_desc_t){ .stype = ZE_STRUCTURE_TYPE_FENCE_DESC },
			    &fence));
	for (int i = 0; i < 5; i++) {
		CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &list, fence));
		CHECK(zeFenceHostSynchronize(fence, FOREVER));
		CHECK(zeFenceReset(fence));
	}
	LAUNCH(unused, new_kernel(session, "never_run", 10 * US, 64, 1), 4, 1, NULL);
	EXPECT(zeCommandQueueExecuteCommandLists(queue, 1, &unused, NULL) != ZE_RESULT_SUCCESS);
	CHECK(zeFenceDestroy(fence));
	CHECK(zeCommandListDestroy(unused));
	CHECK(zeCommandListDestroy(list));
	CHECK(zeCommandQueueDestroy(queue));
}

/* piled_up: 256 by 64, 50 us, twice in a list that is submitted 12 times before it can start. */
STEP back_to_back(const struct session *session)
{
	ze_command_queue_handle_t queue = new_queue(session);
	ze_command_list_handle_t list = new_list(session);
	struct event gate = new_event(session, 0);

	CHECK(zeCommandListAppendWaitOnEvents(list, 1, &gate.handle));
	record_list(list, new_kernel(session, "piled_up", 50 * US, 64, 1), 2);
	for (int i = 0; i < 10; i++)
		CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL));
	CHECK(zeCommandQueueExecuteCommandLists(queue, 2,
						(ze_command_list_handle_t[]){ list, list }, NULL));
	CHECK(zeEventHostSignal(gate.handle));
	CHECK(zeCommandQueueSynchronize(queue, FOREVER));
	destroy_event(gate);
	CHECK(zeCommandListDestroy(list));
	CHECK(zeCommandQueueDestroy(queue));
}

/*
 * Each signals an event of the program's, 10 times, 64 by 64. plain_event: 60 us. timestamp_event:
 * 70 us, and prints the ticks that it read. shared_event: 80 us, from a pool for other processes.
 */
STEP events(const struct session *session)
{
	const char *names[] = { "plain_event", "timestamp_event", "shared_event" };
	ze_event_pool_flags_t flags[] = { 0, ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP,
					  ZE_EVENT_POOL_FLAG_IPC };
	ze_command_list_handle_t list = new_immediate_list(session, ASYNCHRONOUS);
	uint64_t ticks = 0;

	for (int kind = 0; kind < 3; kind++) {
		ze_kernel_handle_t kernel =
			new_kernel(session, names[kind], (60 + 10 * kind) * US, 64, 1);
		struct event event = new_event(session, flags[kind]), gate = new_event(session, 0);
		ze_kernel_timestamp_result_t times;

		for (int i = 0; i < 10; i++) {
			CHECK(zeCommandListAppendLaunchKernel(list, kernel,
							      &(ze_group_count_t){ 1, 1, 1 },
							      event.handle, 1, &gate.handle));
			EXPECT(zeEventQueryStatus(event.handle) == ZE_RESULT_NOT_READY);
			CHECK(zeEventHostSignal(gate.handle));
			CHECK(zeEventHostSynchronize(event.handle, FOREVER));
			if (flags[kind] == ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP) {
				CHECK(zeEventQueryKernelTimestamp(event.handle, &times));
				ticks += (uint32_t)(times.global.kernelEnd -
						    times.global.kernelStart);
			}
			CHECK(zeEventHostReset(event.handle));
			CHECK(zeEventHostReset(gate.handle));
		}
		destroy_event(event);
		destroy_event(gate);
	}
	printf("ticks %lu\n", ticks);
	CHECK(zeCommandListDestroy(list));
}

STEP append_chain(ze_command_list_handle_t list, ze_kernel_handle_t first,
		  ze_kernel_handle_t second, ze_event_handle_t link)
{
	for (int i = 0; i < 2; i++) {
		LAUNCH(list, i ? second : first, 1, 1, link);
		CHECK(zeCommandListAppendWaitOnEvents(list, 1, &link));
		CHECK(zeCommandListAppendEventReset(list, link));
	}
}

/*
 * first_link (90 us) and second_link (110 us), 64 by 64, signal one event, which the device resets
 * after each: 5 times in an immediate list, and 5 times in a regular one.
 */
STEP device_resets(const struct session *session)
{
	ze_kernel_handle_t first = new_kernel(session, "first_link", 90 * US, 64, 1);
	ze_kernel_handle_t second = new_kernel(session, "second_link", 110 * US, 64, 1);
	ze_command_list_handle_t now = new_immediate_list(session, ASYNCHRONOUS);
	ze_command_list_handle_t list = new_list(session);
	ze_command_queue_handle_t queue = new_queue(session);
	struct event link = new_event(session, 0);

	for (int i = 0; i < 5; i++)
		append_chain(now, first, second, link.handle);
	DRAIN(session, now);
	append_chain(list, first, second, link.handle);
	CHECK(zeCommandListClose(list));
	for (int i = 0; i < 5; i++) {
		CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL));
		CHECK(zeCommandQueueSynchronize(queue, FOREVER));
	}
	destroy_event(link);
	CHECK(zeCommandListDestroy(now));
	CHECK(zeCommandListDestroy(list));
	CHECK(zeCommandQueueDestroy(queue));
}

/*
 * overwritten (120 us) and then overwriting (130 us), 64 by 64, signal one event with no reset, and
 * both are appended before the first can start.
 */
STEP reused_event(const struct session *session)
{
	ze_command_list_handle_t list = new_immediate_list(session, ASYNCHRONOUS);
	struct event event = new_event(session, 0),
		     gates[] = { new_event(session, 0), new_event(session, 0) };

	CHECK(zeCommandListAppendWaitOnEvents(list, 1, &gates[0].handle));
	LAUNCH(list, new_kernel(session, "overwritten", 120 * US, 64, 1), 1, 1, event.handle);
	CHECK(zeCommandListAppendWaitOnEvents(list, 1, &gates[1].handle));
	LAUNCH(list, new_kernel(session, "overwriting", 130 * US, 64, 1), 1, 1, event.handle);
	CHECK(zeEventHostSignal(gates[0].handle));
	CHECK(zeEventHostSynchronize(event.handle, FOREVER));
	CHECK(zeEventHostSignal(gates[1].handle));
	DRAIN(session, list);
	destroy_event(event);
	destroy_event(gates[0]);
	destroy_event(gates[1]);
	CHECK(zeCommandListDestroy(list));
}

static ze_command_list_handle_t new_ordered_list(const struct session *session, bool is_immediate)
{
	ze_command_queue_desc_t now = { .stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
					.flags = IN_ORDER_QUEUE };
	ze_command_list_desc_t later = { .stype = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC,
					 .flags = IN_ORDER_LIST };
	ze_command_list_handle_t list;

	if (is_immediate)
		CHECK(zeCommandListCreateImmediate(session->context, session->device, &now, &list));
	else
		CHECK(zeCommandListCreate(session->context, session->device, &later, &list));
	return list;
}

static ze_event_handle_t new_counter(const struct session *session, counter_maker *make,
				     uint32_t flags)
{
	struct counter_description description = { .flags = COUNTER_HOST_VISIBLE | flags };
	ze_event_handle_t counter;

	CHECK(make(session->context, session->device, &description, &counter));
	return counter;
}

/* 64 by 64, 10 times 150 us: all signal the counter, and are appended before the first can start.
 */
STEP share_counter(const struct session *session, const char *name, ze_event_handle_t counter)
{
	ze_command_list_handle_t list = new_ordered_list(session, true);
	ze_kernel_handle_t kernel = new_kernel(session, name, 150 * US, 64, 1);
	struct event gate = new_event(session, 0);

	CHECK(zeCommandListAppendWaitOnEvents(list, 1, &gate.handle));
	for (int i = 0; i < 10; i++)
		LAUNCH(list, kernel, 1, 1, counter);
	EXPECT(zeEventQueryStatus(counter) == ZE_RESULT_NOT_READY);
	CHECK(zeEventHostSignal(gate.handle));
	CHECK(zeEventHostSynchronize(counter, FOREVER));
	destroy_event(gate);
	CHECK(zeCommandListDestroy(list));
}

/*
 * pooled_counter, lone_counter and timed_counter share one counter-based event each, as above; the
 * last has timestamps. listed_counter: 64 by 64, 160 us, in a regular list that runs 3 times.
 */
STEP counters(const struct session *session)
{
	struct counter_description kind = { .type = COUNTER_POOL_TYPE };
	struct event pooled = new_extended_event(session, 0, &kind);
	ze_command_list_handle_t list = new_ordered_list(session, false);
	ze_command_queue_handle_t queue = new_queue(session);
	ze_kernel_timestamp_result_t times;
	counter_maker *make;

	CHECK(zeDriverGetExtensionFunctionAddress(session->driver, COUNTER_MAKER, (void **)&make));

	ze_event_handle_t lone = new_counter(session, make, 0);
	ze_event_handle_t timed = new_counter(session, make, COUNTER_TIMESTAMPS);

	share_counter(session, "pooled_counter", pooled.handle);
	share_counter(session, "lone_counter", lone);
	share_counter(session, "timed_counter", timed);
	CHECK(zeEventQueryKernelTimestamp(timed, &times));
	printf("ticks %u\n", (uint32_t)(times.global.kernelEnd - times.global.kernelStart));
	LAUNCH(list, new_kernel(session, "listed_counter", 160 * US, 64, 1), 1, 1, lone);
	CHECK(zeCommandListClose(list));
	for (int i = 0; i < 3; i++) {
		CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL));
		CHECK(zeEventHostSynchronize(lone, FOREVER));
	}
	CHECK(zeCommandListDestroy(list));
	CHECK(zeCommandQueueDestroy(queue));
	CHECK(zeEventDestroy(lone));
	CHECK(zeEventDestroy(timed));
	destroy_event(pooled);
}

__attribute__((noinline)) static void *allocate_field(const struct session *session, size_t bytes)
{
	ze_device_mem_alloc_desc_t description = {
		.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC
	};
	void *field;

	CHECK(zeMemAllocDevice(session->context, &description, bytes, 0, session->device, &field));
	return field;
}

/*
 * In bytes: 1,000,000 to the device, 500,000 within it, 200,000 back, 100,000 to shared memory, a
 * fill of 300,000, and a region of 100 by 400 to the device. Two fields of 1,000,000 are on it.
 */
STEP transfers(const struct session *session)
{
	static char in[1000000] = "unharmed", out[200000];
	ze_device_mem_alloc_desc_t on_device = { .stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC };
	ze_host_mem_alloc_desc_t on_host = { .stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC };
	ze_command_list_handle_t list = new_immediate_list(session, ASYNCHRONOUS);
	char *a = allocate_field(session, sizeof(in)), *b = allocate_field(session, sizeof(in));
	ze_copy_region_t region = { .width = 100, .height = 400 };
	void *shared;

	CHECK(zeMemAllocShared(session->context, &on_device, &on_host, 100000, 0, session->device,
			       &shared));
	CHECK(zeCommandListAppendMemoryCopy(list, a, in, sizeof(in), NULL, 0, NULL));
	CHECK(zeCommandListAppendMemoryCopy(list, b + 8, a, 500000, NULL, 0, NULL));
	CHECK(zeCommandListAppendMemoryCopy(list, out, b + 8, sizeof(out), NULL, 0, NULL));
	CHECK(zeCommandListAppendMemoryCopy(list, shared, a, 100000, NULL, 0, NULL));
	CHECK(zeCommandListAppendMemoryFill(list, a, "", 1, 300000, NULL, 0, NULL));
	CHECK(zeCommandListAppendMemoryCopyRegion(list, a, &region, 100, 0, in, &region, 100, 0,
						  NULL, 0, NULL));
	DRAIN(session, list);
	EXPECT(!strcmp(out, in));
	CHECK(zeMemFree(session->context, a));
	CHECK(zeMemFree(session->context, b));
	CHECK(zeMemFree(session->context, shared));
	CHECK(zeCommandListDestroy(list));
}

static void *launch_from_thread(void *session)
{
	ze_command_list_handle_t list = new_immediate_list(session, ASYNCHRONOUS);
	ze_kernel_handle_t kernel = new_kernel(session, "threaded", 10 * US, 32, 1);

	for (int i = 0; i < 500; i++)
		LAUNCH(list, kernel, 1, 1, NULL);
	DRAIN(session, list);
	CHECK(zeCommandListDestroy(list));
	return NULL;
}

/* threaded: 10 us, 32 by 32, 500 times from each of 4 threads. */
STEP threads(const struct session *session)
{
	pthread_t all[THREADS];

	for (int i = 0; i < THREADS; i++)
		EXPECT(!pthread_create(&all[i], NULL, launch_from_thread, (void *)session));
	for (int i = 0; i < THREADS; i++)
		pthread_join(all[i], NULL);
}

/*
 * Exits with nothing destroyed, after a child has. unawaited: once, 10 us, 1 by 1, and has ended,
 * though nobody asked. unfinished: once, and never starts.
 */
STEP leave(const struct session *session)
{
	ze_command_list_handle_t list = new_immediate_list(session, ASYNCHRONOUS);
	struct event gate = new_event(session, 0), never = new_event(session, 0);

	CHECK(zeCommandListAppendWaitOnEvents(list, 1, &gate.handle));
	LAUNCH(list, new_kernel(session, "unawaited", 10 * US, 1, 1), 1, 1, NULL);
	CHECK(zeCommandListAppendWaitOnEvents(list, 1, &never.handle));
	LAUNCH(list, new_kernel(session, "unfinished", 10 * US, 1, 1), 1, 1, NULL);
	CHECK(zeEventHostSignal(gate.handle));
	usleep(1000);
	fflush(stdout);
	if (fork())
		wait(NULL);
	exit(0);
}

/*
 * For loaders of version 1.15 of the API or later. core_counter: as in share_counter(). appended:
 * 256 by 64, 170 us, twice in a list that is appended 3 times. Rounded, a SYCL kernel: 1031 as
 * 1056.
 */
STEP newer_calls(const struct session *session)
{
	ze_result_t (*synchronize)(ze_command_list_handle_t, uint64_t) =
		dlsym(RTLD_DEFAULT, "zeCommandListHostSynchronize");
	ze_result_t (*append)(ze_command_list_handle_t, uint32_t, ze_command_list_handle_t *,
			      ze_event_handle_t, uint32_t, ze_event_handle_t *) =
		dlsym(RTLD_DEFAULT, "zeCommandListImmediateAppendCommandListsExp");
	ze_result_t (*launch)(ze_command_list_handle_t, ze_kernel_handle_t, ze_group_count_t,
			      ze_group_count_t, void **, const void *, ze_event_handle_t, uint32_t,
			      ze_event_handle_t *) =
		dlsym(RTLD_DEFAULT, "zeCommandListAppendLaunchKernelWithArguments");
	counter_maker *make = dlsym(RTLD_DEFAULT, "zeEventCounterBasedCreate");
	const char *rounded = "_ZTSN4sycl3_V16detail19__pf_kernel_wrapperI7RoundedEE";
	ze_command_list_handle_t now = new_immediate_list(session, ASYNCHRONOUS);
	ze_command_list_handle_t list = new_list(session);

	EXPECT(synchronize && append && launch && make);
	share_counter(session, "core_counter", new_counter(session, make, 0));
	record_list(list, new_kernel(session, "appended", 170 * US, 64, 1), 2);
	for (int i = 0; i < 3; i++)
		CHECK(append(now, 1, &list, NULL, 0, NULL));
	CHECK(launch(now, new_kernel(session, rounded, 0, 1, 1), (ze_group_count_t){ 33, 1, 1 },
		     (ze_group_count_t){ 32, 1, 1 }, (void *[]){ &(uint64_t){ 1031 } }, NULL, NULL,
		     0, NULL));
	CHECK(synchronize(now, FOREVER));
	CHECK(zeCommandListDestroy(now));
	CHECK(zeCommandListDestroy(list));
}

static double cpu_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static long peak_kib(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_maxrss;
}

/* A thousand launches into list, and then a wait. counter and queue may be NULL. */
STEP flood_once(const struct session *session, ze_command_list_handle_t list,
		ze_kernel_handle_t kernel, ze_event_handle_t counter,
		ze_command_queue_handle_t queue)
{
	for (int i = 0; i < FLOOD_BATCH; i++)
		LAUNCH(list, kernel, 1, 1, counter);
	if (!queue) {
		DRAIN(session, list);
		return;
	}
	CHECK(zeCommandListClose(list));
	CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL));
	CHECK(zeCommandQueueSynchronize(queue, FOREVER));
	CHECK(zeCommandListReset(list));
}

/*
 * tiny: 625 ns, 64 by 64. Prints the CPU microseconds of a launch, and the peak of memory in KiB
 * after a fifth of them and at the end.
 */
STEP flood_with(const struct session *session, ze_event_handle_t counter,
		ze_command_queue_handle_t queue)
{
	ze_command_list_handle_t list = new_ordered_list(session, !queue);
	ze_kernel_handle_t kernel = new_kernel(session, "tiny", DEFAULT_DURATION_NS, 64, 1);
	double began_us = cpu_us();
	long early_kib = 0;

	for (long done = 0; done < flood_count; done += FLOOD_BATCH) {
		if (done <= flood_count / 5)
			early_kib = peak_kib();
		flood_once(session, list, kernel, counter, queue);
	}
	printf("flood %.3f %ld %ld\n", (cpu_us() - began_us) / (double)flood_count, early_kib,
	       peak_kib());
	CHECK(zeCommandListDestroy(list));
}

STEP flood(const struct session *session)
{
	flood_with(session, NULL, NULL);
}

STEP flood_counter(const struct session *session)
{
	struct counter_description kind = { .type = COUNTER_POOL_TYPE };
	struct event counter = new_extended_event(session, 0, &kind);

	flood_with(session, counter.handle, NULL);
	destroy_event(counter);
}

STEP flood_regular(const struct session *session)
{
	ze_command_queue_handle_t queue = new_queue(session);

	flood_with(session, NULL, queue);
	CHECK(zeCommandQueueDestroy(queue));
}

/* Reads lines of "NAME GROUPS_X GROUPS_Y GROUP_X GROUP_Y WORD..."; the words are argument 0. */
STEP as_told(const struct session *session)
{
	ze_command_list_handle_t list =
		new_immediate_list(session, ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
	char line[4096];

	while (fgets(line, sizeof(line), stdin)) {
		const char *name = strtok(line, " \n");
		uint64_t words[8] = { 0 };
		size_t count = 0;

		for (const char *word; count < 8 && (word = strtok(NULL, " \n"));)
			words[count++] = strtoull(word, NULL, 0);

		ze_kernel_handle_t kernel = new_kernel(session, name, 10 * US, words[2], words[3]);

		if (count > 4)
			CHECK(zeKernelSetArgumentValue(kernel, 0, (count - 4) * sizeof(*words),
						       words + 4));
		LAUNCH(list, kernel, words[0], words[1], NULL);
		CHECK(zeKernelDestroy(kernel));
	}
	CHECK(zeCommandListDestroy(list));
}

/* For ZE_ENABLE_PARAMETER_VALIDATION: the driver itself would take this. */
STEP checked(const struct session *session)
{
	ze_fence_handle_t fence;
	ze_command_queue_handle_t queue = new_queue(session);

	EXPECT(zeFenceCreate(queue, NULL, &fence) == ZE_RESULT_ERROR_INVALID_NULL_POINTER);
	CHECK(zeCommandQueueDestroy(queue));
}

/* Until it reads a line. */
STEP pause_here(const struct session *session __attribute__((unused)))
{
	puts("paused");
	fflush(stdout);
	for (int next = 0; next != '\n' && next != EOF;)
		next = getchar();
}

static const struct {
	const char *name;
	void (*run)(const struct session *session);
	uint32_t device;
} steps[] = {
	{ "immediate", immediate, 0 },
	{ "other_launches", other_launches, 0 },
	{ "regular", regular, 1 },
	{ "back_to_back", back_to_back, 1 },
	{ "events", events, 0 },
	{ "device_resets", device_resets, 0 },
	{ "reused_event", reused_event, 0 },
	{ "transfers", transfers, 0 },
	{ "threads", threads, 0 },
	{ "leave", leave, 0 },
	{ "counters", counters, 0 },
	{ "newer_calls", newer_calls, 0 },
	{ "flood", flood, 0 },
	{ "flood_counter", flood_counter, 0 },
	{ "flood_regular", flood_regular, 0 },
	{ "as_told", as_told, 0 },
	{ "checked", checked, 0 },
	{ "pause", pause_here, 0 },
};

int main(int count, char **words)
{
	for (int i = 1; i < count; i++) {
		size_t step = 0;
		long number = strtol(words[i], NULL, 10);

		if (number) {
			flood_count = number;
			continue;
		}
		while (strcmp(steps[step].name, words[i]) != 0)
			EXPECT(++step < sizeof(steps) / sizeof(steps[0]));

		struct session session = open_session(steps[step].device);

		steps[step].run(&session);
		close_session(&session);
	}
	puts("done");
	return 0;
}
