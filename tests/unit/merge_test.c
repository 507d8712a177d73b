/* A merge reads as its stores do, however it came about, and damage to it is noticed. */
#include <glib/gstdio.h>
#include <glob.h>
#include <string.h>

#include "cli/commands.h"
#include "fuzz_rounds.h"
#include "known_store.h"

#define NODES 6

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

static char *only_file(const char *directory)
{
	g_autofree char *pattern = g_strconcat(directory, "/data/*", NULL);
	glob_t found;

	assert_int_equal(glob(pattern, 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, 1);

	char *path = g_strdup(found.gl_pathv[0]);

	globfree(&found);
	return path;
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

	g_autofree char *at_once = only_file("all");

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

		g_autofree char *in_steps = only_file(parts->pdata[0]);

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
	assert_complaint("merge -o out b a", 1, "these stores are merged there already");
	assert_complaint("merge -o out a nowhere", 1, "cannot read nowhere");
	g_free(only_file("out"));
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

static void damage_to_a_merged_file_gives_no_wrong_figure(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(6);
	g_autofree char *original = NULL;
	size_t size;

	known_close(open_node("a", 0, "1"));
	merge("out", "a");

	g_autofree char *path = only_file("out");
	const char *expected = known_output("export --format folded a");

	assert_true(g_file_get_contents(path, &original, &size, NULL));
	known_alter(path, "UPDATE pieces SET data = substr(data, 2) WHERE is_digest");
	assert_string_equal(known_output("export --format folded out"), expected);
	known_alter(path, "DELETE FROM pieces WHERE NOT is_digest");
	assert_complaint("report out", 1, "is damaged; copy it again, or merge its stores again");

	for (long round = 0; round < fuzz_rounds(150); round++) {
		g_autofree char *damaged = g_memdup2(original, size);

		/* Most of a small file is empty. */
		for (int left = g_rand_int_range(random, 1, 6); left > 0;) {
			char *byte = &damaged[g_rand_int_range(random, 0, size)];

			left -= *byte != 0;
			*byte = *byte ? (char)g_rand_int(random) : 0;
		}
		g_file_set_contents_full(path, damaged,
					 round % 10 ? size : size * (round % 100) / 100,
					 G_FILE_SET_CONTENTS_NONE, 0600, NULL);

		struct outcome outcome = known_run("export --format folded out");

		assert_string_equal(outcome.out, outcome.status ? "" : expected);
		assert_true(!outcome.status || *outcome.err);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		known_test(any_grouping_and_order_reads_as_the_stores_do),
		known_test(a_sealed_store_wins_over_a_copy_of_its_log),
		known_test(runs_stay_apart_and_nothing_is_overwritten),
		known_test(a_damaged_store_is_kept_and_hides_no_other),
		known_test(damage_to_a_merged_file_gives_no_wrong_figure),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
