/* A disk that is full or does not answer never holds up the caller, and every record is told of. */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "store_fixture.h"

#define QUEUE_RECORDS (STORE_QUEUE_BYTES / sizeof(struct record))

static atomic_bool disk_is_stalled;
static atomic_int sync_error, syncs_begun;

/* Stands in for libc's, as a network file system that fails late or not at all. */
int fdatasync(int fildes)
{
	int error = sync_error;

	syncs_begun++;
	while (disk_is_stalled)
		g_usleep(1000);
	if (!error)
		return syscall(SYS_fdatasync, fildes);
	errno = error;
	return -1;
}

static off_t size_of(const char *path)
{
	struct stat file;

	assert_int_equal(stat(path, &file), 0);
	return file.st_size;
}

/* The kernel then writes up to there and refuses the rest, as on a full disk. */
static void limit_files_to(rlim_t size)
{
	struct rlimit limit;

	getrlimit(RLIMIT_FSIZE, &limit);
	limit.rlim_cur = MIN(size, limit.rlim_max);
	setrlimit(RLIMIT_FSIZE, &limit);
}

static void commit_and_wait_for_sync(struct store_writer *writer)
{
	int before = syncs_begun;

	store_writer_commit(writer);
	while (syncs_begun == before)
		g_usleep(1000);
}

static struct error wait_for_trouble(struct store_writer *writer)
{
	struct error err;

	while (!store_writer_has_new_trouble(writer, &err))
		g_usleep(1000);
	return err;
}

static struct store_writer *open_with_100_samples(const char *directory)
{
	struct store_writer *writer = fixture_open(directory);

	fixture_put_samples(writer, 1, now_ns(), 100);
	commit_and_wait_for_sync(writer);
	return writer;
}

static void test_a_disk_that_stays_full_leaves_a_marked_gap(void **state)
{
	g_autofree char *path = fixture_path(*state, ".log");
	struct store_writer *writer = open_with_100_samples(*state);
	struct record launch = { .time_ns = now_ns(), .metric = METRIC_GPU_CALL, .count = 3 };
	struct run_row run = fixture_run("finished");
	g_autofree char *log_path = NULL;
	struct error at_close;

	limit_files_to(size_of(path) + 20);
	fixture_put_samples(writer, 1, now_ns(), 500);
	store_writer_commit(writer);

	struct error trouble = wait_for_trouble(writer);

	fixture_put_samples(writer, 2, now_ns(), 40);
	store_put_record(writer, 2, &launch);
	store_put_run(writer, &run);

	bool was_told_again = store_writer_has_new_trouble(writer, NULL);
	int status = store_writer_close(writer, &log_path, &at_close);

	limit_files_to(RLIM_INFINITY);
	assert_mentions(&trouble, path);
	assert_mentions(&trouble, ": File too large; raise the limit");
	assert_false(was_told_again);
	assert_int_equal(status, -EFBIG);
	assert_string_equal(at_close.text, trouble.text);

	g_autoptr(sqlite3) db = fixture_read(log_path);

	assert_query(db, "SELECT sum(count) FROM totals", "100");
	assert_query(db, "SELECT * FROM losses", "0|gpu_not_written|3\n0|sample_not_written|540");
	assert_query(db, "SELECT state, reason FROM run",
		     "interrupted|the profile could not be written (File too large)");
	assert_query(db,
		     "SELECT g.start_ns = r.end_ns, g.end_ns, g.reason = r.reason "
		     "FROM gaps g, run r",
		     "1|NULL|1");
}

static void assert_nothing_was_lost(struct store_writer *writer, const char *samples)
{
	g_autofree char *path = fixture_seal(writer);
	g_autoptr(sqlite3) db = fixture_read(path);

	assert_query(db, "SELECT sum(count) FROM totals", samples);
	assert_query(db, "SELECT state FROM run", "finished");
	assert_query(db, "SELECT * FROM losses", "");
	assert_query(db, "SELECT * FROM gaps", "");
}

static void test_nothing_is_lost_if_room_is_made_in_time(void **state)
{
	g_autofree char *path = fixture_path(*state, ".log");
	struct store_writer *writer = open_with_100_samples(*state);

	limit_files_to(size_of(path) + 20);
	fixture_put_samples(writer, 1, now_ns(), 500);
	store_writer_commit(writer);
	wait_for_trouble(writer);
	limit_files_to(RLIM_INFINITY);
	assert_nothing_was_lost(writer, "600");
}

static void test_a_failed_sync_is_written_again(void **state)
{
	struct store_writer *writer = open_with_100_samples(*state);

	sync_error = EDQUOT;
	fixture_put_samples(writer, 1, now_ns(), 500);
	store_writer_commit(writer);

	struct error trouble = wait_for_trouble(writer);

	sync_error = 0;
	assert_mentions(&trouble, "Disk quota exceeded; free some space");
	assert_nothing_was_lost(writer, "600");
}

