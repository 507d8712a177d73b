#include "store_fixture.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"

int fixture_set_up(void **state)
{
	*state = g_dir_make_tmp("rankflame-store-XXXXXX", NULL);
	return !*state;
}

static int remove_entry(const char *path, const struct stat *file G_GNUC_UNUSED,
			int type G_GNUC_UNUSED, struct FTW *position G_GNUC_UNUSED)
{
	return remove(path);
}

int fixture_tear_down(void **state)
{
	g_autofree char *directory = *state;

	return nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

struct run_row fixture_run(const char *state)
{
	return (struct run_row){
		.id = FIXTURE_RUN,
		.host = "node07.cluster",
		.command = "lmp -in in.lj",
		.version = "0.1.0",
		.sampler = "bpf",
		.frequency_hz = 199,
		.start_ns = 1000,
		.end_ns = STORE_NONE,
		.state = state,
	};
}

struct store_writer *fixture_open(const char *directory)
{
	struct run_row run = fixture_run("recording");
	struct store_writer *writer = NULL;

	assert_int_equal(store_writer_open(directory, &run, &writer, NULL), 0);
	return writer;
}

uint64_t fixture_put_samples(struct store_writer *writer, uint32_t process, uint64_t time_ns,
			     size_t count)
{
	for (size_t i = 0; i < count; i++, time_ns += NS_PER_US) {
		struct record sample = {
			.time_ns = time_ns,
			.thread = process,
			.stack = 1 + i * i % 97,
			.metric = METRIC_CPU,
			.count = 1,
			.weight = FIXTURE_WEIGHT,
		};

		store_put_record(writer, process, &sample);
	}
	return time_ns;
}

char *fixture_close(struct store_writer *writer)
{
	struct run_row run = fixture_run("finished");
	char *log_path;

	store_put_run(writer, &run);
	assert_int_equal(store_writer_close(writer, &log_path, NULL), 0);
	return log_path;
}

char *fixture_seal(struct store_writer *writer)
{
	g_autofree char *log_path = fixture_close(writer);

	assert_int_equal(store_seal(log_path, NULL), 0);
	return g_strdup_printf("%.*sdb", (int)(strlen(log_path) - strlen("log")), log_path);
}

char *fixture_path(const char *directory, const char *suffix)
{
	return g_strconcat(directory, "/data/node07.cluster." FIXTURE_RUN, suffix, NULL);
}

sqlite3 *fixture_read(const char *path)
{
	struct error err = { "" };
	sqlite3 *db = NULL;

	store_open(path, &db, &err);
	assert_string_equal(err.text, "");
	return db;
}

static sqlite3_stmt *prepare(sqlite3 *db, const char *sql)
{
	sqlite3_stmt *query = NULL;

	sqlite3_prepare_v2(db, sql, -1, &query, NULL);
	assert_string_equal(sqlite3_errmsg(db), "not an error");
	return query;
}

static void check_block(sqlite3_stmt *block, const struct record *records, size_t count)
{
	uint64_t last_ns = 0;

	assert_int_equal(count, sqlite3_column_int64(block, 1));
	assert_int_equal(records[0].time_ns, sqlite3_column_int64(block, 2));
	for (size_t i = 0; i < count; i++) {
		assert_true(!i || records[i - 1].time_ns <= records[i].time_ns);
		last_ns = MAX(last_ns, records[i].time_ns + records[i].span_ns);
	}
	assert_int_equal(last_ns, sqlite3_column_int64(block, 3));
}

GArray *fixture_records(sqlite3 *db)
{
	g_autoptr(sqlite3_stmt) block =
		prepare(db, "SELECT data, record_count, first_ns, last_ns FROM blocks ORDER BY id");
	GArray *records = g_array_new(false, false, sizeof(struct record));

	while (sqlite3_step(block) == SQLITE_ROW) {
		const void *data = sqlite3_column_blob(block, 0);
		size_t before = records->len;

		assert_int_equal(
			store_decode_block(data, sqlite3_column_bytes(block, 0), records, NULL), 0);
		check_block(block, &g_array_index(records, struct record, before),
			    records->len - before);
	}
	return records;
}

char *fixture_query(sqlite3 *db, const char *sql)
{
	g_autoptr(sqlite3_stmt) query = prepare(db, sql);
	GString *text = g_string_new(NULL);

	for (int row = 0; sqlite3_step(query) == SQLITE_ROW; row++)
		for (int i = 0; i < sqlite3_column_count(query); i++) {
			const char *value = (const char *)sqlite3_column_text(query, i);

			g_string_append(text, i ? "|" : row ? "\n" : "");
			g_string_append(text, value ? value : "NULL");
		}
	assert_int_equal(sqlite3_reset(query), SQLITE_OK);
	return g_string_free(text, false);
}

int64_t fixture_integer(sqlite3 *db, const char *sql)
{
	int64_t value;

	assert_int_equal(database_query_integer(db, sql, &value), SQLITE_OK);
	return value;
}

void assert_mentions(const struct error *err, const char *words)
{
	if (!strstr(err->text, words))
		print_error("\"%s\" is not in \"%s\"\n", words, err->text);
	assert_non_null(strstr(err->text, words));
	assert_null(strchr(err->text, '\n'));
}
