/* The tables of rankflame report, on stores whose content is known. */
#include <json.h>
#include <string.h>

#include "known_store.h"

static void ranks_sum_up_their_processes(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(5);
	uint32_t launcher = known_process(
		store,
		(struct process_row){ .name = "orted", .world = "w", .rank = 0, .is_launcher = 1 });
	uint32_t second = known_rank(store, 1), first = known_rank(store, 0);

	known_cpu(store, launcher, "main", 0.5);
	known_cpu(store, first, "main|work", 1);
	known_cpu(store, known_thread(store, first, "helper"), "cut=bad_frame|work", 1);
	known_cpu(store, first, "main|mpi_barrier_|MPI_Barrier|poll|[kernel]!schedule", 2);
	known_cpu(store, known_rank(store, 0), "main|work", 1);
	known_launch(store, second,
		     known_gpu_stack(store, "main", "k", (struct gpu_operation_row){ 0 }), 0, 1500);
	store_put_loss(store->writer, &(struct loss_row){ first, "sample_ring_full", 7 });
	store_put_loss(store->writer, &(struct loss_row){ first, "gpu_channel_full", 100 });
	known_close(store);
	assert_string_equal(
		CSV("ranks"),
		"rank,host,pid,command,cpu_s,mpi_s,gpu_s,peak_rss_bytes,samples,lost_samples,"
		"complete_stacks_pct,processes,job,world,user,gpu_timing,total_rss_bytes,oom_"
		"killed\n"
		"0,node1,103,app,5.000000,2.000000,,,1000,7,80.00,2,,w,0,,,\n"
		"1,node1,102,app,0.000000,0.000000,0.000002,,0,0,,1,,w,0,device,,\n"
		",node1,101,orted,0.500000,0.000000,,,100,0,100.00,1,,,0,,,\n");
}

static uint32_t member(struct known_store *store, int64_t rank, uint32_t parent, const char *name)
{
	return known_process(store,
			     (struct process_row){ .parent = parent, .name = name, .rank = rank });
}

static void a_rank_is_labelled_with_its_application(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(9);
	uint32_t shells[4], applications[4];

	for (int rank = 0; rank < 4; rank++)
		shells[rank] = member(store, rank, 0, "bash");
	for (int rank = 0; rank < 4; rank++)
		applications[rank] = member(store, rank, shells[rank], "app");

	/* It ran MPI, though a helper was busier. */
	known_cpu(store, applications[0], "main|MPI_Init", 0.1);
	known_cpu(store, member(store, 0, applications[0], "gzip"), "main", 5);
	/* The copies that it forked did its work. */
	known_cpu(store, member(store, 1, applications[1], "app"), "main", 2);
	known_cpu(store, member(store, 1, applications[1], "app"), "main", 2);
	known_cpu(store, member(store, 1, applications[1], "gzip"), "main", 3);
	/* Only its wrapper happened to be sampled. */
	known_cpu(store, shells[2], "main", 0.01);
	/* The script is the application. */
	known_cpu(store, shells[3], "main", 5);
	known_close(store);

	const char *table = CSV("ranks");

	assert_says(table, "\n0,node1,105,app,");
	assert_says(table, "\n1,node1,106,app,");
	assert_says(table, "\n2,node1,107,app,");
	assert_says(table, "\n3,node1,104,bash,");
}

static void functions_count_recursion_once_and_idle_ranks_too(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(9);
	uint32_t first = known_rank(store, 0), second = known_rank(store, 1);
	uint32_t launcher =
		known_process(store, (struct process_row){ .name = "mpirun", .rank = STORE_NONE });

	known_cpu(store, first, "main|walk|step|walk|step|walk", 2);
	known_cpu(store, second, "main|walk", 1);
	known_cpu(store, second, "cut=too_deep|walk|walk", 3);
	known_cpu(store, known_rank(store, 2), "main|MPI_Wait", 0.5);
	known_cpu(store, launcher, "main|spawn", 0.25);
	known_close(store);
	assert_rows(CSV("functions"),
		    "walk,app,6.000000,6.000000,0.000000,2.000000,4.000000,1,native\n"
		    "MPI_Wait,app,0.500000,0.500000,0.000000,0.166667,0.500000,2,mpi\n"
		    "spawn,app,0.250000,0.250000,0.250000,0.250000,0.250000,,native\n"
		    "main,app,0.000000,3.750000,0.500000,1.166667,2.000000,0,native\n"
		    "step,app,0.000000,2.000000,0.000000,0.666667,2.000000,0,native\n");
}

static void inlined_code_has_its_own_lines_and_counts_for_its_host(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(9);
	uint32_t rank = known_rank(store, 0);

	known_cpu(store, rank, "main@a.c:3|solve@a.c:20|+dot@v.h:7", 2);
	known_cpu(store, rank, "main@a.c:4|solve@a.c:21|+dot@v.h:7", 2);
	known_cpu(store, rank, "main@a.c:3|solve@a.c:22", 1);
	known_cpu(store, rank, "main@a.c:3|/lib/libc.so!memcpy", 0.5);
	known_close(store);
	assert_rows(CSV("lines"), "dot,v.h,7,4.000000,app\n"
				  "solve,a.c,22,1.000000,app\n"
				  "memcpy,,,0.500000,libc.so\n");
	assert_says(CSV("functions"), "\nsolve,app,5.000000,5.000000,");
	assert_says(CSV("functions"),
		    "\ndot,app,0.000000,4.000000,4.000000,4.000000,4.000000,0,inlined");
}

