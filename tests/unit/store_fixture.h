/* store_fixture.h - what the store's tests share: a scratch directory, a run, and SQL as text. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has a function of that name */

#include "store/database.h"
#include "store/reader.h"
#include "store/writer.h"

#define FIXTURE_RUN "20261225T041205123Z-1a2b"
#define FIXTURE_WEIGHT 5025125

/* cmocka's set-up and tear-down. The state is the directory's path. */
int fixture_set_up(void **state);
int fixture_tear_down(void **state);
#define store_test(function) \
	cmocka_unit_test_setup_teardown(function, fixture_set_up, fixture_tear_down)

struct run_row fixture_run(const char *state);
struct store_writer *fixture_open(const char *directory);

/* CPU samples of a process's one thread, a microsecond apart. Returns the time after the last. */
uint64_t fixture_put_samples(struct store_writer *writer, uint32_t process, uint64_t time_ns,
			     size_t count);

/* These mark the run as finished, and return a path for g_free(). */
char *fixture_close(struct store_writer *writer);
char *fixture_seal(struct store_writer *writer);

/* Where fixture_open() writes, for g_free(). */
char *fixture_path(const char *directory, const char *suffix);

sqlite3 *fixture_read(const char *path);

/* Every record of every block, which is checked against its row on the way. */
GArray *fixture_records(sqlite3 *db);

/* Rows on lines, columns between bars, and NULL as such. For g_free(). */
char *fixture_query(sqlite3 *db, const char *sql);
int64_t fixture_integer(sqlite3 *db, const char *sql);

#define assert_query(db, sql, expected)                          \
	do {                                                     \
		g_autofree char *found = fixture_query(db, sql); \
		assert_string_equal(found, expected);            \
	} while (0)

void assert_mentions(const struct error *err, const char *words);
