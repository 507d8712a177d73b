/* Busy time, idle gaps, waits, transfers and shared GPUs, of stores whose truth is known. */
#include <string.h>

#include "base/clock.h"
#include "fuzz_rounds.h"
#include "known_store.h"

#define MS NS_PER_MS
#define PERIOD_NS (NS_PER_S / KNOWN_RATE_HZ)
#define FIRST_GPU "0000:c1:00.0"
#define SECOND_GPU "0000:c2:00.0"

static uint32_t kernel(struct known_store *store, const char *callers, const char *name)
{
	return known_gpu_stack(store, callers, name, (struct gpu_operation_row){ 0 });
}

/* In milliseconds, like all times here. */
static void run(struct known_store *store, uint32_t thread, uint32_t stack, int start, int end)
{
	known_dispatch(store, thread, stack, start * MS, start * MS, end * MS);
}

static void sample(struct known_store *store, uint32_t thread, const char *frames, int start,
		   int end)
{
	uint32_t stack = known_stack(store, frames);

	for (int64_t time_ns = start * MS + 1; time_ns < end * MS; time_ns += PERIOD_NS)
		known_put(store,
			  (struct record){ time_ns, 0, thread, stack, METRIC_CPU, 1, PERIOD_NS });
}

static void wait_in(struct known_store *store, uint32_t thread, const char *callers,
		    const char *call, int start, int end)
{
	struct gpu_operation_row wait = { .device = "", .direction = DIRECTION_WAIT };
	uint64_t time_ns = (end - start) * MS;

	known_put(store, (struct record){ start * MS, time_ns, thread,
					  known_gpu_stack(store, callers, call, wait),
					  METRIC_GPU_WAIT, 1, time_ns });
}

static void gaps_are_blamed_on_the_thread_that_the_device_waited_for(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);
	uint32_t rank = known_rank(store, 0), worker = known_thread(store, rank, "omp");
	uint32_t axpy = kernel(store,
			       "main|step|axpy|libamdhip64.so.6!hipLaunchKernel|"
			       "libamdhip64.so.6!inner",
			       "axpy");
	uint32_t dot = kernel(store, "main|check", "dot");

	sample(store, rank, "main|set_up", 0, 1000);
	run(store, rank, axpy, 1000, 2000);
	run(store, worker, dot, 1500, 2500);
	sample(store, rank, "main|overlapped", 1000, 2500);
	sample(store, rank, "main|pack|libc.so.6!memcpy", 2500, 6500);
	sample(store, rank, "main|MPI_Wait|poll", 6500, 7500);
	sample(store, rank, "main|libamdhip64.so.6!hipMalloc|libc.so.6!ioctl", 7500, 8000);
	sample(store, worker, "start|spin", 2500, 8500);
	run(store, rank, axpy, 8500, 9000);
	sample(store, rank, "main|write_out", 9000, 10000);
	known_close(store);
	assert_string_equal(CSV("gpu_activity"),
			    "rank,device,span_s,busy_s,busy_pct,busy_of_life_pct,transfer_s,idle_s,"
			    "unknown_s,blocked_s,untimed_calls,timing,address,host,pid,job,world\n"
			    "0,gpu0,8.000000,2.000000,25.00,20.00,0.000000,6.000000,0.000000,,0,"
			    "device,,node1,101,,w\n");
	assert_rows(CSV("gpu_gaps"),
		    "0,gpu0,axpy,step,1,6000000000,6000000000,device,,node1,101,,w\n");
	assert_rows(CSV("gpu_idle"),
		    "0,gpu0,pack,app,4.000000,66.66,800,device,,node1,101,,w\n"
		    "0,gpu0,MPI_Wait,app,1.000000,16.66,200,device,,node1,101,,w\n"
		    "0,gpu0,hipMalloc,libamdhip64.so.6,0.500000,8.33,100,device,,node1,101,,w\n"
		    "0,gpu0,[not sampled],,0.500000,8.33,0,device,,node1,101,,w\n");
	assert_says(known_summary(""),
		    "Rank 0 left gpu0 idle for 6.00 s of the 8.00 s from its first GPU work to its "
		    "last. Meanwhile it ran pack, for about 4.00 s. Most of the idle time was in 1 "
		    "gap before axpy, called from step. See --table gpu_idle.");

	/* An excerpt works them out again. */
	assert_says(known_run("report --table gpu_idle --format csv --since 2001-01-01 out").out,
		    "\n0,gpu0,pack,app,4.000000,66.66,800,");

	/* A merged file answers from its overview. */
	const char *summary = known_summary("");

	assert_int_equal(known_run("merge -o merged out").status, 0);
	assert_string_equal(known_output("report merged"), summary);
}

