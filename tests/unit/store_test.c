/* What goes into a store comes out of it, sealed or not, and under its proper name. */
#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "base/clock.h"
#include "fuzz_rounds.h"
#include "store_fixture.h"

#define AWKWARD "a'; DROP TABLE run; --\n\"<&\xe2\x82"
#define NONE STORE_NONE
#define NOBODY 65534

static void put_small_job(struct store_writer *writer)
{
	struct process_row rank = { 1, 0, 4242, 0, "lmp", AWKWARD, "88", "w",  "openmpi",
				    0, 0, 2,	0, 1000,  NONE,	   NONE, NONE, 0 };
	const struct record records[] = {
		{ 10, 0, 1, 2, METRIC_CPU, 1, NS_PER_S },
		{ 11, 0, 1, 2, METRIC_CPU, 2, 2 * NS_PER_S },
		{ 12, 0, 1, 1, METRIC_CPU, 1, NS_PER_S / 2 },
		{ 13, 0, 1, 3, METRIC_GPU_CALL, 3, 0 },
		{ 14, 0, 1, 3, METRIC_GPU_FAILED, 1, 0 },
		{ 15, 700, 1, 3, METRIC_GPU, 1, 700 },
		{ 16, 200, 1, 3, METRIC_GPU, 1, 200 },
	};

	store_put_process(writer, &rank);
	store_put_thread(writer, &(struct thread_row){ 1, 1, 7, "" });
	store_put_module(writer, &(struct module_row){ 1, "native", "/bin/lmp", "ab12", NULL });
	store_put_function(writer, &(struct function_row){ 1, 1, "main", 0 });
	store_put_function(writer, &(struct function_row){ 2, 1, "MPI_Wait", 1 });
	store_put_function(writer, &(struct function_row){ 3, 0, "saxpy", 0 });
	store_put_function(writer, &(struct function_row){ 4, 1, "poll", 0 });
	store_put_location(writer, &(struct location_row){ 1, 1, 0, 1 });
	store_put_location(writer, &(struct location_row){ 2, 1, INT64_MAX, 0 });
	store_put_location(writer, &(struct location_row){ 3, 0, NONE, 3 });
	store_put_stack(writer, &(struct stack_row){ 1, 0, 1, NULL });
	store_put_stack(writer, &(struct stack_row){ 2, 1, 2, NULL });
	store_put_stack(writer, &(struct stack_row){ 3, 1, 3, NULL });
	store_put_stack(writer, &(struct stack_row){ 4, 0, 0, "too_deep" });
	store_put_gpu_operation(writer, &(struct gpu_operation_row){ .location = 3,
								     .device = "pocl",
								     .global_items = "64x32",
								     .timing = "device" });
	store_put_loss(writer, &(struct loss_row){ 0, "throttled", 1 });
	store_put_note(writer, &(struct note_row){ .text = AWKWARD });
	store_put_node(writer, &(struct node_row){ "EPYC", 64, 128, INT64_C(1) << 38 });
	store_put_user(writer, &(struct user_row){ 0, "root" });
	store_put_device(writer, &(struct device_row){ 1, "0000:c1:00.0", "xe", AWKWARD, NONE });
	store_put_device_reading(writer,
				 &(struct device_reading_row){ 1, 1000, 0, NONE, 900, NONE });
	store_put_device_use(writer, &(struct device_use_row){ 1, 1, NONE, 4096, 0 });
	for (size_t i = 0; i < G_N_ELEMENTS(records); i++)
		store_put_record(writer, 1, &records[i]);
	store_writer_commit(writer);

	rank.end_ns = 9000;
	rank.exit_code = 0;
	store_put_process(writer, &rank);
	store_put_location(writer, &(struct location_row){ 2, 1, INT64_MAX, 2 });
	store_put_source_file(writer, &(struct source_file_row){ 1, "wait.c" });
	store_put_source_line(writer, &(struct source_line_row){ 2, 0, 0, 1, 30 });
	store_put_source_line(writer, &(struct source_line_row){ 2, 1, 4, 1, 12 });
	store_put_loss(writer, &(struct loss_row){ 0, "throttled", 5 });
	store_put_note(writer, &(struct note_row){ .text = AWKWARD });
	store_put_device_reading(
		writer, &(struct device_reading_row){ 1, 1000 + NS_PER_S, 80, 4096, NONE, 250500 });
	store_put_device_use(writer, &(struct device_use_row){ 1, 1, NS_PER_S / 4, 8192, 1 });
}

