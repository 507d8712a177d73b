/* Nodes and devices, and GPU work that the device timed, the driver timed or nothing timed. */
#include <stdio.h>

#include "base/clock.h"
#include "known_store.h"
#include "output/results.h"

#define NONE STORE_NONE
#define GIB (INT64_C(1) << 30)

static void put_reading(struct known_store *store, int64_t seconds, struct device_reading_row row)
{
	row.time_ns = KNOWN_START_NS + seconds * NS_PER_S;
	store_put_device_reading(store->writer, &row);
}

static struct known_store *attach_with_two_gpus(void)
{
	struct known_store *store = known_attach("--pid 1", 10);

	store_put_node(store->writer, &(struct node_row){ "EPYC 7763", 64, 128, 256 * GIB });
	store_put_device(store->writer,
			 &(struct device_row){ 1, "0000:c1:00.0", "amdgpu", "MI210", 64 * GIB });
	store_put_device(store->writer,
			 &(struct device_row){ 2, "0000:c2:00.0", "xe", NULL, NONE });
	put_reading(store, 1, (struct device_reading_row){ 1, 0, 100, 11 * GIB, 1700, NONE });
	put_reading(store, 10, (struct device_reading_row){ 1, 0, 0, GIB, 700, 90500 });
	put_reading(store, 10, (struct device_reading_row){ 2, 0, NONE, NONE, 0, NONE });
	return store;
}

static void devices_have_means_over_time_and_invent_no_figure(G_GNUC_UNUSED void **state)
{
	known_close(attach_with_two_gpus());
	known_close(known_open("out", "node2", "1", 10));
	assert_says(CSV("nodes"), "host,cpu,cores,memory_bytes,gpus,cpus,");
	assert_says(CSV("nodes"), "\nnode1,EPYC 7763,64,274877906944,2,128,");
	assert_says(CSV("nodes"), "\nnode2,,,,,,");
	assert_string_equal(CSV("devices"),
			    "host,device,address,driver,memory_bytes,mean_load_pct,peak_load_pct,"
			    "mean_used_bytes,peak_used_bytes,mean_clock_mhz,peak_clock_mhz,"
			    "mean_power_w,peak_power_w,readings\n"
			    "node1,MI210,0000:c1:00.0,amdgpu,68719476736,10.00,100.00,2147483648,"
			    "11811160064,800,1700,90.500,90.500,2\n"
			    "node1,,0000:c2:00.0,xe,,,,,,0,0,,,1\n");

	struct outcome readings =
		known_run("report --table device_readings --format csv " KNOWN_DIRECTORY);

	assert_says(readings.err, "the clocks of 2 of the 2 nodes were not synchronised");
	assert_string_equal(readings.out,
			    "host,device,address,time_s,load_pct,used_bytes,clock_mhz,power_w\n"
			    "node1,MI210,0000:c1:00.0,1.000000,100.00,11811160064,1700,\n"
			    "node1,MI210,0000:c1:00.0,10.000000,0.00,1073741824,700,90.500\n"
			    "node1,,0000:c2:00.0,10.000000,,,0,\n");
	assert_says(
		known_summary(""),
		"  host   address       device   load  peak memory        of    clock   power\n"
		"  node1  0000:c1:00.0  MI210   10.0%     11.0 GiB  64.0 GiB  800 MHz  90.5 W\n"
		"  node1  0000:c2:00.0  xe          -            -         -    0 MHz       -\n");
	assert_says(known_run("report --table devices out/data/node2.1.db").err, "knows of no GPU");
}

static void put_use(struct known_store *store, struct device_use_row row)
{
	store_put_device_use(store->writer, &row);
}

