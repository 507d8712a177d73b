/* Which stores and processes a command reads, and what it does with those that are damaged. */
#include <string.h>

#include "analyze/profile.h"
#include "cli/commands.h"
#include "fuzz_rounds.h"
#include "known_store.h"
#include "store/schema.h"

#define FOLDED "export --format folded --by rank "
#define STORE "out/data/node1.1.db"

static void write_node(const char *directory, const char *host, const char *run, int64_t rank)
{
	struct known_store *store = known_open(directory, host, run, 1);
	g_autofree char *stack = g_strconcat("run_", run, NULL);

	known_cpu(store, known_rank(store, rank), stack, 1);
	known_close(store);
}

static void the_latest_run_is_read_on_all_its_nodes(G_GNUC_UNUSED void **state)
{
	write_node("a", "node1", "1", 0);
	write_node("a", "node1", "2", 10);
	write_node("b", "node2", "2", 9);

	struct outcome latest = known_run(FOLDED "a b a/data/node1.2.db");

	assert_string_equal(latest.out, "rank_9;run_2 1000000\nrank_10;run_2 1000000\n");
	assert_says(latest.err, "run 2, one of 2 runs here; choose another with --run");
	assert_says(known_output("report a b"), "2 ranks on 2 nodes");
	assert_says(known_output("report a b"), "run 2, one of 2 runs");
	assert_string_equal(known_output(FOLDED "--run 1 a b"), "rank_0;run_1 1000000\n");
	assert_complaint("report --run 3 a b", 1, "no run '3' here: choose from 1, 2");
}

static void write_worlds(void)
{
	struct known_store *store = known_open_default(1);

	for (int rank = 0; rank < 6; rank++) {
		struct process_row row = { .name = "app",
					   .job = rank < 4 ? "7" : "8",
					   .world = rank < 4 ? "big" : "small",
					   .rank = rank % 4 };

		known_cpu(store, known_process(store, row), row.world, 1);
	}
	known_cpu(
		store,
		known_process(store,
			      (struct process_row){ .name = "sh", .job = "8", .rank = STORE_NONE }),
		"main", 1);
	known_close(store);
}

static void a_selection_narrows_by_rank_world_and_job(G_GNUC_UNUSED void **state)
{
	write_worlds();
	assert_string_equal(known_output(FOLDED "--ranks 3-99,1 out"),
			    "world_big;rank_1;big 1000000\n"
			    "world_big;rank_3;big 1000000\n"
			    "world_small;rank_1;small 1000000\n");
	assert_string_equal(known_output("export --format folded --world small out"),
			    "small 2000000\n");
	assert_string_equal(known_output("export --format folded --job 8 out"),
			    "main 1000000\nsmall 2000000\n");

	write_node("out", "node1", "2", 0);
	assert_string_equal(known_run("export --format folded --job 7 out").out, "big 4000000\n");
}

static void what_cannot_be_selected_gets_the_choices(G_GNUC_UNUSED void **state)
{
	write_worlds();
	assert_complaint("report --ranks 0,5,8-9 out", 1,
			 "no rank 5,8-9 in run 1: choose from 0-3");
	assert_complaint("report --ranks 2 --world small out", 1,
			 "no rank 2 in run 1: choose from 0-1");
	assert_complaint("report --world x out", 1,
			 "no world 'x' in run 1: choose from big, small");
	assert_complaint("report --job 9 out", 1, "no job '9' in run 1: choose from 7, 8");
}

static void a_mistaken_command_line_gets_one_line(G_GNUC_UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "report", "needs a recording" },
		{ "report --ranks 3-1 out", "runs backwards" },
		{ "report out --table", "--table needs a value" },
		{ "report out -o", "-o needs a value" },
		{ "report --after 5 out", "no option --after" },
		{ "report -x out", "no option -x" },
		{ "report --table waits out",
		  "no such table 'waits': choose from ranks, functions," },
		{ "report --format csv out", "choose a table" },
		{ "export out", "--format is missing: choose from folded, svg" },
		{ "export --format html out", "no such format 'html': choose from folded, svg" },
		{ "export --format svg --metric heat --by x out", "no such metric 'heat'" },
		{ "export --format svg --by node out", "choose from job, rank, process, thread" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_complaint(cases[i][0], EXIT_USAGE, cases[i][1]);
	assert_fits_terminal(known_output("report --help"));
	assert_says(known_output("export -h"), "--metric");
}

