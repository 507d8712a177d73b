/* Runs on many nodes: their clocks, what is missing of them, and summaries of many ranks. */
#include <stdio.h>
#include <string.h>

#include "analyze/notable_ranks.h"
#include "base/clock.h"
#include "fuzz_rounds.h"
#include "known_store.h"
#include "output/results.h"
#include "store/overview.h"

#define NODE1_STORE "out/data/node1.1.db"

static uint32_t rank_of(struct known_store *store, int64_t rank, int64_t size)
{
	return known_process(
		store, (struct process_row){
			       .name = "app", .world = "w", .rank = rank, .world_size = size });
}

/* With the ranks first and first + 1 of 8. */
static struct known_store *open_node(const char *host, const char *nodes, int first)
{
	struct known_store *store = known_open("out", host, "1", 10);

	store->run.nodes = nodes;
	for (int rank = first; rank < first + 2; rank++)
		known_cpu(store, rank_of(store, rank, 8), "main", 1);
	return store;
}

/* anchors lists the monotonic, the real time and its error, in seconds. */
static void write_clock(const char *host, int first, const char *anchors)
{
	struct known_store *store = open_node(host, NULL, first);
	g_autofree char *path = g_strdup_printf("out/data/%s.1.db", host);
	g_autofree char *sql = g_strdup_printf(
		"DELETE FROM anchors; INSERT INTO anchors (monotonic_ns, real_ns, ntp_error_ns) "
		"SELECT column1 * 1e9, column2 * 1e9, column3 * 1e9 FROM (VALUES %s)",
		anchors);

	store_put_resident_size(store->writer, &(struct resident_size_row){
						       1, KNOWN_START_NS + NS_PER_S, 4096, 0 });
	known_close(store);
	known_alter(path, sql);
}

static void times_share_one_origin_and_state_their_error(G_GNUC_UNUSED void **state)
{
	write_clock("a", 0, "(1000, 5003, 0.25), (1009, 5012, 0.5)");
	write_clock("b", 2, "(2000, 6000, 0.125)");
	write_clock("set", 4, "(1000, 5001, 0.25), (1005, 5008, 0.25)");
	write_clock("unset", 6, "(1000, 70, NULL), (1005, 5009, 0.25)");
	assert_rows(CSV("nodes"), "a,,,,,,finished,3.000000,10.000000,0.500000\n"
				  "b,,,,,,finished,0.000000,10.000000,0.125000\n"
				  "set,,,,,,finished,1.000000,10.000000,2.250000\n"
				  "unset,,,,,,finished,4.000000,10.000000,\n");

	struct outcome readings = known_run("report --table memory_readings --format csv out");

	assert_says(readings.out, "\n0,a,101,4.000000,4096,");
	assert_says(readings.out, "\n2,b,101,1.000000,4096,");
	assert_says(readings.err, "the clocks of 1 of the 4 nodes were not synchronised");
}

static void missing_nodes_are_named(G_GNUC_UNUSED void **state)
{
	known_close(open_node("n01.example", "n[01-04,7],gpu1", 0));
	known_close(open_node("N04", "n[01-04,7],gpu1", 6));
	assert_says(known_summary(""), "4 of the run's 6 nodes are missing: n[02-03,7],gpu1.");
	assert_says(known_summary(""),
		    "Ranks 2-5 of 8 were out of sight, since stores are missing");
	assert_omits(known_summary("--ranks 0"), "out of sight");

	struct outcome nodes = known_run("report --table nodes --format csv out");

	assert_says(nodes.out, "\nn02,,,,,,missing,,,\nn03,,,,,,missing,,,\nn7,");
	assert_says(nodes.err, "missing: n[02-03,7],gpu1");
}

static void a_node_with_another_name_is_not_called_missing(G_GNUC_UNUSED void **state)
{
	known_close(open_node("real1", "alias[1-2]", 0));
	assert_says(known_summary(""), "1 of the run's 2 nodes is missing, among alias[1-2].");
	known_close(open_node("real2", "alias[1-2]", 2));
	assert_omits(known_summary(""), "missing");
	assert_says(known_summary(""), "Ranks 4-7 of 8 were out of sight: no store here has them");
}

static void add_launcher(struct known_store *store, const char *name)
{
	known_process(store, (struct process_row){
				     .name = name, .rank = STORE_NONE, .is_launcher = true });
}