static void each_rank_has_its_share_and_unseen_holders_are_named(G_GNUC_UNUSED void **state)
{
	struct known_store *store = attach_with_two_gpus();
	uint32_t last = known_rank(store, 2), first = known_rank(store, 0);

	put_use(store, (struct device_use_row){ 1, last, NONE, GIB, true });
	put_use(store, (struct device_use_row){ 1, first, NS_PER_S, 1, true });
	put_use(store, (struct device_use_row){ 1, first, 2 * NS_PER_S, 100, true });
	put_use(store, (struct device_use_row){ 1, known_rank(store, 0), NS_PER_S, 20, false });
	put_use(store,
		(struct device_use_row){ 2, known_rank(store, 1), 15 * NS_PER_S, NONE, false });
	put_use(store, (struct device_use_row){
			       0,
			       known_process(store, (struct process_row){ .name = "python",
									  .rank = NONE }),
			       NONE, NONE, true });
	known_close(store);
	assert_string_equal(CSV("device_shares"),
			    "rank,host,device,address,busy_s,busy_pct,peak_used_bytes,unseen_"
			    "kernels,pid,job,world,user\n"
			    "0,node1,MI210,0000:c1:00.0,3.000000,30.00,120,1,102,,w,root\n"
			    "1,node1,,0000:c2:00.0,15.000000,150.00,,0,104,,w,root\n"
			    "2,node1,MI210,0000:c1:00.0,,,1073741824,1,101,,w,root\n"
			    ",node1,,,,,,1,105,,,root\n");
	assert_says(known_output("report --table device_shares out"), " 150% ");
	assert_says(known_summary(""),
		    "Ranks 0,2 held MI210, but their kernels there are not seen.\n"
		    "Process 105 (python) held a GPU, but its kernels there are not seen.\n");
	assert_omits(known_summary("--ranks 1"), "not seen");
}

static uint32_t operation(struct known_store *store, const char *name, const char *timing)
{
	return known_gpu_stack(store, "main", name, (struct gpu_operation_row){ .timing = timing });
}

static void driver_time_is_never_added_to_device_time_for_the_same_work(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);
	uint32_t ring = operation(store, "ring gfx", TIMING_DRIVER);
	uint32_t kernel = operation(store, "axpy", TIMING_DEVICE);

	for (int number = 0; number < 3; number++) {
		uint32_t rank = known_rank(store, number);

		known_launch(store, rank, ring, 5, 3 * NS_PER_S);
		if (number == 0)
			known_launch(store, rank, kernel, 7, 2 * NS_PER_S);
	}
	/* Another process's work is other work. */
	known_launch(store, known_rank(store, 2), kernel, 7, NS_PER_S);
	known_close(store);
	assert_rows(known_run("report --table ranks --format csv out").out,
		    "0,node1,105,app,0.000000,0.000000,2.000000,,0,0,,1,,w,0,device,,\n"
		    "1,node1,106,app,0.000000,0.000000,3.000000,,0,0,,1,,w,0,driver,,\n"
		    "2,node1,107,app,0.000000,0.000000,4.000000,,0,0,,2,,w,0,device+driver,,\n");
	assert_string_equal(known_output("export --format folded --metric gpu --by rank out"),
			    "rank_0;main;axpy_[g] 2000000\n"
			    "rank_1;main;ring gfx_[g] 3000000\n"
			    "rank_2;main;axpy_[g] 1000000\n"
			    "rank_2;main;ring gfx_[g] 3000000\n");
	assert_says(known_run("report --table kernels --format csv out").out,
		    "\n0,gpu0,ring gfx,,,1,3000000000,3000000000,3000000000,3000000000,5,driver,");

	const char *summary = known_summary("");

	assert_says(summary, "gpu (device or driver)");
	assert_says(summary, "GPU kernels (sizes in work-items) on gpu0, timed by the device\n"
			     "    time  calls    mean  mean queued  kernel\n"
			     "  3.00 s      2  1.50 s         7 ns  axpy\n\n");
	assert_says(summary, "on gpu0, timed by the driver\n"
			     "    time  batches    mean  mean queued  ring\n"
			     "  9.00 s        3  3.00 s         5 ns  ring gfx\n"
			     "  These include work that the device timed too");
	assert_omits(known_summary("--ranks 1"), "device");
	assert_says(known_output("export --format svg --metric gpu --ranks 1 out"),
		    "batches by ring, timed by the driver");
}