static void assert_small_job(const char *path)
{
	g_autoptr(sqlite3) db = fixture_read(path);

	assert_query(db,
		     "SELECT id, host, command, version, sampler, frequency_hz, start_ns, state, "
		     "reason, end_ns = (SELECT max(monotonic_ns) FROM anchors) FROM run",
		     FIXTURE_RUN
		     "|node07.cluster|lmp -in in.lj|0.1.0|bpf|199|1000|finished|NULL|1");
	assert_query(db, "SELECT * FROM processes",
		     "1|NULL|4242|0|lmp|" AWKWARD "|88|w|openmpi|0|0|2|0|1000|9000|0|NULL|0");
	assert_query(db, "SELECT * FROM threads", "1|1|7|");
	assert_query(db, "SELECT * FROM modules", "1|native|/bin/lmp|ab12|NULL");
	assert_query(db, "SELECT * FROM functions WHERE id IN (2, 3)",
		     "2|1|MPI_Wait|1\n3|NULL|saxpy|0");
	assert_query(db, "SELECT * FROM locations",
		     "1|1|0|1\n2|1|9223372036854775807|2\n3|NULL|NULL|3");
	assert_query(db, "SELECT * FROM source_files", "1|wait.c");
	assert_query(db, "SELECT * FROM source_lines", "2|0|NULL|1|30\n2|1|4|1|12");
	assert_query(db, "SELECT * FROM gpu_operations",
		     "3|pocl|NULL|64x32|NULL|device|NULL|0|NULL|0|0|0|0|0|0|0");
	assert_query(db, "SELECT * FROM stacks WHERE id > 2", "3|1|3|NULL\n4|NULL|NULL|too_deep");
	assert_query(db, "SELECT * FROM losses", "0|throttled|5");
	assert_query(db, "SELECT text FROM notes", AWKWARD);
	assert_query(db, "SELECT * FROM gaps", "");
	assert_query(db, "SELECT * FROM node", "EPYC|64|128|274877906944");
	assert_query(db, "SELECT * FROM users", "0|root");
	assert_query(db, "SELECT * FROM devices", "1|0000:c1:00.0|xe|" AWKWARD "|NULL");
	assert_query(db, "SELECT * FROM device_readings",
		     "1|1000|0|NULL|900|NULL\n1|1000001000|80|4096|NULL|250500");
	assert_query(db, "SELECT * FROM device_uses", "1|1|250000000|8192|1");
	assert_query(db, "SELECT id, process, first_ns, last_ns, resolution_ns FROM blocks",
		     "1|1|10|715|0");
	assert_query(db, "SELECT * FROM totals",
		     "1|1|1|1|500000000|500000000|500000000\n"
		     "1|2|1|3|3000000000|1000000000|1000000000\n"
		     "1|3|2|3|0|NULL|NULL\n1|3|3|1|0|0|0\n1|3|4|2|900|200|700");
}

static char *seal_small_job(const char *directory)
{
	struct store_writer *writer = fixture_open(directory);

	put_small_job(writer);
	return fixture_seal(writer);
}

static void test_every_row_survives_sealed_or_not(void **state)
{
	struct store_writer *writer = fixture_open(*state);

	put_small_job(writer);

	g_autofree char *log_path = fixture_close(writer);
	g_autofree char *path = fixture_path(*state, ".db");

	assert_small_job(log_path);
	assert_false(g_file_test(path, G_FILE_TEST_EXISTS));
	assert_int_equal(store_seal(log_path, NULL), 0);
	assert_false(g_file_test(log_path, G_FILE_TEST_EXISTS));
	assert_small_job(path);
	/* As for a reader that listed the directory just before. */
	assert_small_job(log_path);
}