static void outside_the_launcher_the_summary_says_how_to_see_the_rest(G_GNUC_UNUSED void **state)
{
	struct known_store *store = open_node("n1", NULL, 2);

	add_launcher(store, "mpirun");
	known_close(store);
	assert_says(known_summary(""), "Ranks 0-1,4-7 of 8 were out of sight: around a launcher");
	assert_says(known_summary(""), "mpirun rankflame record -o DIR -- ./app");

	known_alter("out/data/n1.1.db",
		    "UPDATE run SET is_attached = 1; UPDATE processes SET job = '88'");
	assert_says(known_summary(""), "out of sight: an attach sees only its own node");
	assert_says(known_summary(""), "'rankflame record --job 88 -o DIR'");

	known_alter("out/data/n1.1.db",
		    "INSERT INTO notes VALUES ('" NOTE_OF_CHOSEN_RANKS " 2-3.', -1, '')");
	assert_omits(known_summary(""), "out of sight");

	store = known_open("out", "login", "2", 10);
	add_launcher(store, "srun");
	known_close(store);
	assert_says(known_summary(""), "No rank that srun started was in sight");
}

static void a_path_of_another_run_is_left_out_with_a_word(G_GNUC_UNUSED void **state)
{
	known_close(known_open("old", "n1", "1", 1));
	known_close(known_open("new", "n2", "2", 1));

	struct outcome outcome = known_run("report old new");

	assert_int_equal(outcome.status, 0);
	assert_says(outcome.err, "old is left out: it is of run 1, not of 2");
	assert_says(outcome.out, "on 1 node");
}

/* 400 ranks on 20 nodes. Every tenth does half the work, n7 has large ranks, and 333 is slow. */
static void write_large_run(int64_t world_size)
{
	for (int node = 0; node < 20; node++) {
		g_autofree char *host = g_strdup_printf("n%d", node);
		struct known_store *store = known_open("out", host, "1", 100);
		uint32_t work = known_stack(store, "main|solve"),
			 wait = known_stack(store, "main|MPI_Wait");

		for (int rank = 20 * node; rank < 20 * node + 20; rank++) {
			uint32_t id = rank_of(store, rank, world_size);
			uint64_t seconds = rank == 333 ? 99 : rank % 10 ? 60 + rank % 3 : 30;
			int64_t bytes = (node == 7 ? 900 + rank : 100) << 20;

			known_record(store, id, work, METRIC_CPU, seconds * KNOWN_RATE_HZ,
				     seconds * NS_PER_S);
			known_record(store, id, wait, METRIC_CPU, (100 - seconds) * KNOWN_RATE_HZ,
				     (100 - seconds) * NS_PER_S);
			known_record(store, id, work, METRIC_MEMORY, 1, bytes);
			store_put_process_memory(store->writer,
						 &(struct process_memory_row){
							 .process = id, .peak_rss_bytes = bytes });
		}
		known_close(store);
	}
}

static bool has_line(const char *page, const char *pattern)
{
	return g_regex_match_simple(pattern, page, G_REGEX_MULTILINE, 0);
}

static void many_ranks_are_shown_as_groups_and_outliers(G_GNUC_UNUSED void **state)
{
	write_large_run(400);

	const char *page = known_summary("");

	assert_true(has_line(
		page,
		"^  group +341 +1-9,11-19,21-29,… +19 nodes +60.0 s to 62.0 s +39.0 s +100 MiB$"));
	assert_true(has_line(page, "^  group +38 +0,10,20,… +19 nodes +30.0 s +70.0 s"));
	assert_true(has_line(page, "^  group +18 +141-149,151-159 +n7 "));
	assert_true(has_line(page, "^  outlier +2 +140,150 +n7 "));
	assert_true(has_line(page, "^  outlier +1 +333 +n16 +99.0 s +1.00 s"));
	assert_omits(page, "out of sight");
	assert_omits(known_summary("--ranks 0-9"), "Groups");
}

static const char *write_results(void)
{
	FILE *summary = fopen("summary", "w");

	assert_int_equal(results_write("out", "1", summary, NULL), 0);
	fclose(summary);
	return known_read("summary");
}

static void record_leaves_files_for_a_bounded_choice_of_ranks(G_GNUC_UNUSED void **state)
{
	guint folders = 0;

	write_large_run(400);

	const char *page = write_results();
	g_autoptr(GDir) ranks = g_dir_open("out/ranks", 0, NULL);

	while (g_dir_read_name(ranks))
		folders++;
	assert_in_range(folders, NOTABLE_RANKS - 8, NOTABLE_RANKS);

	g_autofree char *count = g_strdup_printf("Only %u of the 400 ranks have files", folders);

	assert_says(page, count);
	assert_says(page, "rankflame export --format svg --ranks N -o rank.svg out");
	assert_says(known_read("out/ranks/0333/flame.svg"), "rank 333 on n16");
	assert_says(known_read("out/ranks/0159/memory.svg"), "solve");
	assert_says(known_read("out/ranks/0000/flame.svg"), "solve");
	assert_says(known_read("out/memory.svg"), "400 ranks");
}

