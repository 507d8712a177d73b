/* The summary: its verdict on jobs whose imbalance is known, and what it admits to. */
#include <stdio.h>
#include <string.h>

#include "fuzz_rounds.h"
#include "known_store.h"

#define WAIT "main|libmpi.so!MPI_Allreduce|libmpi.so!progress"

/* Closes the store. */
static const char *summary_of(struct known_store *store)
{
	known_close(store);

	const char *summary = known_summary("");

	assert_int_equal(remove("out/data/node1.1.db"), 0);
	return summary;
}

static uint32_t add_rank(struct known_store *store, int number, double work, double wait)
{
	uint32_t rank = known_rank(store, number);

	known_cpu(store, rank, "main|force", work);
	known_cpu(store, rank, WAIT, wait);
	return rank;
}

static void the_slow_rank_its_code_and_the_cost_are_named(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(40);

	for (int number = 0; number < 4; number++) {
		uint32_t rank = add_rank(store, number, 28, number == 2 ? 1 : 11);

		known_cpu(store, rank, "main|NPair::build|/lib/libc.so.6!memcpy",
			  number == 2 ? 11 : 1);
	}
	assert_string_equal(
		summary_of(store),
		"app · 4 ranks on 1 node · 40.0 s · 32,000 samples, 0 lost, 100% complete stacks\n"
		"\n"
		"Rank 2 (node1) kept 3 ranks waiting about 10.0 s each in MPI_Allreduce, while it "
		"ran NPair::build.\n"
		"Evening that out would save up to 19% of the run (an estimate from sampled "
		"time).\n"
		"\n"
		"  rank  host      cpu     mpi  █ outside MPI  ░ in MPI\n"
		"     0  node1  40.0 s  11.0 s  █████████████████░░░░░░░\n"
		"     1  node1  40.0 s  11.0 s  █████████████████░░░░░░░\n"
		"     2  node1  40.0 s  1.00 s  ███████████████████████░  slow\n"
		"     3  node1  40.0 s  11.0 s  █████████████████░░░░░░░\n"
		"\n"
		"Hottest functions, by their own time (an MPI call with all that it calls)\n"
		"  share     cpu  rank min  rank max  function       module\n"
		"  70.0%   112 s    28.0 s    28.0 s  force          app\n"
		"  21.2%  34.0 s    1.00 s    11.0 s  MPI_Allreduce  libmpi.so\n"
		"   8.8%  14.0 s    1.00 s    11.0 s  memcpy         libc.so.6\n");
}

static void unequal_waits_and_equally_slow_ranks_are_told_apart(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(4);

	for (int number = 0; number < 4; number++)
		add_rank(store, number, number + 1, 3 - number);
	assert_says(summary_of(store),
		    "Rank 3 (node1) kept 3 ranks waiting about 2.00 s on average");

	store = known_open_default(4);
	for (int number = 0; number < 4; number++)
		add_rank(store, number, number < 2 ? 4 : 1, number < 2 ? 0 : 3);

	const char *summary = summary_of(store);

	assert_says(summary, "kept 2 ranks waiting about 3.00 s each");
	assert_says(summary, "1 other rank is about as slow.");
	assert_says(summary, "up to 38%"); /* from 4 s to the mean of 2.5 s */
}

static void work_alone_is_enough_where_waiting_takes_no_cpu(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);

	known_cpu(store, known_rank(store, 0), "main|train", 5);
	known_cpu(store, known_rank(store, 1), "main|train", 10);

	const char *summary = summary_of(store);

	assert_says(summary, "Rank 1 (node1) worked about 5.00 s longer than the other rank, while "
			     "it ran train.");
	assert_says(summary, "up to 25%");
	assert_omits(summary, "MPI");
}

static void threads_do_not_multiply_the_saving(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);

	for (int number = 0; number < 2; number++) {
		uint32_t rank = add_rank(store, number, number ? 10 : 6, number ? 0 : 4);

		for (int i = 0; i < 7; i++)
			known_cpu(store, known_thread(store, rank, "omp"), "clone|force",
				  number ? 10 : 6);
	}

	const char *summary = summary_of(store);

	assert_says(summary, "kept rank 0 waiting about 4.00 s");
	assert_says(summary, "up to 20%");
}