static uint32_t kernel(struct known_store *store, const char *callers, const char *global,
		       const char *group)
{
	return known_gpu_stack(
		store, callers, "axpy",
		(struct gpu_operation_row){ .global_items = global, .group_items = group });
}

static void kernels_have_a_row_for_each_shape_and_invent_no_time(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(9);
	uint32_t rank = known_rank(store, 0);

	known_launch(store, rank, kernel(store, "main|a", "2048", "256"), 10, 1000);
	known_launch(store, rank, kernel(store, "main|b", "2048", "256"), 20, 3000);
	known_record(store, rank, kernel(store, "main", "2048", "256"), METRIC_GPU_CALL, 1, 0);
	known_launch(store, rank, kernel(store, "main", "64x32", NULL), 5, 500);
	known_record(store, rank, kernel(store, "main", "7", "1"), METRIC_GPU_CALL, 4, 0);
	known_record(store, rank, kernel(store, "main", "7", "2"), METRIC_GPU_FAILED, 1, 0);
	known_launch(store, known_rank(store, 1), kernel(store, "main", "2048", "256"), 0, 9);
	known_close(store);
	assert_string_equal(
		CSV("kernels"),
		"rank,device,kernel,global_items,group_items,calls,total_ns,mean_ns,min_ns,max_ns,"
		"queued_ns,timing,failed_calls,untimed_calls,host,pid,job,world,range_items,"
		"vector_registers,accumulation_registers,scalar_registers,lds_bytes,scratch_bytes,"
		"occupancy_pct\n"
		"0,gpu0,axpy,2048,256,3,4000,2000,1000,3000,30,device,0,1,node1,101,,w,,,,,,,\n"
		"0,gpu0,axpy,64x32,runtime's "
		"choice,1,500,500,500,500,5,device,0,0,node1,101,,w,,,,,,,\n"
		"0,gpu0,axpy,7,1,4,,,,,,none,0,4,node1,101,,w,,,,,,,\n"
		"0,gpu0,axpy,7,2,0,,,,,,none,1,0,node1,101,,w,,,,,,,\n"
		"1,gpu0,axpy,2048,256,1,9,9,9,9,0,device,0,0,node1,118,,w,,,,,,,\n");
	assert_says(known_output("report --table kernels out"),
		    "global (work-items)  group (work-items)");
}

static void transfers_are_summed_by_direction(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(9);
	uint32_t rank = known_rank(store, 0);
	struct gpu_operation_row in = { .direction = "host_to_device" };
	struct gpu_operation_row out = { .direction = "device_to_host" };
	uint32_t write = known_gpu_stack(store, "main", "clEnqueueWriteBuffer", in);

	known_record(store, rank, write, METRIC_GPU_CALL, 2, 4096);
	known_record(store, rank, write, METRIC_GPU, 2, 800);
	known_record(store, rank, known_gpu_stack(store, "main", "clEnqueueWriteImage", in),
		     METRIC_GPU_CALL, 1, 4);
	known_record(store, rank, known_gpu_stack(store, "main", "clEnqueueReadBuffer", out),
		     METRIC_GPU_CALL, 1, 64);
	known_close(store);
	assert_rows(CSV("transfers"), "0,gpu0,host_to_device,3,4100,800,device,0,1,node1,101,,w,\n"
				      "0,gpu0,device_to_host,1,64,,none,0,1,node1,101,,w,\n");
	assert_rows(CSV("kernels"), "");
}

static void names_stay_text_in_every_format(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(9);
	uint32_t rank = known_rank(store, 0);

	known_cpu(store, rank, "f<\"a\", b>\\", 3);
	known_cpu(store, rank, "=SUM(A1)", 2);
	known_cpu(store, rank, "two\nlines\033[2J\xe2\x82 é", 1);
	known_close(store);
	assert_rows(CSV("lines"), "\"f<\"\"a\"\", b>\\\",,,3.000000,app\n"
				  "'=SUM(A1),,,2.000000,app\n"
				  "two\\x0alines\\x1b[2J\\xe2\\x82 é,,,1.000000,app\n");
	assert_string_equal(known_output("report --table lines out"),
			    "file  line    self  module  function\n"
			    "-        -  3.00 s  app     f<\"a\", b>\\\n"
			    "-        -  2.00 s  app     =SUM(A1)\n"
			    "-        -  1.00 s  app     two\\x0alines\\x1b[2J\\xe2\\x82 é\n");

	const char *json = known_output("report --table lines --format json out");
	struct json_object *rows = json_tokener_parse(json);
	struct json_object *name =
		json_object_object_get(json_object_array_get_idx(rows, 0), "function");

	assert_string_equal(json_object_get_string(name), "f<\"a\", b>\\");
	assert_says(json,
		    "{\"function\":\"=SUM(A1)\",\"file\":null,\"line\":null,\"self_s\":2.000000,");
	json_object_put(rows);
}

static void an_empty_table_says_why_on_standard_error(G_GNUC_UNUSED void **state)
{
	known_close(known_open_default(1));

	struct outcome functions = known_run("report --table functions --format json out");

	assert_string_equal(functions.out, "[]\n");
	assert_says(functions.err, "no samples");
	assert_says(known_run("report --table kernels out").err, "no GPU work");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		known_test(ranks_sum_up_their_processes),
		known_test(a_rank_is_labelled_with_its_application),
		known_test(functions_count_recursion_once_and_idle_ranks_too),
		known_test(inlined_code_has_its_own_lines_and_counts_for_its_host),
		known_test(kernels_have_a_row_for_each_shape_and_invent_no_time),
		known_test(transfers_are_summed_by_direction),
		known_test(names_stay_text_in_every_format),
		known_test(an_empty_table_says_why_on_standard_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