static void a_bad_store_hides_no_other(G_GNUC_UNUSED void **state)
{
	write_node("out", "node1", "1", 0);
	write_node("out", "node2", "1", 1);
	known_alter("out/data/node2.1.db", "PRAGMA user_version = 99");

	struct outcome outcome = known_run("report out");

	assert_int_equal(outcome.status, 0);
	assert_says(outcome.out, "run_1");
	assert_says(outcome.out, "leave out 1 store that could not be read");
	assert_says(outcome.err, "node2.1.db has format version 99");
	assert_string_equal(strchr(outcome.err, '\n'), "\n");

	g_file_set_contents("out/data/node1.2.db", "noise", -1, NULL);
	outcome = known_run(FOLDED "out");
	assert_string_equal(outcome.out, "rank_0;run_1 1000000\n");
	assert_says(outcome.err, "node1.2.db is damaged");
	assert_says(outcome.err, "this is run 1");
	assert_complaint("report --run 2 out", 1, "node1.2.db is damaged");
}

static void time_on_missing_or_looping_rows_is_kept_and_labelled(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(9);
	uint32_t rank = known_rank(store, 0);

	known_cpu(store, rank, "a|b", 1);
	known_record(store, rank, 999, METRIC_CPU, 1, 2000);
	known_cpu(store, known_thread(store, rank, "lost"), "c", 3);
	known_close(store);
	known_alter(STORE, "UPDATE stacks SET parent = 3 WHERE id = 2;"
			   "DELETE FROM threads WHERE name = 'lost';"
			   "UPDATE locations SET function = NULL WHERE id = 3");
	assert_string_equal(known_output(FOLDED "out"), "rank_0;[truncated];[unknown] 2\n"
							"rank_0;[truncated];a;app+0x1000 1000000\n"
							"[unknown];c 3000000\n");
	assert_says(known_output("report out"), "truncated because the store lacks a part of them");
}

static void an_endless_stack_is_cut_and_keeps_its_leaf(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(9);

	known_cpu(store, known_rank(store, 0), "f|leaf", 1);
	known_close(store);
	known_alter(STORE,
		    "WITH RECURSIVE n(i) AS (SELECT 4 UNION ALL SELECT i + 1 FROM n LIMIT 100000)"
		    "INSERT INTO stacks SELECT i, i - 1, 2, NULL FROM n;"
		    "UPDATE stacks SET location = 3 WHERE id = 100003;"
		    "UPDATE totals SET stack = 100003");

	const char *folded = known_output("export --format folded out");

	assert_true(g_str_has_prefix(folded, "[truncated];f;"));
	assert_true(g_str_has_suffix(folded, ";f;leaf 1000000\n"));
	assert_true(strlen(folded) < 3 * PATH_MAX_DEPTH);
	assert_says(known_output("report --table functions out"), "leaf");
	assert_says(known_output("export --format svg out"), "leaf");
}

static void write_rich_store(void)
{
	struct known_store *store = known_open_default(9);
	struct gpu_operation_row kernel = { .global_items = "8" },
				 copy = { .direction = "host_to_device" },
				 ring = { .timing = TIMING_DRIVER };

	for (int number = 0; number < 3; number++) {
		uint32_t shell = known_process(
			store, (struct process_row){ .name = "sh", .world = "w", .rank = number });
		uint32_t rank = known_process(store, (struct process_row){ .parent = shell,
									   .name = "app",
									   .world = "w",
									   .rank = number });

		known_cpu(store, rank, "main|solve@a.c:1|+dot@a.c:2|[kernel]!fault",
			  1 + 3 * number);
		known_cpu(store, rank, "main|MPI_Wait|poll", 7 - 3 * number);
		known_cpu(store, known_thread(store, rank, "t"), "cut=bad_frame|f", 1);
		known_launch(store, rank, known_gpu_stack(store, "main", "k", kernel), 1, 5000);
		known_launch(store, rank, known_gpu_stack(store, "main", "write", copy), 1, 5000);
		known_launch(store, shell, known_gpu_stack(store, "main", "ring", ring), 1, 5000);
		known_dispatch(store, rank, known_gpu_stack(store, "main", "k", kernel), 0,
			       1L << 32, (1L << 32) + 9);
		known_put(store, (struct record){ 9000, 0, rank, known_stack(store, "pack"),
						  METRIC_CPU, 20, 1 << 30 });
		store_put_loss(store->writer, &(struct loss_row){ rank, "sample_ring_full", 1 });
		store_put_device(store->writer,
				 &(struct device_row){ number + 1, "0:1", "xe", "Max", 9 });
		store_put_device_reading(store->writer,
					 &(struct device_reading_row){ 1, rank, 1, 2, 3, 4 });
		store_put_device_use(store->writer,
				     &(struct device_use_row){ 1, rank, 5, 6, !number });
		known_cpu(store,
			  known_process(store, (struct process_row){ .name = "other",
								     .job = number ? "7" : NULL,
								     .uid = number,
								     .rank = number - 1 }),
			  "main", 3);
	}
	store->run.is_attached = true;
	store_put_node(store->writer, &(struct node_row){ "EPYC", 1, 2, 3 });
	store_put_user(store->writer, &(struct user_row){ 1, "alice" });
	store_put_note(store->writer, &(struct note_row){ .text = "A note." });
	known_close(store);
	known_alter(STORE, "INSERT INTO gaps VALUES (1, 2, 'why')");
}