static void a_sleeping_host_is_not_said_to_run_code(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);
	uint32_t axpy = kernel(store, "main", "axpy");

	for (int number = 0; number < 3; number++) {
		uint32_t rank = known_rank(store, number);

		run(store, rank, axpy, 0, 1000);
		sample(store, rank, "main|read_input", 1000, 1100);
		run(store, rank, axpy, 5000 + 1000 * number, 9000);
	}
	known_close(store);
	assert_says(known_summary(""), "Rank 2 left gpu0 idle for 6.00 s");
	assert_says(known_summary(""), "its launching thread was mostly off the CPU");
	assert_says(known_summary(""), "the same holds for 2 other ranks.");
}

static void a_busy_device_and_a_brief_use_are_not_remarked_on(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);
	uint32_t busy = known_rank(store, 0), brief = known_rank(store, 1);
	uint32_t axpy = kernel(store, "main", "axpy");

	run(store, busy, axpy, 0, 4000);
	run(store, busy, axpy, 5500, 10000);
	wait_in(store, busy, "main", "clFinish", 9000, 10000);
	run(store, brief, axpy, 0, 10);
	run(store, brief, axpy, 800, 810);
	known_close(store);
	assert_omits(known_summary(""), "See --table");
}

static void time_in_which_untimed_work_may_have_run_is_not_idle(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);
	uint32_t axpy = kernel(store, "main", "axpy");
	uint32_t ranks[] = { known_rank(store, 0), known_rank(store, 1), known_rank(store, 2) };

	for (size_t i = 0; i < G_N_ELEMENTS(ranks); i++) {
		run(store, ranks[i], axpy, 0, 1000);
		run(store, ranks[i], axpy, 9000, 10000);
	}
	known_put(store, (struct record){ 5000 * MS, 0, ranks[0], axpy, METRIC_GPU_CALL, 1, 0 });
	sample(store, ranks[0], "main|before", 1000, 5000);
	sample(store, ranks[0], "main|after", 5000, 9000);
	store_put_loss(store->writer, &(struct loss_row){ ranks[1], "gpu_channel_full", 2 });
	store_put_device_use(store->writer,
			     &(struct device_use_row){ 0, ranks[2], STORE_NONE, STORE_NONE, true });
	known_record(store, known_rank(store, 3), axpy, METRIC_GPU_CALL, 7, 0);
	known_close(store);

	const char *table = CSV("gpu_activity");

	assert_says(table,
		    "\n0,gpu0,10.000000,2.000000,20.00,20.00,0.000000,4.000000,4.000000,,1,");
	assert_says(table, "\n1,gpu0,10.000000,2.000000,20.00,20.00,0.000000,,8.000000,,0,");
	assert_says(table, "\n2,gpu0,10.000000,2.000000,20.00,20.00,0.000000,,8.000000,,0,");
	assert_says(table, "\n3,gpu0,,,,,,,,,7,none,");
	assert_says(CSV("gpu_idle"), "\n0,gpu0,before,app,4.000000,100.00,");
	assert_omits(CSV("gpu_idle"), "after");
	assert_says(known_summary(""), "Work without a time may have run in another 4.00 s.");
	assert_omits(known_summary("--ranks 1-3"), "idle");
}