static void a_rank_that_waits_for_its_gpu_or_sleeps_is_slow_too(G_GNUC_UNUSED void **state)
{
	for (int has_gpu = 0; has_gpu < 2; has_gpu++) {
		struct known_store *store = known_open_default(10);
		uint32_t slow = add_rank(store, 0, 2, 0);

		add_rank(store, 1, 2, 8);
		if (has_gpu)
			known_launch(store, slow,
				     known_gpu_stack(store, "main", "stencil",
						     (struct gpu_operation_row){ 0 }),
				     0, 8e9);

		const char *summary = summary_of(store);

		assert_says(summary,
			    "Rank 0 (node1) kept rank 1 waiting about 8.00 s in MPI_Allreduce");
		assert_says(summary, has_gpu ? "while it ran stencil on the GPU."
					     : "probably blocked, asleep");
	}
}

static void starting_mpi_is_no_imbalance_and_a_binding_is_no_call(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);

	for (int number = 0; number < 2; number++) {
		uint32_t rank = known_rank(store, number);

		known_cpu(store, rank, "main|MPI_Init", number ? 4 : 0);
		known_cpu(store, rank, "main|force", 4);
		known_cpu(store, rank, "main|mpi_bcast_f08_|MPI_Bcast|MPI_Send", 2);
	}

	const char *summary = summary_of(store);

	assert_says(summary, "The ranks are balanced");
	assert_says(summary, "25% of their CPU time communicating or waiting in MPI_Bcast.");
}

/* Each sample of each rank falls outside MPI with the same chance. */
static void sampling_noise_blames_no_rank(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(6);

	for (long round = 0; round < fuzz_rounds(40); round++) {
		int samples = 1 << g_rand_int_range(random, 1, 11);
		double chance = g_rand_double(random);
		struct known_store *store = known_open_default((double)samples / KNOWN_RATE_HZ);

		for (int number = 1 << g_rand_int_range(random, 1, 7); number > 0; number--) {
			double outside = 0;

			for (int i = 0; i < samples; i++)
				outside += g_rand_double(random) < chance;
			add_rank(store, number - 1, outside / KNOWN_RATE_HZ,
				 (samples - outside) / KNOWN_RATE_HZ);
		}
		assert_says(summary_of(store), "The ranks are balanced");
	}
}

static void many_ranks_are_abridged_with_the_slow_one_first(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);

	for (int number = 0; number < 1500; number++)
		add_rank(store, number, number == 777 ? 10 : 8, number == 777 ? 0 : 2);

	const char *summary = summary_of(store);

	assert_says(summary, "Rank 777 (node1) kept 1,499 ranks waiting about 2.00 s each");
	assert_says(summary, "in MPI\n   777  node1");
	assert_says(summary, "1,491 more ranks");
	assert_true(strlen(summary) < 2500);
}

static void each_world_has_its_own_verdict(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);

	for (int i = 0; i < 4; i++) {
		struct process_row row = { .name = "app",
					   .world = i < 2 ? "even" : "odd",
					   .rank = i % 2 };

		known_cpu(store, known_process(store, row), "main|force",
			  i == 3   ? 10
			  : i == 2 ? 5
				   : 2);
	}

	const char *summary = summary_of(store);

	assert_says(summary, "4 ranks in 2 worlds");
	assert_says(summary, "World odd: Rank 1 (node1) worked about 5.00 s longer");
	assert_says(summary, "World even: The ranks are balanced");
}

static void gpu_work_is_summed_over_the_ranks(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);
	uint32_t kernel = known_gpu_stack(store, "main", "axpy",
					  (struct gpu_operation_row){ .global_items = "64x32" });
	uint32_t copy =
		known_gpu_stack(store, "main", "write",
				(struct gpu_operation_row){ .direction = "host_to_device" });

	for (int number = 0; number < 2; number++) {
		uint32_t rank = add_rank(store, number, 1, 1);

		known_launch(store, rank, kernel, 4000, 3000000);
		known_record(store, rank, kernel, METRIC_GPU_CALL, 1, 0);
		known_record(store, rank, kernel, METRIC_GPU_FAILED, 3, 0);
		known_record(store, rank, copy, METRIC_GPU_CALL, 1, 1 << 30);
		known_record(store, rank, copy, METRIC_GPU, 1, 500000000);
	}
	assert_says(summary_of(store),
		    "GPU kernels (sizes in work-items) on gpu0, timed by the device\n"
		    "     time  calls     mean  mean queued  kernel  global  group\n"
		    "  6.00 ms      4  3.00 ms      4.00 µs  axpy    64x32   runtime's choice\n"
		    "  The runtime refused another 6 calls.\n"
		    "  The times leave out 2 calls that were not measured.\n"
		    "\n"
		    "GPU transfers on gpu0, timed by the device\n"
		    "    time  calls     bytes  per second  direction\n"
		    "  1.00 s      2  2.00 GiB    2.00 GiB  host to device\n");
}

