/* merged_writer.c - put stores into a new merged file, which appears whole or not at all. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/cleanup.h"
#include "base/progress.h"
#include "store/compression.h"
#include "store/contents.h"
#include "store/database.h"
#include "store/merged.h"
#include "store/overview.h"
#include "store/paths.h"
#include "store/table_reader.h"

#define NAME_HASH_DIGITS 12

static const char schema[] =
	"PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
	"PRAGMA temp_store = MEMORY; BEGIN;"
	"CREATE TABLE stores (id INTEGER PRIMARY KEY, run TEXT, host TEXT, is_log INTEGER,"
	" size INTEGER, checksum INTEGER, digest_pieces INTEGER, digest_columns INTEGER,"
	" UNIQUE (run, host, is_log, size, checksum));"
	"CREATE TABLE pieces (store INTEGER, kind INTEGER, position INTEGER, checksum INTEGER,"
	" data BLOB, PRIMARY KEY (store, kind, position));"
	"CREATE TABLE list (checksum INTEGER)";

struct merger {
	sqlite3 *db;
	sqlite3_stmt *insert_piece;
	GPtrArray *warnings;
	int result; /* SQLite's first failure to write */
	/* Of the store that is being added. */
	struct store_file file;
	int64_t id, piece_counts[PIECE_KIND_COUNT];
};

static void execute(struct merger *merger, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);

	char *sql = sqlite3_vmprintf(format, arguments);

	va_end(arguments);
	if (!merger->result)
		merger->result =
			sql ? sqlite3_exec(merger->db, sql, NULL, NULL, NULL) : SQLITE_NOMEM;
	sqlite3_free(sql);
}

static void put_frame(struct merger *merger, enum piece_kind kind, const void *frame, size_t size)
{
	sqlite3_stmt *insert = merger->insert_piece;
	int64_t position = merger->piece_counts[kind]++;

	if (merger->result)
		return;
	sqlite3_bind_int64(insert, 1, merger->id);
	sqlite3_bind_int(insert, 2, kind);
	sqlite3_bind_int64(insert, 3, position);
	sqlite3_bind_int64(insert, 4, merged_sum_piece(&merger->file, kind, position, frame, size));
	sqlite3_bind_blob64(insert, 5, frame, size, SQLITE_STATIC);
	sqlite3_step(insert);
	merger->result = sqlite3_reset(insert);
}

static void put_piece(struct merger *merger, enum piece_kind kind, const void *data, size_t size)
{
	g_autoptr(GByteArray) frame = g_byte_array_new();

	compress_append(frame, data, size);
	put_frame(merger, kind, frame->data, frame->len);
}

/* Sets the size and the checksum to those of what it read: a log may be growing. */
static int put_bytes(struct merger *merger, struct error *err)
{
	struct store_file *file = &merger->file;
	g_autofree char *sealed = store_sealed_path(file->path);
	g_autofree void *piece = g_malloc(MERGED_PIECE_SIZE);
	/* A log may have been sealed since it was found. */
	const char *path = file->is_log && access(file->path, F_OK) ? sealed : file->path;
	size_t size = MERGED_PIECE_SIZE;

	if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
		return fail(err, -EINVAL, "%s is no regular file; remove it, or leave it out",
			    file->path);

	FILE *in = fopen(path, "re");

	file->size = file->checksum = 0;
	while (in && size == MERGED_PIECE_SIZE && (size = fread(piece, 1, size, in))) {
		file->size += (int64_t)size;
		file->checksum = crc32_z(file->checksum, piece, size);
		put_piece(merger, PIECE_OF_STORE, piece, size);
	}

	int code = !in || ferror(in) ? -errno : 0;

	if (in)
		fclose(in);
	if (code)
		return fail(err, code, "cannot read %s: %s; get access to it, or leave it out",
			    file->path, strerror(-code));
	return 0;
}

/* Takes batch. */
static void put_batch(struct merger *merger, struct row_batch *batch)
{
	g_autoptr(GByteArray) bytes = g_byte_array_new();

	row_batch_encode(batch, bytes);
	if (bytes->len)
		put_piece(merger, PIECE_OF_DIGEST, bytes->data, bytes->len);
	row_batch_free(batch);
}

static void put_digest(struct merger *merger)
{
	g_autoptr(GHashTable) texts = texts_new();
	cleanup(store_contents_release) struct store_contents contents = { 0 };
	struct error err;

	if (store_contents_read(&merger->file, texts, &contents, &err)) {
		g_ptr_array_add(merger->warnings, g_strdup(err.text));
		return;
	}

	struct row_batch *batch = row_batch_new();

	for (enum table_id table = 0; table < TABLE_COUNT; table++) {
		GArray *rows = contents.tables[table];
		size_t row_size = g_array_get_element_size(rows);

		for (guint i = 0; i < rows->len; i++) {
			row_batch_add(batch, table, rows->data + i * row_size);
			if (row_batch_size(batch) < MERGED_PIECE_SIZE)
				continue;
			put_batch(merger, batch);
			batch = row_batch_new();
		}
	}
	put_batch(merger, batch);
	overview_reduce(&contents);

	g_autoptr(GByteArray) overview = overview_encode(&contents);

	if (overview)
		put_frame(merger, PIECE_OF_OVERVIEW, overview->data, overview->len);
}

static bool copy_pieces(struct merger *merger, enum piece_kind kind)
{
	cleanup(pieces_release) struct pieces pieces = pieces_of(&merger->file, kind);
	size_t size;

	for (const void *frame; (frame = pieces_next(&pieces, &size));)
		put_frame(merger, kind, frame, size);
	return !pieces.is_damaged;
}

