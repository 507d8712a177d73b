/* Folded stacks, flame graphs, and the files that record leaves. */
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "known_store.h"
#include "output/results.h"

#define FOLDED(options) known_output("export --format folded " options " out")

static void frames_carry_their_kind_and_cannot_be_split(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(9);
	uint32_t rank = known_rank(store, 0);

	known_cpu(store, rank, "main|solve@a.c:1|+dot@a.c:2|[kernel]!fault", 1);
	known_cpu(store, rank, "main|semi;colon\nline|phase 2", 2);
	known_cpu(store, rank, "cut=too_deep|f|g", 3);
	known_launch(store, rank,
		     known_gpu_stack(store, "main|solve", "axpy", (struct gpu_operation_row){ 0 }),
		     9000, 4000);
	known_close(store);
	assert_string_equal(FOLDED(""), "[truncated];f;g 3000000\n"
					"main;semi:colon\\x0aline;phase_2 2000000\n"
					"main;solve;dot_[i];fault_[k] 1000000\n");
	assert_string_equal(FOLDED("--metric gpu"), "main;solve;axpy_[g] 4\n");
}

static void stacks_are_merged_unless_asked_otherwise(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(9);
	uint32_t rank = known_rank(store, 3), child = known_rank(store, 3);
	uint32_t thread = known_thread(store, rank, "io");
	uint32_t other =
		known_process(store, (struct process_row){ .name = "sh", .rank = STORE_NONE });

	known_cpu(store, rank, "f", 1);
	known_cpu(store, child, "f", 2);
	known_cpu(store, thread, "f", 3);
	known_cpu(store, other, "f", 4);
	known_close(store);
	assert_string_equal(FOLDED(""), "f 10000000\n");
	assert_string_equal(FOLDED("--by rank"), "rank_3;f 6000000\nsh_104;f 4000000\n");
	assert_string_equal(FOLDED("--by process"), "rank_3;app_101;f 4000000\n"
						    "rank_3;app_102;f 2000000\n"
						    "sh_104;f 4000000\n");
	assert_string_equal(FOLDED("--by thread"), "rank_3;app_101;app_101;f 1000000\n"
						   "rank_3;app_101;io_103;f 3000000\n"
						   "rank_3;app_102;app_102;f 2000000\n"
						   "sh_104;sh_104;f 4000000\n");
}

static void rounding_loses_no_time_in_any_format(G_GNUC_UNUSED void **state)
{
	struct known_store *store = known_open_default(9);
	uint32_t rank = known_rank(store, 0);
	uint64_t sum = 0;

	for (int i = 0; i < 100; i++) {
		g_autofree char *name = g_strdup_printf("f%d", i);

		known_record(store, rank, known_stack(store, name), METRIC_CPU, 1, 1400);
	}
	known_close(store);
	for (const char *at = FOLDED(""); (at = strchr(at, ' ')); at++)
		sum += g_ascii_strtoull(at, NULL, 10);
	assert_int_equal(sum, 140);
	assert_says(known_output("export --format svg out"), "data-total=\"140\"");
	assert_says(known_output("report --table ranks --format csv out"), ",0.000140,");
}

static void list_files(const char *path, GPtrArray *found)
{
	g_autoptr(GDir) directory =
		g_file_test(path, G_FILE_TEST_IS_SYMLINK) ? NULL : g_dir_open(path, 0, NULL);
	guint before = found->len;

	for (const char *name; directory && (name = g_dir_read_name(directory));) {
		g_autofree char *child = g_build_filename(path, name, NULL);

		list_files(child, found);
	}
	if (found->len == before)
		g_ptr_array_add(found, g_strdup(strchr(path, '/') + 1));
}

/* Files and empty folders, sorted, with spaces between them. */
static void assert_files(const char *expected)
{
	g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);

	list_files("out", found);
	g_ptr_array_sort(found, known_compare_texts);
	g_ptr_array_add(found, NULL);

	g_autofree char *listing = g_strjoinv(" ", (char **)found->pdata);

	assert_string_equal(listing, expected);
}

static void write_run(const char *run, const char *const *worlds, bool has_gpu_work)
{
	struct known_store *store = known_open("out", "n", run, 1);

	for (; *worlds; worlds++) {
		uint32_t rank = known_process(
			store, (struct process_row){ .name = "app", .world = *worlds, .rank = 3 });

		known_cpu(store, rank, "main|work", 1);
		if (has_gpu_work)
			known_launch(store, rank,
				     known_gpu_stack(store, "main", "axpy",
						     (struct gpu_operation_row){ 0 }),
				     0, 5000);
	}
	known_close(store);
}

static const char *const one_world[] = { "w", NULL };