static void whatever_is_missing_is_told_with_its_cause(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);
	uint32_t rank = add_rank(store, 0, 2, 1);

	add_rank(store, 1, 3, 1);
	known_cpu(store, rank, "cut=no_unwind_data|/opt/libblas.so!dgemm", 1);
	store_put_loss(store->writer, &(struct loss_row){ 0, "sample_ring_full", 400 });
	store_put_loss(store->writer, &(struct loss_row){ rank, "of_the_future", 3 });
	store_put_note(store->writer, &(struct note_row){ .text = "Kernel names are hidden." });
	store->run.state = "interrupted";
	store->run.reason = "the command was killed by SIGSEGV";
	known_close(store);
	known_alter("out/data/node1.1.db",
		    "UPDATE modules SET problem = 'it is cut short' WHERE path LIKE '%blas%';"
		    "UPDATE processes SET world_size = 8;"
		    "INSERT INTO gaps SELECT start_ns + 2e9, NULL, 'the disk was full' FROM run");

	static const char *const phrases[] = {
		"2 of 8 ranks on 1 node · 10.0 s · 1,600 samples, 400 lost, 87.5% complete stacks",
		"this may be wrong",
		"Interrupted, because the command was killed by SIGSEGV.",
		"Lost 400 samples (20.0%) because the collector fell behind: lower the rate",
		"Lost 3 events for the reason 'of_the_future'.",
		"12.5% of stacks (200) are truncated because the code has no unwind data: build it",
		"Their walks stopped in libblas.so.",
		"Gap on node1: records from 2.00 s to the end are missing, because the disk was",
		"in /opt/libblas.so: it is cut short.",
		"Kernel names are hidden.",
	};
	const char *summary = known_summary("");

	for (size_t i = 0; i < G_N_ELEMENTS(phrases); i++)
		assert_says(summary, phrases[i]);
}

static const char *summary_with_unsampled(uint64_t ms)
{
	struct known_store *store = known_open_default(10);

	add_rank(store, 0, 2, 3);
	add_rank(store, 1, 4, 1);
	store_put_loss(store->writer, &(struct loss_row){ 0, "system_time_ms", ms });
	return summary_of(store);
}

static void unsampled_time_over_a_fifth_puts_the_verdict_in_doubt(G_GNUC_UNUSED void **state)
{
	assert_omits(summary_with_unsampled(1900), "this may be wrong");
	assert_says(summary_with_unsampled(2100), "this may be wrong");
	assert_says(summary_with_unsampled(2100), "0 lost, 2.10 s unsampled");
}

static void processes_without_ranks_stand_for_themselves(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);

	known_cpu(store,
		  known_process(store, (struct process_row){ .name = "make", .rank = STORE_NONE }),
		  "main", 1);
	known_cpu(store,
		  known_process(store, (struct process_row){ .name = "cc1", .rank = STORE_NONE }),
		  "main", 8);

	const char *summary = summary_of(store);

	assert_says(summary, "2 processes on 1 node");
	assert_says(summary, "cpu\n  103  cc1      node1  8.00 s  ███");
	assert_omits(summary, "ank");
	assert_says(summary_of(known_open_default(1)), "There are no samples");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		known_test(the_slow_rank_its_code_and_the_cost_are_named),
		known_test(unequal_waits_and_equally_slow_ranks_are_told_apart),
		known_test(work_alone_is_enough_where_waiting_takes_no_cpu),
		known_test(threads_do_not_multiply_the_saving),
		known_test(a_rank_that_waits_for_its_gpu_or_sleeps_is_slow_too),
		known_test(starting_mpi_is_no_imbalance_and_a_binding_is_no_call),
		known_test(sampling_noise_blames_no_rank),
		known_test(many_ranks_are_abridged_with_the_slow_one_first),
		known_test(each_world_has_its_own_verdict),
		known_test(gpu_work_is_summed_over_the_ranks),
		known_test(whatever_is_missing_is_told_with_its_cause),
		known_test(unsampled_time_over_a_fifth_puts_the_verdict_in_doubt),
		known_test(processes_without_ranks_stand_for_themselves),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