static void a_huge_worlds_summary_says_whose_memory_it_read(G_GNUC_UNUSED void **state)
{
	write_large_run(LARGE_WORLD_ABOVE + 1);

	const char *page = write_results();

	assert_says(page, "Memory: rank 159 had 1.03 GiB resident");
	assert_true(has_line(page, "^  mapped +1.03 GiB .* solve "));
	assert_says(page, "read only for each node's largest");
	assert_false(g_file_test("out/memory.svg", G_FILE_TEST_EXISTS));
	assert_says(known_summary("--ranks 5"), "It requested up to 100 MiB");
	assert_says(CSV("memory"), "\n5,mapped,solve,");
}

static uint32_t random_stack(struct known_store *store, GRand *random)
{
	static const char *const frames[] = { "solve@a.c:1", "solve@a.c:2", "dot|+add@a.c:3",
					      "MPI_Wait", "/lib/libc.so.6!memcpy" };
	g_autoptr(GString) text =
		g_string_new(g_rand_int_range(random, 0, 6) ? "main" : "cut=too_deep");

	for (int depth = g_rand_int_range(random, 1, 4); depth > 0; depth--)
		g_string_append_printf(text, "|%s",
				       frames[g_rand_int_range(random, 0, G_N_ELEMENTS(frames))]);
	return known_stack(store, text->str);
}

/* As the collector writes them: a function has one row, and many instructions. */
static void write_random_node(GRand *random)
{
	struct known_store *store = known_open_default(10);

	for (int rank = 0; rank < 4; rank++) {
		uint32_t process = rank_of(store, rank, LARGE_WORLD_ABOVE + 1);
		uint32_t threads[] = { process, known_thread(store, process, "worker") };
		struct gpu_operation_row kernel = { .global_items = rank % 2 ? "8" : "16" };

		for (int i = 0; i < 30; i++) {
			uint32_t count = g_rand_int_range(random, 1, 50 << rank);
			bool is_memory = i % 10 == 0;

			known_record(store, threads[i % 2], random_stack(store, random),
				     is_memory ? METRIC_MEMORY : METRIC_CPU, count,
				     count * NS_PER_MS);
		}
		known_launch(store, process, known_gpu_stack(store, "main", "k", kernel), 1, 5000);
		store_put_process_memory(
			store->writer,
			&(struct process_memory_row){ .process = process,
						      .peak_rss_bytes = (rank + 1) << 28 });
	}
	known_close(store);
	known_alter(NODE1_STORE,
		    "UPDATE locations SET (module, function) = (SELECT min(module), min(id) FROM "
		    "functions WHERE module AND name = (SELECT name FROM functions WHERE id = "
		    "locations.function)); DROP TABLE overview");
}

static void add_overview(void)
{
	g_autoptr(sqlite3) db = NULL;

	assert_int_equal(database_open_new(NODE1_STORE, &db), 0);
	assert_int_equal(overview_add(db), SQLITE_OK);
}

static char *summary_and_graphs(void)
{
	const char *summary = write_results();

	return g_strconcat(summary, known_read("out/flame.svg"), known_read("out/gpu.svg"),
			   known_read("out/ranks/0003/memory.svg"), known_read("out/kernels.csv"),
			   NULL);
}

static void an_overview_gives_what_the_tables_do(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(6);

	for (long round = 0; round < fuzz_rounds(4); round++) {
		write_random_node(random);

		g_autofree char *expected = summary_and_graphs();

		add_overview();
		/* So that nothing else can be the source. */
		known_alter(NODE1_STORE, "DELETE FROM totals");

		g_autofree char *found = summary_and_graphs();

		assert_string_equal(found, expected);
		assert_int_equal(remove(NODE1_STORE), 0);
	}
}

static void a_damaged_overview_costs_only_time(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(10);

	known_cpu(store, rank_of(store, 0, LARGE_WORLD_ABOVE + 1), "main|solve", 1);
	known_close(store);

	const char *expected = known_summary("");

	known_alter(NODE1_STORE, "UPDATE overview SET data = substr(data, 1, length(data) - 9)");
	assert_string_equal(known_summary(""), expected);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		known_test(times_share_one_origin_and_state_their_error),
		known_test(missing_nodes_are_named),
		known_test(a_node_with_another_name_is_not_called_missing),
		known_test(outside_the_launcher_the_summary_says_how_to_see_the_rest),
		known_test(a_path_of_another_run_is_left_out_with_a_word),
		known_test(many_ranks_are_shown_as_groups_and_outliers),
		known_test(record_leaves_files_for_a_bounded_choice_of_ranks),
		known_test(a_huge_worlds_summary_says_whose_memory_it_read),
		known_test(an_overview_gives_what_the_tables_do),
		known_test(a_damaged_overview_costs_only_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