static void test_records_past_the_bound_are_counted_and_rows_are_kept(void **state)
{
	struct store_writer *writer = fixture_open(*state);
	struct record launch = { .time_ns = 1, .thread = 2, .metric = METRIC_GPU, .count = 1 };

	disk_is_stalled = true;
	commit_and_wait_for_sync(writer);

	uint64_t time_ns = fixture_put_samples(writer, 1, 0, QUEUE_RECORDS + 100000);

	store_writer_commit(writer);
	launch.time_ns = time_ns;
	store_put_record(writer, 2, &launch);
	time_ns = fixture_put_samples(writer, 2, time_ns, 1000);
	store_put_function(writer, &(struct function_row){ 1, 1, "met_meanwhile", 0 });

	struct error trouble = wait_for_trouble(writer);

	disk_is_stalled = false;
	assert_mentions(&trouble, FIXTURE_RUN ".log");

	g_autofree char *path = fixture_seal(writer);
	g_autoptr(sqlite3) db = fixture_read(path);
	int64_t kept = fixture_integer(db, "SELECT sum(count) FROM totals");

	assert_in_range(kept, QUEUE_RECORDS / 2, QUEUE_RECORDS + 99999);
	assert_int_equal(kept + fixture_integer(db, "SELECT count FROM losses WHERE process = 1"),
			 QUEUE_RECORDS + 100000);
	assert_query(db, "SELECT cause, count FROM losses WHERE process = 2",
		     "gpu_not_written|1\nsample_not_written|1000");
	assert_query(db, "SELECT name FROM functions", "met_meanwhile");
	assert_query(db, "SELECT state, (SELECT count(*) FROM gaps) FROM run", "finished|1");
	assert_int_equal(fixture_integer(db, "SELECT start_ns FROM gaps"), kept * NS_PER_US);
	assert_int_equal(fixture_integer(db, "SELECT end_ns FROM gaps"), time_ns - NS_PER_US);
}

static size_t count_threads(void)
{
	g_autoptr(GDir) tasks = g_dir_open("/proc/self/task", 0, NULL);
	size_t count = 0;

	while (g_dir_read_name(tasks))
		count++;
	return count;
}

static void test_closing_gives_up_on_a_disk_that_does_not_answer(void **state)
{
	struct store_writer *writer = fixture_open(*state);
	g_autofree char *log_path = NULL;
	struct error at_close;

	disk_is_stalled = true;
	fixture_put_samples(writer, 1, now_ns(), 100);
	commit_and_wait_for_sync(writer);
	fixture_put_samples(writer, 1, now_ns(), 500);

	struct error trouble = wait_for_trouble(writer);

	assert_mentions(&trouble, ".log: the file system has not answered for 5 s; record to");
	assert_int_equal(store_writer_close(writer, &log_path, &at_close), -ETIMEDOUT);
	assert_string_equal(at_close.text, trouble.text);

	g_autoptr(sqlite3) db = fixture_read(log_path);

	assert_query(db, "SELECT sum(count) FROM totals", "100");
	assert_query(db, "SELECT state, g.end_ns FROM run, gaps g", "interrupted|NULL");

	/* The thread that was left behind finishes its work and cleans up after itself. */
	disk_is_stalled = false;
	while (count_threads() > 1)
		g_usleep(1000);

	g_autoptr(sqlite3) later = fixture_read(log_path);

	assert_query(later, "SELECT sum(count) FROM totals", "600");
}

static void test_a_full_disk_at_the_start_leaves_no_file(void **state)
{
	g_autofree char *path = fixture_path(*state, ".log");
	struct run_row run = fixture_run("recording");
	struct store_writer *writer;
	struct error err;

	limit_files_to(70);

	int status = store_writer_open(*state, &run, &writer, &err);

	limit_files_to(RLIM_INFINITY);
	assert_int_equal(status, -EFBIG);
	assert_mentions(&err, path);
	assert_false(g_file_test(path, G_FILE_TEST_EXISTS));
}

static void test_a_log_outlives_sealing_that_runs_out_of_room(void **state)
{
	g_autofree char *log_path = fixture_close(open_with_100_samples(*state));
	g_autofree char *data = g_path_get_dirname(log_path);
	struct error err;

	limit_files_to(8192);

	int status = store_seal(log_path, &err);

	limit_files_to(RLIM_INFINITY);
	assert_int_equal(status, -EFBIG);
	assert_mentions(&err, ".db: File too large; its log stays readable");

	g_autoptr(sqlite3) db = fixture_read(log_path);

	assert_query(db, "SELECT sum(count), state FROM totals, run", "100|finished");
	assert_int_equal(unlink(log_path), 0);
	assert_int_equal(rmdir(data), 0); /* so nothing else was left */
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		store_test(test_a_disk_that_stays_full_leaves_a_marked_gap),
		store_test(test_nothing_is_lost_if_room_is_made_in_time),
		store_test(test_a_failed_sync_is_written_again),
		store_test(test_records_past_the_bound_are_counted_and_rows_are_kept),
		store_test(test_closing_gives_up_on_a_disk_that_does_not_answer),
		store_test(test_a_full_disk_at_the_start_leaves_no_file),
		store_test(test_a_log_outlives_sealing_that_runs_out_of_room),
	};

	signal(SIGXFSZ, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
