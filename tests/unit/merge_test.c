/* A merge reads as its stores do, however it came about. */
#include <glib/gstdio.h>
#include <string.h>

#include "analyze/load.h"
#include "cli/commands.h"
#include "fuzz_rounds.h"
#include "known_store.h"
#include "store/overview.h"

#define NODES 6
#define PART "20260101T000000000Z-part"

static struct known_store *open_node(const char *directory, int node, const char *run)
{
	static const char *const hosts[NODES] = { "n8", "n9", "n10", "a b/c", "n11", "gpu" };
	struct known_store *store = known_open(directory, hosts[node], run, 10);

	for (int number = 2 * node; number < 2 * node + 2; number++) {
		uint32_t rank = known_rank(store, number);
		struct gpu_operation_row kernel = { .global_items = "8" };

		known_cpu(store, rank, "main|solve@a.c:1|+dot@a.c:2", 1 + number / 2.0);
		known_cpu(store, rank, "main|MPI_Wait|bad\xff\033name", 8 - number / 2.0);
		known_launch(store, rank, known_gpu_stack(store, "main", "k", kernel), 1,
			     5000 + number);
		known_record(store, rank, known_stack(store, "main|grow"), METRIC_MEMORY, 1,
			     4096 << number);
		store_put_loss(store->writer, &(struct loss_row){ rank, "sample_ring_full", 1 });
	}
	return store;
}

static void leave_unsealed(struct known_store *store)
{
	g_autofree char *log = NULL;

	assert_int_equal(store_writer_close(store->writer, &log, NULL), 0);
	g_hash_table_unref(store->process_of_thread);
	g_free(store);
}

/* Into d0, d1 and so on. The last was never sealed. */
static void write_nodes(void)
{
	for (int node = 0; node < NODES; node++) {
		g_autofree char *directory = g_strdup_printf("d%d", node);

		(node + 1 < NODES ? known_close : leave_unsealed)(open_node(directory, node, "1"));
	}
}

static char *all_that_is_read(const char *paths)
{
	static const char *const readers[] = {
		"report",
		"report --table ranks --format csv",
		"report --table lines --format csv",
		"report --table kernels --format csv",
		"report --table memory --format csv",
		"report --table nodes --format csv",
		"export --format folded --by thread",
		"export --format folded --by rank --since 2001-01-01",
	};
	GString *text = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(readers); i++) {
		g_autofree char *line = g_strjoin(" ", readers[i], paths, NULL);
		struct outcome outcome = known_run(line);

		assert_int_equal(outcome.status, 0);
		g_string_append(text, outcome.out);
	}
	return g_string_free(text, false);
}

static void assert_reads_as(const char *paths, const char *expected)
{
	g_autofree char *text = all_that_is_read(paths);

	assert_string_equal(text, expected);
}

static const char *merge(const char *output, const char *paths)
{
	g_autofree char *line = g_strjoin(" ", "merge -o", output, paths, NULL);
	struct outcome outcome = known_run(line);

	assert_says(outcome.err, "rankflame: merged ");
	assert_int_equal(outcome.status, 0);
	return outcome.err;
}

static void any_grouping_and_order_reads_as_the_stores_do(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(6);

	write_nodes();

	g_autofree char *expected = all_that_is_read("d0 d1 d2 d3 d4 d5");

	assert_says(expected, "12 ranks on 6 nodes");
	assert_says(merge("all", "d0 d1 d2 d3 d4 d5 d0"), "merged 6 stores of 6 nodes");
	assert_reads_as("all", expected);
	assert_reads_as("d3 all d5", expected);

	const char *at_once = known_only_file("all");

	for (long round = 0; round < fuzz_rounds(4); round++) {
		g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func(g_free);

		for (int node = 0; node < 2 * NODES; node++)
			g_ptr_array_add(
				parts,
				g_strdup_printf("d%d",
						node < NODES ? node
							     : g_rand_int_range(random, 0, NODES)));
		while (parts->len > 1) {
			g_autoptr(GString) paths = g_string_new(NULL);
			char *output = g_strdup_printf("m%ld-%u", round, parts->len);

			for (int i = g_rand_int_range(random, 2, 5); i > 0 && parts->len; i--) {
				g_autofree char *part = g_ptr_array_steal_index(
					parts, g_rand_int_range(random, 0, parts->len));

				g_string_append_printf(paths, " %s", part);
			}
			merge(output, paths->str);
			g_ptr_array_add(parts, output);
		}

		const char *in_steps = known_only_file(parts->pdata[0]);

		assert_reads_as(parts->pdata[0], expected);
		assert_string_equal(strrchr(in_steps, '/'), strrchr(at_once, '/'));
	}
	assert_int_equal(g_rename(at_once, "renamed"), 0);
	assert_reads_as("renamed", expected);
}

static void a_sealed_store_wins_over_a_copy_of_its_log(G_GNUC_UNUSED void **state)
{
	leave_unsealed(known_open("early", "n8", "1", 1));
	known_close(open_node("late", 0, "1"));
	merge("both", "early late");

	g_autofree char *expected = all_that_is_read("late");

	assert_reads_as("early late", expected);
	assert_reads_as("both", expected);
}

static void runs_stay_apart_and_nothing_is_overwritten(G_GNUC_UNUSED void **state)
{
	known_close(open_node("a", 0, "1"));
	known_close(open_node("b", 1, "2"));
	assert_says(merge("out", "a b"), "these are 2 different runs, and they stay apart");
	assert_says(known_output("report out"), "This is run 2, one of 2 runs");
	assert_says(known_output("report --run 1 out"), "n8");

	struct outcome again = known_run("merge -o out b a");

	assert_says(again.err, "has 2 stores of 2 nodes already");
	assert_int_equal(again.status, 0);
	assert_complaint("merge -o out a nowhere", 1, "cannot read nowhere");
	known_only_file("out");
	assert_complaint("merge -o stdout/x a", 1, "cannot write stdout/x/data");
	assert_complaint("merge a", EXIT_USAGE, "merge needs a directory for its result");
	assert_complaint("merge -o out", EXIT_USAGE, "merge needs the recordings");
	assert_fits_terminal(known_output("merge --help"));
}

