/* A store may be anything: what is sound of it is read, and the rest gets one line. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fuzz_rounds.h"
#include "store/block.h"
#include "store/compression.h"
#include "store/log.h"
#include "store/row_batch.h"
#include "store_fixture.h"

#define COMMITS 4
#define SAMPLES_A_COMMIT 20
/* Every byte in a long run; in a quick one, still each field of a segment's header. */
#define STRIDE (fuzz_rounds(1) > 1 ? 1 : 3)

static struct store_writer *write_commits(const char *directory)
{
	struct store_writer *writer = fixture_open(directory);

	for (int i = 0; i < COMMITS; i++) {
		store_put_function(writer, &(struct function_row){ i + 1, 1, "function", 0 });
		fixture_put_samples(writer, 1, i * 1000000, SAMPLES_A_COMMIT);
		store_writer_commit(writer);
	}
	return writer;
}

static GByteArray *load(const char *path)
{
	char *content;
	gsize size;

	assert_true(g_file_get_contents(path, &content, &size, NULL));
	return g_byte_array_new_take((guint8 *)content, size);
}

static void save(const char *path, const void *data, size_t size)
{
	FILE *file = fopen(path, "w");

	g_assert(file);
	assert_int_equal(fwrite(data, 1, size, file), size);
	assert_int_equal(fclose(file), 0);
}

static size_t segment_end(const GByteArray *log, size_t start)
{
	uint32_t size;

	memcpy(&size, log->data + start, sizeof(size));
	return start + LOG_SEGMENT_HEADER_SIZE + GUINT32_FROM_LE(size);
}

static int segments_before(const GByteArray *log, size_t offset)
{
	int count = 0;

	for (size_t end = LOG_HEADER_SIZE; (end = segment_end(log, end)) <= offset;)
		count++;
	return count;
}

static void assert_refused(const char *path, int code, const char *words)
{
	sqlite3 *db = NULL;
	struct error err;

	assert_int_equal(store_open(path, &db, &err), code);
	assert_null(db);
	assert_mentions(&err, path);
	assert_mentions(&err, words);
}

/* The first segment describes the run, and the last marks it as finished. */
static void assert_read_up_to(const char *path, int segments)
{
	if (!segments) {
		assert_refused(path, -EBADMSG, "is damaged");
		return;
	}

	g_autoptr(sqlite3) db = fixture_read(path);

	assert_int_equal(fixture_integer(db, "SELECT total(count) FROM totals"),
			 (segments - 1) * SAMPLES_A_COMMIT);
	assert_int_equal(fixture_integer(db, "SELECT count(*) FROM functions"), segments - 1);
	assert_query(db, "SELECT state, g.start_ns = r.end_ns, g.end_ns FROM run r, gaps g",
		     "interrupted|1|NULL");
}

static void test_a_log_cut_anywhere_is_read_up_to_there(void **state)
{
	g_autofree char *path = fixture_close(write_commits(*state));
	g_autoptr(GByteArray) log = load(path);

	for (size_t size = 0; size < log->len; size += STRIDE) {
		save(path, log->data, size);
		assert_read_up_to(path, segments_before(log, size));
	}
}

static void test_a_flipped_bit_ends_the_log_at_its_segment(void **state)
{
	g_autofree char *path = fixture_close(write_commits(*state));
	g_autoptr(GByteArray) log = load(path);

	for (size_t offset = LOG_HEADER_SIZE; offset < log->len; offset += STRIDE) {
		log->data[offset] ^= 1 << offset % 8;
		save(path, log->data, log->len);
		log->data[offset] ^= 1 << offset % 8;
		assert_read_up_to(path, segments_before(log, offset));
	}
}

static void test_sealing_keeps_a_damaged_log(void **state)
{
	g_autofree char *log_path = fixture_close(write_commits(*state));
	g_autofree char *path = fixture_path(*state, ".db");

	/* After a power cut, a file may be longer than what reached the disk. */
	assert_int_equal(truncate(log_path, 65536), 0);
	assert_int_equal(store_seal(log_path, NULL), 0);
	assert_true(g_file_test(log_path, G_FILE_TEST_EXISTS));

	g_autoptr(sqlite3) db = fixture_read(path);

	assert_query(db, "SELECT state, sum(count) FROM run, totals", "finished|80");
	assert_query(db, "SELECT reason FROM gaps", "the rest of the log is torn or damaged");
}

