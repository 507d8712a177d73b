#include "store/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "store/database.h"
#include "store/merged.h"
#include "store/paths.h"
#include "store/replay.h"

#define SQLITE_MAGIC "SQLite format 3" /* 16 bytes, with the final NUL */
#define MAGIC_SIZE 16
#define COPY_AGAIN "copy it again from where it was recorded, or record again"

static int fail_to_read(struct error *err, int code, const char *path)
{
	return fail(err, code, "cannot read %s: %s; %s", path, strerror(-code),
		    code == -EACCES ? "ask its owner for access" : COPY_AGAIN);
}

static int fail_damaged(struct error *err, const char *path, const char *detail)
{
	return fail(err, -EBADMSG, "%s is damaged (%s); " COPY_AGAIN, path, detail);
}

static int fail_foreign(struct error *err, const char *path)
{
	return fail(
		err, -EBADMSG,
		"%s is damaged or not a rankflame profile; name one that rankflame record wrote",
		path);
}

int store_check_version(int64_t version, const char *path, struct error *err)
{
	if (version < 1)
		return fail_damaged(err, path, "it has no format version");
	if (version > STORE_FORMAT_VERSION)
		return fail(err, -ENOTSUP,
			    "%s has format version %" G_GINT64_FORMAT ", and this rankflame reads "
			    "up to %d; upgrade to a newer rankflame",
			    path, version, STORE_FORMAT_VERSION);
	return 0;
}

int64_t store_version(sqlite3 *db)
{
	int64_t version;

	database_query_integer(db, "PRAGMA user_version", &version);
	return version;
}

static bool has_table(sqlite3 *db, const struct schema_table *table, int64_t version)
{
	g_autofree char *sql = schema_select_sql(table, version);
	g_autoptr(sqlite3_stmt) query = NULL;

	/* The first call is for SQLite before 3.38, where a disabled view can still be read. */
	return !sqlite3_table_column_metadata(db, "main", table->name, NULL, NULL, NULL, NULL, NULL,
					      NULL) &&
	       !sqlite3_prepare_v2(db, sql, -1, &query, NULL);
}

static bool pages_are_sound(sqlite3 *db)
{
	g_autoptr(sqlite3_stmt) check = NULL;

	return !sqlite3_prepare_v2(db, "PRAGMA quick_check(1)", -1, &check, NULL) &&
	       sqlite3_step(check) == SQLITE_ROW &&
	       g_strcmp0((const char *)sqlite3_column_text(check, 0), "ok") == 0;
}

/* Damage is found here, so that no figure is ever made from half a store. */
static int check_content(sqlite3 *db, int64_t version, const char *path, struct error *err)
{
	int64_t runs;

	for (size_t id = 0; id < TABLE_COUNT; id++)
		if (store_tables[id].since <= version && !has_table(db, &store_tables[id], version))
			return fail_damaged(err, path, "a table is missing or unreadable");
	if (!pages_are_sound(db))
		return fail_damaged(err, path, "some of its pages are malformed");
	if (database_query_integer(db, "SELECT count(*) FROM run", &runs) || runs != 1)
		return fail_damaged(err, path, "it does not describe one run");
	return 0;
}

static int check_sealed(sqlite3 *db, const char *path, struct error *err)
{
	int64_t application, version;

	if (database_distrust(db) ||
	    database_query_integer(db, "PRAGMA application_id", &application) ||
	    database_query_integer(db, "PRAGMA user_version", &version))
		return fail_damaged(err, path, "it is cut short or malformed");
	if (application != STORE_APPLICATION_ID)
		return fail_foreign(err, path);

	int status = store_check_version(version, path, err);

	return status ? status : check_content(db, version, path, err);
}

static int open_sealed(const char *path, off_t size, sqlite3 **db, struct error *err)
{
	if (database_open_immutable(path, db))
		return fail(err, -EIO, "cannot read %s: %s; " COPY_AGAIN, path,
			    sqlite3_errmsg(*db));

	int64_t page_size;
	int status = check_sealed(*db, path, err);

	/* SQLite reads the missing part of a last page as zeroes. */
	if (!status &&
	    (database_query_integer(*db, "PRAGMA page_size", &page_size) || size % page_size != 0))
		return fail_damaged(err, path, "it is cut short");
	return status;
}

/* A database without a name stays in its cache, and past that in a deleted file under TMPDIR. */
static int open_private_copy(sqlite3 **db)
{
	int result = sqlite3_open_v2(
		"", db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL);

	return result ? result : sqlite3_exec(*db, "PRAGMA cache_size = -262144", NULL, NULL, NULL);
}

static int open_log(int fd, const char *path, sqlite3 **db, struct error *err)
{
	struct log_reader log;
	bool is_damaged;
	int status = log_read_header(fd, &log);

	if (status)
		return status == -EBADMSG ? fail_damaged(err, path, "its header is cut short")
					  : fail_to_read(err, status, path);
	status = store_check_version(log.version, path, err);
	if (status)
		return status;
	status = open_private_copy(db) ? -ENOMEM : replay_log(&log, *db, &is_damaged);
	if (status == -EBADMSG)
		return fail_damaged(err, path, "no part of it can be used");
	if (status)
		return fail(
			err, status,
			"cannot make a working copy of %s: %s; set TMPDIR to a directory with room",
			path, strerror(-status));
	return check_sealed(*db, path, err);
}

static int open_by_content(int fd, const char *path, sqlite3 **db, struct error *err)
{
	char magic[MAGIC_SIZE] = { 0 };
	struct stat file;

	if (fstat(fd, &file) || !S_ISREG(file.st_mode))
		return fail_foreign(err, path);

	ssize_t size = pread(fd, magic, sizeof(magic), 0);

	if (size < 0)
		return fail_to_read(err, -errno, path);
	if (size == 0)
		return fail_damaged(err, path, "it is empty");
	if (memcmp(magic, LOG_MAGIC, sizeof(magic)) == 0)
		return open_log(fd, path, db, err);
	if (memcmp(magic, SQLITE_MAGIC, sizeof(magic)) != 0)
		return fail_foreign(err, path);
	return open_sealed(path, file.st_size, db, err);
}

static int open_file(const char *path)
{
	/* Opening a pipe must not wait for a writer. */
	return open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

int store_open(const char *path, sqlite3 **db, struct error *err)
{
	g_autofree char *sealed = store_sealed_path(path);
	g_autoptr(sqlite3) opened = NULL;
	cleanup(close_fd) int fd = open_file(path);

	/* A log may have been sealed since it was found. */
	if (fd < 0 && errno == ENOENT && (fd = open_file(sealed)) >= 0)
		path = sealed;
	if (fd < 0)
		return fail_to_read(err, -errno, path);

	int status = open_by_content(fd, path, &opened, err);

	if (!status)
		*db = g_steal_pointer(&opened);
	return status;
}

int store_open_file(const struct store_file *file, sqlite3 **db, struct error *err)
{
	if (file->merged_path)
		return merged_open_store(file, db, err);
	if (!file->content)
		return store_open(file->path, db, err);

	g_autoptr(sqlite3) opened = NULL;
	size_t size;
	const void *data = g_bytes_get_data(file->content, &size);

	if (sqlite3_open_v2(":memory:", &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
			    NULL) ||
	    sqlite3_deserialize(opened, "main", (void *)data, size, size,
				SQLITE_DESERIALIZE_READONLY))
		return fail_to_read(err, -ENOMEM, file->path);

	int status = check_sealed(opened, file->path, err);

	if (!status)
		*db = g_steal_pointer(&opened);
	return status;
}
