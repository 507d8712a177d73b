/* export --format rocprof, byte for byte. */
#include <unistd.h>

#include "known_store.h"

#define EXPORT "export --format rocprof -o csv "

static const struct gpu_operation_row on_amd = { .device = "gfx90a #1",
						 .global_items = "64x32",
						 .group_items = "8x4",
						 .queue = 2,
						 .wave_size = 64,
						 .vector_registers = 20,
						 .accumulation_registers = 4,
						 .scalar_registers = 16,
						 .lds_bytes = 260 };

/* With the boot clock a second ahead. */
static void close_with_known_clock(struct known_store *store, const char *path)
{
	known_close(store);
	known_alter(path, "UPDATE anchors SET boot_ns = monotonic_ns + 1000000000");
}

static void the_four_files_are_as_amds_tools_write_them(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);
	uint32_t rank = known_rank(store, 3);

	store->runtime = "HIP";

	uint32_t force = known_gpu_stack(store, "main", "_Z9bodyForceP4Bodyfi.kd", on_amd);
	uint32_t plain = known_gpu_stack(store, "main", "plain", on_amd);
	uint32_t copy =
		known_gpu_stack(store, "main", "hipMemcpy",
				(struct gpu_operation_row){ .direction = "host_to_device" });

	known_dispatch(store, rank, force, 20, 2000000, 4000001);
	store_writer_commit(store->writer);
	known_dispatch(store, rank, force, 10, 100, 1000100);
	known_dispatch(store, rank, copy, 0, 0, 50);
	known_dispatch(store, rank, plain, 30, 5000000, 5000002);
	close_with_known_clock(store, "out/data/node1.1.db");
	assert_string_equal(known_output(EXPORT "out"), "");
	assert_string_equal(
		known_read("csv/0003/results.csv"),
		"\"Index\",\"KernelName\",\"gpu-id\",\"queue-id\",\"queue-index\",\"pid\",\"tid\","
		"\"grd\",\"wgr\",\"lds\",\"scr\",\"arch_vgpr\",\"accum_vgpr\",\"sgpr\",\"wave_"
		"size\","
		"\"sig\",\"obj\",\"DispatchNs\",\"BeginNs\",\"EndNs\",\"CompleteNs\","
		"\"DurationNs\"\n"
		"0,\"bodyForce(Body*, float, int) [clone "
		".kd]\",1,2,,101,101,2048,32,512,0,20,4,16,64,,,"
		"1001000000010,1001000000100,1001001000100,,1000000\n"
		"1,\"bodyForce(Body*, float, int) [clone "
		".kd]\",1,2,,101,101,2048,32,512,0,20,4,16,64,,,"
		"1001000000020,1001002000000,1001004000001,,2000001\n"
		"2,\"plain.kd\",1,2,,101,101,2048,32,512,0,20,4,16,64,,,"
		"1001000000030,1001005000000,1001005000002,,2\n");
	assert_string_equal(
		known_read("csv/0003/results.stats.csv"),
		"\"Name\",\"Calls\",\"TotalDurationNs\",\"AverageNs\",\"Percentage\"\n"
		"\"bodyForce(Body*, float, int) [clone .kd]\",2,3000001,1500000,99.9999333334\n"
		"\"plain.kd\",1,2,2,6.666660000006667e-05\n");
	assert_says(
		known_read("csv/0003/101_kernel_trace.csv"),
		"\"Kind\",\"Agent_Id\",\"Queue_Id\",\"Stream_Id\",\"Thread_Id\",\"Dispatch_Id\","
		"\"Kernel_Id\",\"Kernel_Name\",\"Correlation_Id\",\"Start_Timestamp\","
		"\"End_Timestamp\",\"LDS_Block_Size\",\"Scratch_Size\",\"VGPR_Count\","
		"\"Accum_VGPR_Count\",\"SGPR_Count\",\"Workgroup_Size_X\",\"Workgroup_Size_Y\","
		"\"Workgroup_Size_Z\",\"Grid_Size_X\",\"Grid_Size_Y\",\"Grid_Size_Z\"\n"
		"\"KERNEL_DISPATCH\",\"Agent 1\",2,,101,1,1,\"bodyForce(Body*, float, int)\",1,"
		"1001000000100,1001001000100,512,0,20,4,16,8,4,1,64,32,1\n");
	assert_string_equal(
		known_read("csv/0003/101_kernel_stats.csv"),
		"\"Name\",\"Calls\",\"TotalDurationNs\",\"AverageNs\",\"Percentage\","
		"\"MinNs\",\"MaxNs\",\"StdDev\"\n"
		"\"bodyForce(Body*, float, int)\",2,3000001,1500000.500000,100.00,1000000,"
		"2000001,707107.488293\n"
		"\"plain\",1,2,2.000000,6.667e-05,2,2,0.00000000e+00\n");
}