static void test_views_answer_in_plain_sqlite(void **state)
{
	g_autofree char *path = seal_small_job(*state);
	g_autoptr(sqlite3) db = NULL;

	assert_int_equal(sqlite3_open_v2(path, &db, SQLITE_OPEN_READONLY, NULL), SQLITE_OK);
	assert_query(db, "PRAGMA application_id", "1382762092");
	assert_query(db, "PRAGMA user_version", "2");
	assert_query(db,
		     "SELECT job, world, rank, process, pid, function, module, samples, self_s "
		     "FROM samples_by_function ORDER BY self_s",
		     "88|w|0|1|4242|main|/bin/lmp|1|0.5\n88|w|0|1|4242|MPI_Wait|/bin/lmp|3|3.0");
	assert_query(db,
		     "SELECT rank, function, file, line, samples, self_s FROM samples_by_line "
		     "ORDER BY self_s",
		     "0|main|NULL|NULL|1|0.5\n0|poll|wait.c|12|3|3.0");
	assert_query(db,
		     "SELECT rank, device, name, direction, global_items, group_items, timing, "
		     "calls, failed_calls, bytes, total_ns, queued_ns FROM gpu_by_operation",
		     "0|pocl|saxpy|NULL|64x32|NULL|device|3|1|NULL|900|NULL");
	assert_query(db,
		     "SELECT depth, function, module, file_offset > 0, is_mpi, cut "
		     "FROM stack_frames WHERE stack = 2 ORDER BY depth",
		     "0|MPI_Wait|/bin/lmp|1|1|NULL\n1|main|/bin/lmp|0|0|NULL");
	assert_query(db, "SELECT uid, user, job, samples, cpu_s FROM samples_by_user",
		     "0|root|88|4|3.5");
	assert_query(db,
		     "SELECT rank, address, device, busy_s, peak_memory_bytes, has_unseen_kernels "
		     "FROM gpu_by_process",
		     "0|0000:c1:00.0|" AWKWARD "|0.25|8192|1");
	assert_query(db,
		     "SELECT address, time_s, load_pct, memory_bytes, clock_mhz, power_w "
		     "FROM gpu_over_time ORDER BY time_s",
		     "0000:c1:00.0|0.0|0|NULL|900|NULL\n0000:c1:00.0|1.0|80|4096|NULL|250.5");
}

static uint64_t random_bits(GRand *random, int most)
{
	uint64_t bits = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);

	return bits >> (64 - g_rand_int_range(random, 1, most + 1));
}

static int compare_bytes(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct record));
}

static void check_random_records(const char *directory, uint32_t seed, size_t count)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	g_autoptr(GArray) expected = g_array_new(false, false, sizeof(struct record));
	struct store_writer *writer = fixture_open(directory);
	int64_t total_count = 0, total_weight = 0;

	for (size_t i = 0; i < count; i++) {
		struct record record = {
			.time_ns = random_bits(random, 62),
			.span_ns = random_bits(random, 40),
			.thread = random_bits(random, 4),
			.stack = random_bits(random, i % 16 ? 3 : 32),
			.metric = g_rand_int_range(random, 1, 7),
			.count = random_bits(random, 32),
			.weight = random_bits(random, 44),
		};

		/* Now and then under the wrong process, which must not cost its thread anything. */
		store_put_record(writer, i % 100 ? record.thread / 4 : 9, &record);
		g_array_append_val(expected, record);
		total_count += record.count;
		total_weight += record.weight;
		if (count < 5000 && g_rand_int_range(random, 0, 500) == 0)
			store_writer_commit(writer);
	}

	g_autofree char *path = fixture_seal(writer);
	g_autoptr(sqlite3) db = fixture_read(path);
	g_autoptr(GArray) records = fixture_records(db);

	g_array_sort(expected, compare_bytes);
	g_array_sort(records, compare_bytes);
	assert_int_equal(records->len, count);
	assert_int_equal(memcmp(records->data, expected->data, count * sizeof(struct record)), 0);
	assert_int_equal(fixture_integer(db, "SELECT sum(count) FROM totals"), total_count);
	assert_int_equal(fixture_integer(db, "SELECT sum(weight) FROM totals"), total_weight);
	unlink(path);
}

static void test_random_records_come_back_and_add_up(void **state)
{
	for (uint32_t seed = 0; seed < fuzz_rounds(12); seed++)
		check_random_records(*state, seed, 1 + seed * seed * 31 % 4000);
}

static void test_a_burst_needs_no_commit(void **state)
{
	check_random_records(*state, 1, 150000);
}

static void test_each_commit_has_an_anchor(void **state)
{
	int64_t before_ns = now_ns(), real_ns = clock_read_ns(CLOCK_REALTIME);
	struct store_writer *writer = fixture_open(*state);

	store_writer_commit(writer);

	g_autofree char *path = fixture_seal(writer);
	g_autoptr(sqlite3) db = fixture_read(path);

	assert_query(db, "SELECT count(*) FROM anchors WHERE raw_ns > 0 AND boot_ns > 0", "3");
	assert_in_range(fixture_integer(db, "SELECT min(monotonic_ns) FROM anchors"), before_ns,
			now_ns());
	assert_in_range(fixture_integer(db, "SELECT max(real_ns) FROM anchors"), real_ns,
			clock_read_ns(CLOCK_REALTIME));
}