static void a_damaged_store_is_kept_and_hides_no_other(G_GNUC_UNUSED void **state)
{
	known_close(open_node("a", 0, "1"));
	g_file_set_contents("a/data/n9.1.db", "noise", -1, NULL);
	assert_says(merge("out", "a"), "n9.1.db is damaged");

	struct outcome outcome = known_run("report out");

	assert_says(outcome.err, "the store of n9 in out/data/2-stores-");
	assert_says(outcome.out, "leave out 1 store that could not be read");
}

static void shares_take_each_node_once(G_GNUC_UNUSED void **state)
{
	static const char *const wrong[] = { "4/4", "1", "0/0", "-1/2", "1/2/3", "''" };
	guint stores = 0;

	write_nodes();
	for (int task = 0; task < 2 * NODES; task++) {
		g_autofree char *line = g_strdup_printf(
			"merge --share %d/%d -o parts d0 d1 d2 d3 d4 d5", task, 2 * NODES);
		struct outcome outcome = known_run(line);

		assert_int_equal(outcome.status, 0);
		if (!says(outcome.err, "this share has none of the nodes"))
			stores += g_ascii_strtoull(outcome.err + strlen("rankflame: merged "), NULL,
						   10);
	}
	assert_int_equal(stores, NODES);

	g_autofree char *expected = all_that_is_read("d0 d1 d2 d3 d4 d5");

	assert_reads_as("parts", expected);
	for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++) {
		g_autofree char *line = g_strdup_printf("merge -o x --share %s d0", wrong[i]);

		assert_complaint(line, EXIT_USAGE, "--share cannot be");
	}
}

static void two_stores_of_one_node_and_run_are_not_passed_off_as_one(G_GNUC_UNUSED void **state)
{
	known_close(open_node("a", 0, "1"));
	known_close(known_open("b", "n8", "1", 1));
	assert_says(known_run("report a b").err, "which is of the same node and run");

	g_file_set_contents("b/data/n8.1.db", known_read("stdout"), -1, NULL);
	assert_int_equal(truncate("b/data/n8.1.db", 1 << 20), 0);

	struct outcome outcome = known_run("report a b");

	assert_says(outcome.err, "b/data/n8.1.db is damaged");
	assert_string_equal(outcome.out, known_output("report a"));
}

static void a_jobs_part_counts_once_however_often_it_is_given(G_GNUC_UNUSED void **state)
{
	struct known_store *other = known_open("other", "n8", PART, 10);

	/* On one node at one time, a pid is one process. */
	other->last_id = 1000;
	known_cpu(other, known_rank(other, 3), "main", 1);
	known_close(other);
	known_close(open_node("a", 0, PART));
	merge("out", "a");
	assert_string_equal(known_run("export --format folded a out a").out,
			    known_run("export --format folded a").out);
	assert_says(known_run("report --table ranks --format csv a other out").out, "\n3,");
}

static void write_claim_to_be_two_users(const char *directory, const char *run)
{
	struct known_store *store = known_open(directory, "n1", run, 10);

	for (int rank = 0; rank < 2; rank++) {
		struct process_row row = { .name = "app",
					   .world = "w",
					   .rank = rank,
					   .world_size = LARGE_WORLD_ABOVE + 1,
					   .uid = rank ? KNOWN_BOB : KNOWN_ALICE };

		known_cpu(store, known_process(store, row), "main", 1);
	}
	known_close(store);
}

static void assert_only_alice_is_read(const char *directory, bool is_overview)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(store_file_free);
	g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(owned_profile) profile = NULL;
	struct selection selection = { .is_overview = is_overview };

	assert_int_equal(store_find(directory, files, NULL), 0);
	((struct store_file *)files->pdata[0])->is_a_users = true;
	((struct store_file *)files->pdata[0])->uid = KNOWN_ALICE;
	assert_int_equal(profile_load_files(files, 0, &selection, warnings, &profile, NULL), 0);
	assert_int_equal(profile->ranks->len, 1);
	assert_int_equal(profile_rank_at(profile, 0)->job->user->uid, KNOWN_ALICE);
}

static void a_users_file_speaks_for_that_user_alone_on_every_path(G_GNUC_UNUSED void **state)
{
	static const char *const directories[] = { "part", "run", "merged-part", "merged-run" };

	write_claim_to_be_two_users("part", PART);
	write_claim_to_be_two_users("run", "1");
	merge("merged-part", "part");
	merge("merged-run", "run");
	for (size_t i = 0; i < G_N_ELEMENTS(directories); i++) {
		assert_only_alice_is_read(directories[i], false);
		assert_only_alice_is_read(directories[i], true);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		known_test(any_grouping_and_order_reads_as_the_stores_do),
		known_test(a_sealed_store_wins_over_a_copy_of_its_log),
		known_test(runs_stay_apart_and_nothing_is_overwritten),
		known_test(a_damaged_store_is_kept_and_hides_no_other),
		known_test(shares_take_each_node_once),
		known_test(two_stores_of_one_node_and_run_are_not_passed_off_as_one),
		known_test(a_jobs_part_counts_once_however_often_it_is_given),
		known_test(a_users_file_speaks_for_that_user_alone_on_every_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