static void mutate(GRand *random, uint8_t *bytes, size_t size)
{
	static const uint8_t edges[] = { 0, 1, 0x7f, 0x80, 0xff };

	for (int changes = g_rand_int_range(random, 1, 5); changes; changes--) {
		size_t offset = g_rand_int_range(random, 0, size);
		size_t length = g_rand_int_range(random, 1, 12);

		if (g_rand_boolean(random))
			bytes[offset] = g_rand_int(random);
		else
			memset(bytes + offset, edges[length % sizeof(edges)],
			       MIN(length, size - offset));
	}
}

/* Returns whether it opened. Then every table can be read to its end. */
static bool opens_whole_or_says_why(const char *path)
{
	g_autoptr(sqlite3) db = NULL;
	struct error err;

	if (store_open(path, &db, &err)) {
		assert_mentions(&err, path);
		assert_mentions(&err, "; ");
		return false;
	}
	for (size_t id = 0; id < TABLE_COUNT; id++) {
		g_autofree char *sql = schema_select_sql(&store_tables[id], store_version(db));

		g_free(fixture_query(db, sql));
	}
	return true;
}

/* With fresh checksums, as from someone who means it. */
static GByteArray *mutate_one_segment(GRand *random, const GByteArray *log)
{
	size_t start = LOG_HEADER_SIZE, size;

	for (int skip = g_rand_int_range(random, 0, COMMITS + 2); skip; skip--)
		start = segment_end(log, start);

	size_t frame = start + LOG_SEGMENT_HEADER_SIZE, end = segment_end(log, start);
	g_autofree uint8_t *content = decompress(log->data + frame, end - frame, 1 << 20, &size);

	mutate(random, content, size);

	g_autoptr(GBytes) segment = log_frame_segment(content, size);
	GByteArray *mutant = g_byte_array_append(g_byte_array_new(), log->data, start);

	g_byte_array_append(mutant, g_bytes_get_data(segment, NULL), g_bytes_get_size(segment));
	return g_byte_array_append(mutant, log->data + end, log->len - end);
}

static void test_mutated_segments(void **state)
{
	g_autofree char *path = fixture_close(write_commits(*state));
	g_autoptr(GByteArray) log = load(path);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	long rounds = fuzz_rounds(400), opened = 0;

	for (long i = 0; i < rounds; i++) {
		g_autoptr(GByteArray) mutant = mutate_one_segment(random, log);

		save(path, mutant->data, mutant->len);
		opened += opens_whole_or_says_why(path);
	}
	assert_in_range(opened, 1, rounds - 1);
}

static void test_mutated_sealed_stores(void **state)
{
	g_autofree char *path = fixture_seal(write_commits(*state));
	g_autoptr(GByteArray) store = load(path);
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	long rounds = fuzz_rounds(400), opened = 0;

	for (long i = 0; i < rounds; i++) {
		g_autofree uint8_t *mutant = g_memdup2(store->data, store->len);

		mutate(random, mutant, store->len);
		save(path, mutant, store->len);
		opened += opens_whole_or_says_why(path);
	}
	assert_in_range(opened, 1, rounds - 1);
}

static void test_mutated_blocks(void **state G_GNUC_UNUSED)
{
	const struct record records[] = { { 5, 0, 1, 300, METRIC_CPU, 1, FIXTURE_WEIGHT },
					  { UINT64_MAX, 9, UINT32_MAX, 2, METRIC_GPU, 7, 9 } };
	g_autoptr(GByteArray) block = g_byte_array_new();
	g_autoptr(GRand) random = g_rand_new_with_seed(3);

	block_encode(records, G_N_ELEMENTS(records), block);
	for (long i = 0; i < fuzz_rounds(4000); i++) {
		g_autoptr(GArray) decoded = g_array_new(false, false, sizeof(struct record));
		g_autoptr(GByteArray) mutant = g_byte_array_new();
		bool keeps_checksum = i % 2;
		size_t size;
		g_autofree uint8_t *columns = decompress(block->data, block->len, 1 << 20, &size);

		if (keeps_checksum) {
			g_byte_array_append(mutant, block->data, block->len);
			mutate(random, mutant->data, mutant->len);
		} else {
			mutate(random, columns, size);
			compress_append(mutant, columns, size);
		}
		if (store_decode_block(mutant->data, mutant->len, decoded, NULL))
			assert_int_equal(decoded->len, 0);
		else if (keeps_checksum)
			assert_memory_equal(decoded->data, records, sizeof(records));
	}
}

static int describe_thread(void *text, enum table_id table, const void *row)
{
	const struct thread_row *thread = row;

	assert_int_equal(table, TABLE_THREADS);
	g_string_append_printf(text, "%d,%s,%s ", (int)thread->id,
			       thread->tid == STORE_NONE ? "none" : "tid",
			       thread->name ? thread->name : "none");
	return 0;
}