static void estimates_and_the_drivers_times_are_labelled(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_attach("--pid 1", 10);
	uint32_t sampled = known_rank(store, 0), batched = known_rank(store, 1);
	uint32_t axpy = known_gpu_stack(store, "main", "axpy",
					(struct gpu_operation_row){ .timing = TIMING_SAMPLED });
	uint32_t ring = known_gpu_stack(store, "main", "ring gfx",
					(struct gpu_operation_row){ .timing = TIMING_DRIVER });

	known_record(store, sampled, axpy, METRIC_GPU_CALL, 1000, 0);
	for (int start = 0; start < 10000; start += 9000) {
		run(store, sampled, axpy, start, start + 1000);
		run(store, sampled, ring, start, start + 500);
		run(store, batched, ring, start, start + 500);
	}
	known_close(store);
	assert_rows(CSV("gpu_activity"), "0,gpu0,10.000000,2.000000,20.00,20.00,,8.000000,0.000000,"
					 ",0,sampled,,node1,101,,w\n"
					 "1,gpu0,9.500000,1.000000,10.52,10.00,,8.500000,0.000000,,"
					 "0,driver,,node1,102,,w\n");
	assert_says(known_summary("--ranks 0"), "estimated from looks at its queues");
	assert_says(known_summary("--ranks 0"), "on gpu0, with times estimated by sampling");
	assert_says(known_summary("--ranks 1"), "those of the driver's batches");
	assert_says(known_run("report --table ranks --format csv out").out, ",sampled,");
}

static void a_rank_is_blocked_as_long_as_its_longest_waiting_thread(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);
	uint32_t rank = known_rank(store, 0), other = known_thread(store, rank, "other");

	run(store, rank, kernel(store, "main", "axpy"), 0, 9000);
	wait_in(store, rank, "main|solve", "hipDeviceSynchronize", 0, 5000);
	wait_in(store, rank, "main|solve", "hipDeviceSynchronize", 5000, 7000);
	wait_in(store, rank, "main", "hipEventSynchronize", 8000, 9000);
	wait_in(store, other, "start", "hipEventSynchronize", 0, 3000);
	known_close(store);
	assert_string_equal(CSV("gpu_waits"),
			    "rank,device,call,caller,calls,total_ns,max_ns,host,pid,job,world\n"
			    "0,,hipDeviceSynchronize,solve,2,7000000000,5000000000,node1,101,,w\n"
			    "0,,hipEventSynchronize,start,1,3000000000,3000000000,node1,101,,w\n"
			    "0,,hipEventSynchronize,main,1,1000000000,1000000000,node1,101,,w\n");
	assert_says(CSV("gpu_activity"), ",0.000000,0.000000,8.000000,0,device,");
	assert_says(known_summary(""),
		    "Rank 0 was blocked for 8.00 s waiting for gpu0, longest in "
		    "hipDeviceSynchronize, called from solve. The device was busy for 9.00 s of");
	assert_omits(CSV("transfers"), "wait");
}

static void a_wait_is_named_by_the_programs_own_call(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);
	uint32_t rank = known_rank(store, 0);

	wait_in(store, rank, "main|cudaSolve|step|cudaMemcpy|__cudart12|libcuda.so.1!cuMemcpy",
		"cuMemcpy", 0, 3);
	wait_in(store, rank, "main|finish|sycl::queue::wait|libsycl.so.8!wait_proxy|libx.so!inner",
		"clFinish", 3, 5);
	wait_in(store, rank, "main|libamdhip64.so.6!libamdhip64.so.6+0x10", "hsa_signal_wait", 5,
		6);
	known_close(store);
	assert_rows(CSV("gpu_waits"), "0,,cudaMemcpy,step,1,3000000,3000000,node1,101,,w\n"
				      "0,,sycl::queue::wait,finish,1,2000000,2000000,node1,101,,w\n"
				      "0,,hsa_signal_wait,main,1,1000000,1000000,node1,101,,w\n");
}