static void write_errors_are_reported_and_keep_the_old_file(G_GNUC_UNUSED void **state)
{
	struct rlimit original, tiny;
	int ends[2];

	write_run("1", one_world, false);
	assert_complaint("export --format svg -o /dev/full out", 1, "/dev/full: No space left");
	assert_complaint("report -o no/file out", 1, "no/file: No such file");
	assert_complaint("report -o out out", 1, "out: Is a directory");

	assert_int_equal(pipe(ends), 0);
	g_autofree char *line = g_strdup_printf("report -o /proc/self/fd/%d out", ends[1]);
	close(ends[0]);
	assert_complaint(line, 1, "Broken pipe");
	close(ends[1]);

	assert_string_equal(known_output("export --format folded -o out/kept out"), "");
	getrlimit(RLIMIT_FSIZE, &original);
	tiny = (struct rlimit){ 1000, original.rlim_max };
	setrlimit(RLIMIT_FSIZE, &tiny);
	struct outcome outcome = known_run("export --format svg -o out/kept out");
	setrlimit(RLIMIT_FSIZE, &original);
	assert_says(outcome.err, "File too large");
	assert_string_equal(known_read("out/kept"), "main;work 1000000\n");
	assert_files("data/n.1.db kept");
}

/* Returns the summary. */
static const char *write_results(const char *run, int *code, struct error *err)
{
	FILE *summary = fopen("summary", "w");

	g_assert(summary);
	*code = results_write("out", run, summary, err);
	fclose(summary);
	return known_read("summary");
}

static const char *results_of(const char *run)
{
	int code;
	const char *summary = write_results(run, &code, NULL);

	assert_int_equal(code, 0);
	return summary;
}

static void results_are_written_for_the_job_and_each_rank(G_GNUC_UNUSED void **state)
{
	write_run("1", one_world, true);
	assert_true(g_str_has_suffix(
		results_of("1"),
		"\nOpen out/flame.svg and out/gpu.svg (each rank has its own in ranks/)\n"));
	assert_files("data/n.1.db flame.svg gpu.svg kernels.csv "
		     "ranks/0003/flame.svg ranks/0003/gpu.svg ranks/0003/kernels.csv");
	assert_string_equal(known_read("out/flame.svg"), known_output("export --format svg out"));
	assert_string_equal(known_read("out/ranks/0003/kernels.csv"),
			    known_output("report --table kernels --format csv --ranks 3 out"));
	assert_says(known_read("out/ranks/0003/gpu.svg"), "rank 3 on n");
	assert_says(known_read("out/ranks/0003/gpu.svg"), "axpy");
}

static void worlds_get_folders_that_are_safe_and_distinct(G_GNUC_UNUSED void **state)
{
	write_run("1", (const char *[]){ "..", "../x", "..:x", NULL }, false);
	results_of("1");
	assert_files("data/n.1.db flame.svg kernels.csv "
		     "ranks/_./0003/flame.svg ranks/_./0003/kernels.csv "
		     "ranks/_._x/0003/flame.svg ranks/_._x/0003/kernels.csv "
		     "ranks/_._x~3/0003/flame.svg ranks/_._x~3/0003/kernels.csv");
}

static void an_earlier_runs_files_go_and_the_users_stay(G_GNUC_UNUSED void **state)
{
	write_run("1", (const char *[]){ "a", "b", NULL }, true);
	results_of("1");
	g_file_set_contents("out/ranks/a/0003/notes", "mine", -1, NULL);
	g_file_set_contents("out/ranks/a/0003/gpu.svg", "<svg>mine</svg>", -1, NULL);
	g_mkdir_with_parents("out/ranks/0007", 0700);
	write_run("2", one_world, false);
	assert_says(results_of("2"), "run 2, one of 2 runs");
	assert_files("data/n.1.db data/n.2.db flame.svg kernels.csv "
		     "ranks/0003/flame.svg ranks/0003/kernels.csv ranks/0007 "
		     "ranks/a/0003/gpu.svg ranks/a/0003/notes");
}

static void links_are_not_followed_and_the_summary_outlives_a_failure(G_GNUC_UNUSED void **state)
{
	struct error err;
	int code;

	write_run("1", one_world, false);
	results_of("1");
	assert_int_equal(rename("out/ranks", "elsewhere"), 0);
	assert_int_equal(symlink("../elsewhere", "out/ranks"), 0);
	write_run("2", one_world, false);

	const char *summary = write_results("2", &code, &err);

	assert_true(code < 0);
	assert_says(err.text, "cannot write out/ranks");
	assert_says(summary, "work");
	assert_omits(summary, "Open");
	assert_says(known_read("elsewhere/0003/flame.svg"), "run 1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		known_test(frames_carry_their_kind_and_cannot_be_split),
		known_test(stacks_are_merged_unless_asked_otherwise),
		known_test(rounding_loses_no_time_in_any_format),
		known_test(write_errors_are_reported_and_keep_the_old_file),
		known_test(results_are_written_for_the_job_and_each_rank),
		known_test(worlds_get_folders_that_are_safe_and_distinct),
		known_test(an_earlier_runs_files_go_and_the_users_stay),
		known_test(links_are_not_followed_and_the_summary_outlives_a_failure),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