static void what_is_not_known_stays_empty_and_names_stay_text(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);
	uint32_t process =
		known_process(store, (struct process_row){ .name = "app", .rank = STORE_NONE });
	uint32_t stack = known_gpu_stack(store, "main", "=a\",\n",
					 (struct gpu_operation_row){ .global_items = "7" });

	known_record(store, process, stack, METRIC_GPU_CALL, 3, 0);
	known_record(store, process, stack, METRIC_GPU, 1, 5);
	close_with_known_clock(store, "out/data/node1.1.db");

	struct outcome outcome = known_run(EXPORT "out");

	assert_int_equal(outcome.status, 0);
	assert_says(outcome.err, "leave out 2 launches that no device timed");
	assert_rows(known_read("csv/process-101/results.csv"),
		    "0,\"'=a\"\",\\x0a\",,,,101,101,7,,,,,,,,,,,1001000000000,1001000000005,,5\n");
	assert_rows(known_read("csv/process-101/results.stats.csv"),
		    "\"'=a\"\",\\x0a\",1,5,5,100.0\n");
}

static void each_rank_of_each_world_has_its_own_even_from_a_merged_file(G_GNUC_UNUSED void **state)
{
	for (int node = 0; node < 2; node++) {
		struct known_store *store = known_open("out", node ? "b" : "a", "1", 10);
		uint32_t stack = known_gpu_stack(store, "main", "k", on_amd);
		struct process_row other = { .name = "app", .world = "../v", .rank = node };

		known_dispatch(store, known_rank(store, node), stack, 0, 0, 10 + node);
		known_dispatch(store, known_rank(store, node + 2), stack, 0, 0, 12 + node);
		known_dispatch(store, known_process(store, other), stack, 0, 0, 20 + node);
		known_close(store);
	}
	assert_int_equal(known_run("merge -o merged out").status, 0);
	known_output(EXPORT "--ranks 1,2 merged");
	assert_says(known_read("csv/w/0001/results.stats.csv"), "\"k\",1,11,");
	assert_says(known_read("csv/w/0002/results.stats.csv"), "\"k\",1,12,");
	assert_says(known_read("csv/_._v/0001/results.stats.csv"), "\"k\",1,21,");
	assert_int_equal(access("csv/w/0000", F_OK), -1);
}

static void what_cannot_be_written_is_one_clear_error(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_attach("--pid 1", 10);
	struct gpu_operation_row estimated = { .timing = TIMING_SAMPLED };

	known_dispatch(store, known_rank(store, 0), known_gpu_stack(store, "main", "k", estimated),
		       0, 0, 9);
	known_dispatch(store, known_rank(store, 1), known_gpu_stack(store, "main", "k", on_amd), 0,
		       0, 9);
	known_close(store);
	assert_complaint("export --format rocprof out", 2, "name a folder with -o");
	assert_complaint(EXPORT "--by rank out", 2, "leave out --metric and --by");
	assert_complaint(EXPORT "--ranks 0 out", 1, "no device timed a kernel");
	assert_complaint("export --format rocprof -o stdout out", 1, "cannot write stdout/0001");
	known_alter("out/data/node1.1.db", "UPDATE blocks SET data = x'00'");
	assert_complaint(EXPORT "out", 1, "is damaged");
	assert_int_equal(access("csv/0001/results.csv", F_OK), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		known_test(the_four_files_are_as_amds_tools_write_them),
		known_test(what_is_not_known_stays_empty_and_names_stay_text),
		known_test(each_rank_of_each_world_has_its_own_even_from_a_merged_file),
		known_test(what_cannot_be_written_is_one_clear_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