static void transfers_cost_only_what_no_kernel_hides(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);
	uint32_t rank = known_rank(store, 0);
	uint32_t copy =
		known_gpu_stack(store, "main", "hipMemcpy",
				(struct gpu_operation_row){ .direction = "host_to_device" });

	for (uint64_t start_ns = 0; start_ns < 8 * NS_PER_S; start_ns += 4 * NS_PER_S) {
		known_put(store,
			  (struct record){ start_ns, 0, rank, copy, METRIC_GPU_CALL, 1, 1 << 30 });
		known_put(store, (struct record){ start_ns, 4 * NS_PER_S, rank, copy, METRIC_GPU, 1,
						  4 * NS_PER_S });
	}
	run(store, rank, kernel(store, "main", "axpy"), 6000, 10000);
	wait_in(store, rank, "main", "hipMemcpy", 0, 8000);
	known_close(store);
	assert_says(CSV("transfers"), ",node1,101,,w,268435456\n");
	assert_says(known_summary(""),
		    "Rank 0 had gpu0 move data and run no kernel for 6.00 s of the 10.0 s from its "
		    "first GPU work to its last. The largest part was host to device: 2 calls of "
		    "1.00 GiB on average, at 256 MiB/s.");
}

/* Ranks 0 and 1 take turns on the first of two GPUs. Returns the process of rank 0. */
static uint32_t share_a_gpu(struct known_store *store)
{
	uint32_t axpy = known_gpu_stack(store, "main", "axpy",
					(struct gpu_operation_row){ .address = FIRST_GPU });
	uint32_t ranks[] = { known_rank(store, 0), known_rank(store, 1) };

	store_put_device(store->writer, &(struct device_row){ 1, FIRST_GPU, "amdgpu", "MI210", 1 });
	store_put_device(store->writer,
			 &(struct device_row){ 2, SECOND_GPU, "amdgpu", "MI210", 1 });
	store_put_device(store->writer,
			 &(struct device_row){ 3, "0000:00:02.0", "i915", "UHD", 1 });
	for (int second = 0; second < 10; second++)
		run(store, ranks[second % 2], axpy, 1000 * second, 1000 * second + 1000);
	return ranks[0];
}

static void ranks_that_share_a_gpu_beside_an_idle_one_are_named(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);

	share_a_gpu(store);
	known_close(store);
	assert_string_equal(
		CSV("gpu_placement"),
		"host,device,address,state,ranks,spare_gpus,mean_load_pct,pid,job,world\n"
		"node1,MI210," FIRST_GPU ",shared,0-1,1,,,,w\n"
		"node1,MI210," SECOND_GPU ",idle,,,,,,\n"
		"node1,UHD,0000:00:02.0,idle,,,,,,\n");
	assert_says(known_summary(""), "Ranks 0-1 shared the GPU at " FIRST_GPU
				       " on node1, while the one at " SECOND_GPU " stood idle.");
	/* Each fills the other's gaps. */
	assert_omits(known_summary(""), "left gpu0 idle");
}

static void a_gpu_that_is_not_to_be_had_is_not_offered(G_GNUC_UNUSED void **state)
{
	enum {
		OTHER_RANK,
		OTHERS_LOAD,
		UNSEEN,
		UNPLACED,
		NOT_GIVEN,
		CASE_COUNT
	};

	for (int reason = 0; reason < CASE_COUNT; reason++) {
		g_autofree char *folder = g_strdup_printf("out%d", reason);
		g_autofree char *report = g_strdup_printf("report --ranks 0,1 %s", folder);
		struct known_store *store = known_open(folder, "node1", "1", 10);
		uint32_t first = share_a_gpu(store), third = known_rank(store, 2);
		struct gpu_operation_row work = { .address =
							  reason == UNPLACED ? NULL : SECOND_GPU };

		if (reason == OTHER_RANK || reason == UNPLACED)
			run(store, third, known_gpu_stack(store, "main", "dot", work), 0, 10);
		if (reason == OTHERS_LOAD)
			store_put_device_reading(
				store->writer, &(struct device_reading_row){
						       2, KNOWN_START_NS + NS_PER_S, 90, 0, 0, 0 });
		if (reason == UNSEEN)
			store_put_device_use(
				store->writer,
				&(struct device_use_row){ 2, third, STORE_NONE, 0, true });
		if (reason == NOT_GIVEN)
			store_put_allotment(store->writer,
					    &(struct allotment_row){ first, "0", 1, 1 });
		known_close(store);
		assert_omits(known_output(report), "stood idle");
	}
}