static void test_a_log_is_readable_while_it_grows(void **state)
{
	g_autofree char *log_path = fixture_path(*state, ".log");
	struct store_writer *writer = fixture_open(*state);
	g_autoptr(sqlite3) db = fixture_read(log_path);

	assert_query(db, "SELECT state, reason LIKE '%killed%' FROM run", "interrupted|1");
	fixture_put_samples(writer, 1, now_ns(), 100);
	store_writer_commit(writer);
	fixture_put_samples(writer, 1, now_ns(), 7);
	while (fixture_integer(db, "SELECT count(*) FROM blocks") == 0) {
		g_usleep(1000);
		sqlite3_close(db);
		db = fixture_read(log_path);
	}
	assert_query(db, "SELECT sum(count) FROM totals", "100");
	assert_query(db, "SELECT g.start_ns = r.end_ns, g.end_ns FROM gaps g, run r", "1|NULL");
	g_free(fixture_close(writer));
}

static void test_an_interrupted_run_keeps_its_own_reason(void **state)
{
	struct store_writer *writer = fixture_open(*state);
	struct run_row run = fixture_run("interrupted");
	g_autofree char *log_path = NULL;

	run.reason = "the command exited with 3";
	run.end_ns = 5000;
	store_put_run(writer, &run);
	assert_int_equal(store_writer_close(writer, &log_path, NULL), 0);

	g_autoptr(sqlite3) db = fixture_read(log_path);

	assert_query(db, "SELECT state, reason, end_ns, (SELECT count(*) FROM gaps) FROM run",
		     "interrupted|the command exited with 3|5000|0");
}

static char *list_data(const char *directory)
{
	g_autofree char *data = g_build_filename(directory, "data", NULL);
	g_autoptr(GDir) entries = g_dir_open(data, 0, NULL);
	GString *names = g_string_new(NULL);

	for (const char *name; (name = g_dir_read_name(entries));)
		g_string_append_printf(names, "%s%s", names->len ? " " : "", name);
	return g_string_free(names, false);
}

static void test_nothing_is_overwritten(void **state)
{
	struct run_row run = fixture_run("recording");
	struct store_writer *first = fixture_open(*state), *second;
	g_autofree char *path = fixture_path(*state, ".db");
	g_autofree char *content = NULL;
	struct error err;

	assert_int_equal(store_writer_open(*state, &run, &second, &err), -EEXIST);
	assert_mentions(&err, FIXTURE_RUN ".log: File exists; record into another directory");
	put_small_job(first);

	g_autofree char *log_path = fixture_close(first);

	assert_true(g_file_set_contents(path, "mine", -1, NULL));
	assert_int_equal(store_seal(log_path, &err), -EEXIST);
	assert_mentions(&err, path);
	assert_small_job(log_path);

	unlink(log_path);
	assert_int_equal(store_writer_open(*state, &run, &second, &err), -EEXIST);
	assert_true(g_file_get_contents(path, &content, NULL, NULL));
	assert_string_equal(content, "mine");

	g_autofree char *names = list_data(*state);

	assert_string_equal(names, "node07.cluster." FIXTURE_RUN ".db");
}

static void test_a_directory_that_cannot_be_made_is_named(void **state)
{
	g_autofree char *file = g_build_filename(*state, "file", NULL);
	struct run_row run = fixture_run("recording");
	struct store_writer *writer;
	struct error err;

	assert_true(g_file_set_contents(file, "", 0, NULL));
	assert_int_equal(store_writer_open(file, &run, &writer, &err), -ENOTDIR);
	assert_mentions(&err, "/file/data: Not a directory; name a directory that you can write");
}

static void assert_finds_one(const char *where, const char *host, const char *suffix)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(store_file_free);

	assert_int_equal(store_find(where, files, NULL), 0);
	assert_int_equal(files->len, 1);

	const struct store_file *file = files->pdata[0];
	g_autoptr(sqlite3) db = fixture_read(file->path);

	assert_string_equal(file->host, host);
	assert_string_equal(file->run, FIXTURE_RUN);
	assert_true(g_str_has_suffix(file->path, suffix));
	assert_query(db, "SELECT host FROM run", host);
}