static int put_pieces(struct merger *merger, struct error *err)
{
	struct store_file *file = &merger->file;

	if (file->merged_path) {
		for (enum piece_kind kind = 0; kind < PIECE_KIND_COUNT; kind++)
			if (!copy_pieces(merger, kind))
				return merged_fail_damaged(err, file->merged_path);
		return 0;
	}

	int code = put_bytes(merger, err);

	/* A log may have grown since, and its digest would then be of other bytes. */
	if (!code && !file->is_log)
		put_digest(merger);
	file->digest_pieces = merger->piece_counts[PIECE_OF_DIGEST];
	file->digest_columns = (int64_t)schema_total_columns();
	return code;
}

static int add_store(struct merger *merger, const struct store_file *given, struct error *err)
{
	const struct store_file *file = &merger->file;

	merger->file = *given;
	merger->id++;
	memset(merger->piece_counts, 0, sizeof(merger->piece_counts));

	int code = put_pieces(merger, err);

	if (code)
		return code;
	execute(merger,
		"INSERT OR IGNORE INTO stores VALUES (%lld, %Q, %Q, %d, %lld, %lld, %lld, %lld)",
		(long long)merger->id, file->run, file->host, file->is_log, (long long)file->size,
		(long long)file->checksum, (long long)file->digest_pieces,
		(long long)file->digest_columns);
	if (!sqlite3_changes(merger->db))
		execute(merger, "DELETE FROM pieces WHERE store = %lld", (long long)merger->id);
	return 0;
}

static void commit(struct merger *merger)
{
	int64_t checksum = 0;

	merger->result = merger->result ?: merged_sum_list(merger->db, &checksum);
	execute(merger, "INSERT INTO list VALUES (%lld); COMMIT", (long long)checksum);
}

/* Merges of different stores never get the same name, so many can write to one directory. */
static char *name_of(sqlite3 *db, int64_t count)
{
	g_autoptr(GChecksum) hash = g_checksum_new(G_CHECKSUM_SHA256);
	g_autoptr(sqlite3_stmt) query = NULL;

	sqlite3_prepare_v2(db,
			   "SELECT printf('%Q %Q %d %d', run, host, size, checksum) FROM stores "
			   "ORDER BY 1",
			   -1, &query, NULL);
	while (sqlite3_step(query) == SQLITE_ROW)
		g_checksum_update(hash, sqlite3_column_text(query, 0) ?: (const guchar *)"", -1);
	return g_strdup_printf("%" PRId64 "-stores-%.*s" MERGED_SUFFIX, count, NAME_HASH_DIGITS,
			       g_checksum_get_string(hash));
}

static void sum_up(sqlite3 *db, const char *data, struct merge_result *result)
{
	database_query_integer(db, "SELECT count(*) FROM stores", &result->stores);
	database_query_integer(db, "SELECT count(DISTINCT host) FROM stores", &result->hosts);
	database_query_integer(db, "SELECT CAST(total(size) AS INTEGER) FROM stores",
			       &result->bytes_before);

	g_autofree char *name = name_of(db, result->stores);

	result->path = g_build_filename(data, name, NULL);
}

static int fail_to_write(struct error *err, int code, const char *path)
{
	return fail(err, code,
		    "cannot write %s: %s; name a directory with room that you can write with -o",
		    path, strerror(-code));
}

static int fill(const char *path, const char *data, const GPtrArray *files, GPtrArray *warnings,
		struct merge_result *result, struct error *err)
{
	g_autoptr(sqlite3) db = NULL;
	g_autoptr(sqlite3_stmt) insert = NULL;
	struct merger merger = { .warnings = warnings };
	int code = database_open_new(path, &db);

	if (code)
		return fail_to_write(err, code, data);
	merger.db = db;
	execute(&merger, "%s; PRAGMA application_id = %d; PRAGMA user_version = %d", schema,
		MERGED_APPLICATION_ID, STORE_FORMAT_VERSION);
	merger.result =
		merger.result
			?: sqlite3_prepare_v2(db, "INSERT INTO pieces VALUES (?, ?, ?, ?, ?)", -1,
					      &insert, NULL);
	merger.insert_piece = insert;
	for (guint i = 0; i < files->len && !code && !merger.result; i++) {
		progress_report("merging", i, files->len);
		code = add_store(&merger, files->pdata[i], err);
	}
	if (code)
		return code;
	commit(&merger);
	if (merger.result)
		return fail_to_write(err, database_write_error(db, merger.result), data);
	sum_up(db, data, result);
	return 0;
}

static int strictest_mode(const GPtrArray *files)
{
	mode_t mode = 0666;

	for (guint i = 0; i < files->len; i++) {
		const struct store_file *file = files->pdata[i];
		struct stat status;

		if (!stat(file->merged_path ?: file->path, &status))
			mode &= status.st_mode | S_IRWXU;
	}
	return (int)mode;
}

int merged_write(const char *directory, const GPtrArray *files, GPtrArray *warnings,
		 struct merge_result *result, struct error *err)
{
	g_autofree char *data = g_build_filename(directory, STORE_DIRECTORY, NULL);
	g_autofree char *temporary = g_build_filename(data, "merging.part-XXXXXX", NULL);
	cleanup(close_fd) int fd =
		g_mkdir_with_parents(data, 0777)
			? -1
			: g_mkstemp_full(temporary, O_RDWR | O_CLOEXEC, strictest_mode(files));

	if (fd < 0)
		return fail_to_write(err, -errno, data);

	int code = fill(temporary, data, files, warnings, result, err);

	result->bytes_after = lseek(fd, 0, SEEK_END);
	if (!code && (code = store_publish(fd, temporary, result->path)))
		fail_to_write(err, code, result->path);
	if (code)
		unlink(temporary);
	/* A task that Slurm runs a second time has not failed. */
	result->was_there = code == -EEXIST;
	return result->was_there ? 0 : code;
}