/* The records come out of order, and in many blocks. */
static void busy_and_idle_time_are_those_of_a_count_by_hand(G_GNUC_UNUSED void **state)
{
	enum {
		LENGTH = 4000
	};
	g_autoptr(GRand) random = g_rand_new_with_seed(7);

	for (guint round = 0; round < fuzz_rounds(12); round++) {
		g_autofree char *folder = g_strdup_printf("out%u", round);
		struct known_store *store = known_open(folder, "node1", "1", 10);
		uint32_t threads[] = { known_rank(store, 0), known_rank(store, 0) };
		uint32_t axpy = kernel(store, "main", "axpy");
		bool is_busy[LENGTH] = { 0 };
		int first = LENGTH, last = 0, busy = 0;

		for (int i = g_rand_int_range(random, 1, 300); i > 0; i--) {
			int start = g_rand_int_range(random, 100, LENGTH - 40);
			int end = start + g_rand_int_range(random, 1, 40);

			known_dispatch(store, threads[i % 2], axpy,
				       (start - g_rand_int_range(random, 0, 100)) * MS, start * MS,
				       end * MS);
			memset(is_busy + start, true, end - start);
			first = MIN(first, start);
			last = MAX(last, end);
			if (!g_rand_int_range(random, 0, 30))
				store_writer_commit(store->writer);
		}
		known_close(store);
		for (int i = 0; i < LENGTH; i++)
			busy += is_busy[i];

		g_autofree char *line =
			g_strdup_printf("report --table gpu_activity --format csv %s", folder);
		g_autofree char *start =
			g_strdup_printf("\n0,gpu0,%.6f,%.6f,", (last - first) / 1e3, busy / 1e3);
		g_autofree char *rest =
			g_strdup_printf(",%.6f,0.000000,,0,device,", (last - first - busy) / 1e3);

		assert_says(known_output(line), start);
		assert_says(known_output(line), rest);
	}
}

static void kernels_have_their_written_names_and_their_resources(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);
	uint32_t rank = known_rank(store, 0);
	struct gpu_operation_row takes = { .global_items = "1024",
					   .group_items = "64",
					   .range_items = "1000",
					   .wave_size = 64,
					   .vector_registers = 40,
					   .scalar_registers = 16,
					   .lds_bytes = 512,
					   .occupancy_pct = 100 };

	run(store, rank, kernel(store, "main", "_Z4axpyPf"), 0, 1);
	store->runtime = "HIP";
	run(store, rank, known_gpu_stack(store, "main", "_ZN4blas4axpyEPf.kd", takes), 1, 3);
	takes.lds_bytes = 32768;
	takes.occupancy_pct = 25;
	run(store, rank, known_gpu_stack(store, "main", "_ZN4blas4axpyEPf.kd", takes), 3, 5);
	known_close(store);
	assert_rows(
		CSV("kernels"),
		"0,gpu0,blas::axpy,1024,64,2,4000000,2000000,2000000,2000000,0,device,0,0,node1,"
		"101,,w,1000,40,,16,32768,0,25.00\n"
		"0,gpu0,_Z4axpyPf,,,1,1000000,1000000,1000000,1000000,0,device,0,0,node1,101,,w,"
		",,,,,,\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		known_test(gaps_are_blamed_on_the_thread_that_the_device_waited_for),
		known_test(a_sleeping_host_is_not_said_to_run_code),
		known_test(a_busy_device_and_a_brief_use_are_not_remarked_on),
		known_test(time_in_which_untimed_work_may_have_run_is_not_idle),
		known_test(estimates_and_the_drivers_times_are_labelled),
		known_test(a_rank_is_blocked_as_long_as_its_longest_waiting_thread),
		known_test(a_wait_is_named_by_the_programs_own_call),
		known_test(transfers_cost_only_what_no_kernel_hides),
		known_test(ranks_that_share_a_gpu_beside_an_idle_one_are_named),
		known_test(a_gpu_that_is_not_to_be_had_is_not_offered),
		known_test(busy_and_idle_time_are_those_of_a_count_by_hand),
		known_test(kernels_have_their_written_names_and_their_resources),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