static void test_segments_may_have_other_tables_and_columns(void **state G_GNUC_UNUSED)
{
	/* clang-format off */
	const uint8_t content[] = {
		99, 1, 1,  1, 7,
		TABLE_THREADS, 2, 1,  2, 2, 2,
		TABLE_THREADS, 1, 5,  1, 6,  1, 2,  1, 2,  2, 2, 'x',  1, 0,
	};
	/* clang-format on */
	const uint8_t endless[] = { TABLE_THREADS, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f, 0 };
	g_autoptr(GString) text = g_string_new(NULL);

	assert_int_equal(row_batch_decode(content, sizeof(content), describe_thread, text), 0);
	assert_string_equal(text->str, "1,none,none 2,none,none 3,tid,x ");
	assert_int_equal(row_batch_decode(endless, sizeof(endless), NULL, NULL), -EBADMSG);
}

static void test_files_that_are_no_store(void **state)
{
	g_autofree char *path = g_build_filename(*state, "node." FIXTURE_RUN ".db", NULL);

	assert_refused(path, -ENOENT, "No such file or directory; copy it again");
	assert_int_equal(mkfifo(path, 0600), 0);
	assert_refused(path, -EBADMSG, "not a rankflame profile; name one");
	unlink(path);
	save(path, "", 0);
	assert_refused(path, -EBADMSG, "is damaged (it is empty); copy it again");
	save(path, "LAMMPS (29 Sep 2021)\n", 21);
	assert_refused(path, -EBADMSG, "not a rankflame profile; name one");
}

static void test_a_sealed_store_cut_short_is_refused(void **state)
{
	g_autofree char *path = fixture_seal(write_commits(*state));
	g_autoptr(GByteArray) store = load(path);

	for (size_t cut = 1; cut < store->len; cut += 331) {
		save(path, store->data, store->len - cut);
		assert_refused(path, -EBADMSG, "is damaged");
	}
}

static void test_a_newer_log_is_refused(void **state)
{
	g_autofree char *path = fixture_close(write_commits(*state));
	g_autoptr(GByteArray) log = load(path);

	log->data[sizeof(LOG_MAGIC)] = 99;
	save(path, log->data, log->len);
	assert_refused(path, -ENOTSUP, "version 99, and this rankflame reads up to 2; upgrade");
}

static void test_altered_stores(void **state)
{
	static const struct {
		const char *sql;
		int code;
		const char *words;
	} cases[] = {
		{ "PRAGMA user_version = 99; DROP TABLE totals", -ENOTSUP, "upgrade" },
		{ "DROP TABLE devices", -EBADMSG, "a table is missing" },
		{ "PRAGMA user_version = 0", -EBADMSG, "no format version" },
		{ "PRAGMA application_id = 7", -EBADMSG, "not a rankflame profile" },
		{ "DELETE FROM run", -EBADMSG, "does not describe one run" },
		{ "DROP TABLE gaps", -EBADMSG, "a table is missing" },
		{ "ALTER TABLE gaps DROP COLUMN reason", -EBADMSG, "a table is missing" },
		{ "DROP TABLE notes; CREATE VIEW notes AS WITH RECURSIVE endless(text) AS "
		  "(SELECT 'x' UNION ALL SELECT text FROM endless) SELECT * FROM endless",
		  -EBADMSG, "a table is missing" },
		{ "DROP TABLE notes; CREATE VIRTUAL TABLE notes USING fts4(text)", -EBADMSG,
		  "a table is missing" },
		{ "ALTER TABLE run ADD COLUMN mine; CREATE TABLE more (x); "
		  "CREATE INDEX by_name ON functions (name)",
		  0, NULL },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *path = fixture_seal(write_commits(*state));
		sqlite3 *db;

		assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
		assert_int_equal(sqlite3_exec(db, cases[i].sql, NULL, NULL, NULL), SQLITE_OK);
		sqlite3_close(db);
		if (cases[i].code)
			assert_refused(path, cases[i].code, cases[i].words);
		else
			assert_true(opens_whole_or_says_why(path));
		unlink(path);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		store_test(test_a_log_cut_anywhere_is_read_up_to_there),
		store_test(test_a_flipped_bit_ends_the_log_at_its_segment),
		store_test(test_sealing_keeps_a_damaged_log),
		store_test(test_mutated_segments),
		store_test(test_mutated_sealed_stores),
		cmocka_unit_test(test_mutated_blocks),
		cmocka_unit_test(test_segments_may_have_other_tables_and_columns),
		store_test(test_files_that_are_no_store),
		store_test(test_a_sealed_store_cut_short_is_refused),
		store_test(test_a_newer_log_is_refused),
		store_test(test_altered_stores),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