static void test_any_host_and_directory_name_will_do(void **state)
{
	const char *hosts[] = { "n1.example.org", "../../x", ".", "", "100%41", "a.db", AWKWARD };

	for (size_t i = 0; i < G_N_ELEMENTS(hosts); i++) {
		g_autofree char *directory =
			g_strdup_printf("/%s/file:%zu?mode=rw#%%41 \xff/new", (char *)*state, i);
		struct run_row run = fixture_run("finished");
		g_autofree char *log_path = NULL;
		struct store_writer *writer;

		run.host = hosts[i];
		assert_int_equal(store_writer_open(directory, &run, &writer, NULL), 0);
		assert_int_equal(store_writer_close(writer, &log_path, NULL), 0);
		assert_finds_one(directory, hosts[i], ".log");
		assert_int_equal(store_seal(log_path, NULL), 0);
		assert_finds_one(directory, hosts[i], ".db");
	}
}

static void test_stores_are_found_however_they_are_named(void **state)
{
	g_autofree char *path = seal_small_job(*state);
	g_autofree char *log_path = fixture_path(*state, ".log");
	g_autofree char *leftover = fixture_path(*state, ".db.part-abc123");
	g_autofree char *data = g_path_get_dirname(path);
	g_autofree char *renamed = g_build_filename(*state, "before.v2.db", NULL);

	assert_true(g_file_set_contents(log_path, "superseded", -1, NULL));
	assert_true(g_file_set_contents(leftover, "", 0, NULL));
	assert_finds_one(*state, "node07.cluster", ".db");
	assert_finds_one(data, "node07.cluster", ".db");
	assert_finds_one(path, "node07.cluster", ".db");
	assert_int_equal(g_rename(path, renamed), 0);
	assert_finds_one(renamed, "node07.cluster", "before.v2.db");
}

static void test_finding_nothing_says_so(void **state)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(store_file_free);
	g_autofree char *missing = g_build_filename(*state, "missing", NULL);
	g_autofree char *job_log = g_build_filename(*state, "slurm.8812.log", NULL);
	struct error err;

	assert_true(g_file_set_contents(job_log, "the job's own output", -1, NULL));
	assert_int_equal(store_find(*state, files, &err), -ENOENT);
	assert_mentions(&err, "holds no profile; name a directory that rankflame record wrote");
	assert_int_equal(store_find(missing, files, &err), -ENOENT);
	assert_mentions(&err, "/missing: No such file or directory; name a directory");
	assert_int_equal(files->len, 0);
}

/* Root gives up its right to write everywhere by taking another identity for files. */
static void assert_readable_without_writing(const char *directory, const char *path)
{
	g_autofree char *data = g_path_get_dirname(path);
	g_autofree char *before = list_data(directory);

	assert_int_equal(g_chmod(directory, 0755) | g_chmod(data, 0555) | g_chmod(path, 0444), 0);
	setfsuid(NOBODY);
	assert_int_equal(g_creat(path, 0644), -1);
	assert_finds_one(directory, "node07.cluster", path);
	assert_small_job(path);
	setfsuid(geteuid());
	assert_int_equal(g_chmod(data, 0755), 0);
	assert_small_job(path);

	g_autofree char *after = list_data(directory);

	assert_string_equal(after, before);
}

static void test_reading_needs_no_right_to_write(void **state)
{
	struct store_writer *writer = fixture_open(*state);

	put_small_job(writer);

	g_autofree char *log_path = fixture_close(writer);
	g_autofree char *path = fixture_path(*state, ".db");

	assert_readable_without_writing(*state, log_path);
	assert_int_equal(store_seal(log_path, NULL), 0);
	assert_readable_without_writing(*state, path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		store_test(test_every_row_survives_sealed_or_not),
		store_test(test_views_answer_in_plain_sqlite),
		store_test(test_random_records_come_back_and_add_up),
		store_test(test_a_burst_needs_no_commit),
		store_test(test_each_commit_has_an_anchor),
		store_test(test_a_log_is_readable_while_it_grows),
		store_test(test_an_interrupted_run_keeps_its_own_reason),
		store_test(test_nothing_is_overwritten),
		store_test(test_a_directory_that_cannot_be_made_is_named),
		store_test(test_any_host_and_directory_name_will_do),
		store_test(test_stores_are_found_however_they_are_named),
		store_test(test_finding_nothing_says_so),
		store_test(test_reading_needs_no_right_to_write),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