static void spoil_some_cells(GRand *random)
{
	static const char *const values[] = {
		"NULL",
		"0",
		"1",
		"2",
		"7",
		"-1",
		"9223372036854775807",
		"-9223372036854775807 - 1",
		"4294967297",
		"1e300",
		"''",
		"'gpu'",
		"x'ff1b0a3b00'",
		"hex(zeroblob(300))",
	};
	g_autoptr(GString) sql = g_string_new("BEGIN;");

	for (int i = g_rand_int_range(random, 1, 40); i > 0; i--) {
		const struct schema_table *table =
			&store_tables[g_rand_int_range(random, 0, TABLE_COUNT)];
		int index = g_rand_int_range(random, 0, schema_column_count(table));
		const char *key = table->columns[0].name;

		/* SQLite itself refuses most values in a key. */
		if ((size_t)index < table->key_count && index == 0)
			g_string_append_printf(sql, "DELETE FROM %s", table->name);
		else
			g_string_append_printf(
				sql, "UPDATE OR IGNORE %s SET [%s] = %s", table->name,
				table->columns[index].name,
				values[g_rand_int_range(random, 0, G_N_ELEMENTS(values))]);
		g_string_append_printf(sql, " WHERE ([%s] + %d) %% %d = 0;", key,
				       g_rand_int_range(random, 1, 9),
				       g_rand_int_range(random, 1, 5));
	}
	g_string_append(sql, "COMMIT");
	known_alter(STORE, sql->str);
}

static void no_content_crashes_a_reader_or_reaches_the_terminal(G_GNUC_UNUSED void **state)
{
	static const char *const lines[] = {
		"report --table ranks --format json out",
		"report --table functions out",
		"report --table lines --format csv out",
		"report --table kernels out",
		"report --table transfers --ranks 1 out",
		"export --format folded --by thread out",
		"export --format svg --metric gpu out",
		"report --table jobs --user alice out",
		"report --table jobs out",
		"report --table nodes out",
		"report --table devices out",
		"report --table device_readings out",
		"report --table device_shares out",
		"export --format folded --by job out",
		"report --table gpu_activity out",
		"report --table gpu_gaps out",
		"report --table gpu_idle out",
		"report --table gpu_waits out",
		"report --table gpu_placement out",
		"export --format rocprof -o csv out",
	};
	g_autoptr(GRand) random = g_rand_new_with_seed(5);
	g_autofree char *original = NULL;
	long rounds = fuzz_rounds(80), readable = 0;
	size_t size;

	write_rich_store();
	assert_true(g_file_get_contents(STORE, &original, &size, NULL));
	for (long round = 0; round < rounds; round++) {
		g_file_set_contents_full(STORE, original, size, G_FILE_SET_CONTENTS_NONE, 0600,
					 NULL);
		spoil_some_cells(random);

		struct outcome summary = known_run("report out");

		readable += summary.status == 0;
		assert_fits_terminal(summary.out);
		assert_omits(summary.out, "nan");
		for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
			const char *out = known_run(lines[i]).out;

			assert_true(g_utf8_validate(out, -1, NULL) && !strchr(out, '\033'));
		}
	}
	assert_true(readable > rounds / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		known_test(the_latest_run_is_read_on_all_its_nodes),
		known_test(a_selection_narrows_by_rank_world_and_job),
		known_test(what_cannot_be_selected_gets_the_choices),
		known_test(a_mistaken_command_line_gets_one_line),
		known_test(a_bad_store_hides_no_other),
		known_test(time_on_missing_or_looping_rows_is_kept_and_labelled),
		known_test(an_endless_stack_is_cut_and_keeps_its_leaf),
		known_test(no_content_crashes_a_reader_or_reaches_the_terminal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