static void work_that_was_only_counted_has_no_time_anywhere(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_attach("--pid 1", 10);
	uint32_t rank = known_rank(store, 0);

	known_cpu(store, rank, "main", 1);
	known_record(store, rank, operation(store, "axpy", TIMING_NONE), METRIC_GPU_CALL, 40, 0);
	known_record(store, rank, operation(store, "ring rcs0", TIMING_DRIVER), METRIC_GPU_CALL, 4,
		     0);
	known_close(store);
	assert_rows(CSV("kernels"), "0,gpu0,axpy,,,40,,,,,,none,,40,node1,101,,w,,,,,,,\n"
				    "0,gpu0,ring rcs0,,,4,,,,,,none,,4,node1,101,,w,,,,,,,\n");
	assert_rows(CSV("ranks"),
		    "0,node1,101,app,1.000000,0.000000,,,200,0,100.00,1,,w,root,none,,\n");
	assert_says(known_summary(""), "counted but not timed\n  calls  kernel\n     40  axpy\n\n");
	assert_says(known_summary(""),
		    "counted but not timed\n  batches  ring\n        4  ring rcs0\n");

	struct outcome graph = known_run("export --format folded --metric gpu out");

	assert_string_equal(graph.out, "");
	assert_says(graph.err, "counted but not timed: try --metric launches");
}

static void launches_are_drawn_where_there_is_no_time_to_draw(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_attach("--pid 1", 10);
	uint32_t probed = known_rank(store, 0), ring = operation(store, "ring rcs0", TIMING_DRIVER);
	struct gpu_operation_row copy = { .direction = "host_to_device", .timing = TIMING_NONE };
	FILE *summary = fopen("summary", "w");

	known_record(store, probed, ring, METRIC_GPU_CALL, 4, 0);
	known_record(store, probed, operation(store, "axpy", TIMING_NONE), METRIC_GPU_CALL, 1234,
		     0);
	known_record(store, probed, known_gpu_stack(store, "main", "write", copy), METRIC_GPU_CALL,
		     1, 64);
	known_record(store, known_rank(store, 1), ring, METRIC_GPU_CALL, 3, 0);
	known_close(store);
	assert_string_equal(known_output("export --format folded --metric launches --by rank out"),
			    "rank_0;main;axpy_[g] 1234\nrank_1;main;ring rcs0_[g] 3\n");
	g_assert(summary);
	assert_int_equal(results_write("out", "1", summary, NULL), 0);
	fclose(summary);
	assert_says(known_read("summary"), "Open out/flame.svg and out/launches.svg (each");
	assert_says(known_read("out/ranks/0000/launches.svg"), "1,234 launches (100%)");
}

static void a_ring_that_slows_a_rank_is_not_called_a_kernel(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_attach("--pid 1", 10);
	uint32_t slow = known_rank(store, 0);

	known_cpu(store, known_rank(store, 1), "main|MPI_Wait", 8);
	known_launch(store, slow, operation(store, "ring gfx", TIMING_DRIVER), 0, 8 * NS_PER_S);
	known_close(store);
	assert_says(known_summary(""), "in MPI_Wait, while the GPU ran its batches on ring gfx.");
	assert_says(known_summary(""), "gpu (driver)");
	assert_omits(known_summary(""), "GPU kernels");
}

static void two_jobs_kernels_are_not_summed(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_attach("--all", 10);
	uint32_t kernel = operation(store, "axpy", TIMING_NONE);

	for (int i = 1; i <= 2; i++) {
		struct process_row row = { .name = "app",
					   .job = i == 1 ? "88" : "89",
					   .world = "w" };

		known_record(store, known_process(store, row), kernel, METRIC_GPU_CALL, i, 0);
	}
	known_close(store);
	assert_says(known_summary(""), "      2  axpy    89\n      1  axpy    88\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		known_test(devices_have_means_over_time_and_invent_no_figure),
		known_test(each_rank_has_its_share_and_unseen_holders_are_named),
		known_test(driver_time_is_never_added_to_device_time_for_the_same_work),
		known_test(work_that_was_only_counted_has_no_time_anywhere),
		known_test(launches_are_drawn_where_there_is_no_time_to_draw),
		known_test(a_ring_that_slows_a_rank_is_not_called_a_kernel),
		known_test(two_jobs_kernels_are_not_summed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
