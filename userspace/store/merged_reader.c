/* merged_reader.c - list the stores in a merged file, and get one out. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "base/cleanup.h"
#include "base/progress.h"
#include "store/compression.h"
#include "store/database.h"
#include "store/merged.h"

/* A piece of a digest ends with the row that fills it, which can be a long one. */
#define MAX_PIECE_SIZE (32 * MERGED_PIECE_SIZE)

static bool is_merged(sqlite3 *db)
{
	int64_t application;

	return !database_query_integer(db, "PRAGMA application_id", &application) &&
	       application == MERGED_APPLICATION_ID;
}

/* Opening a pipe would wait for a writer. */
static int open_merged(const char *path, sqlite3 **db)
{
	if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
		return SQLITE_CANTOPEN;
	return database_open_immutable(path, db) ?: database_distrust(*db);
}

bool merged_is_at(const char *path)
{
	g_autoptr(sqlite3) db = NULL;

	return g_str_has_suffix(path, MERGED_SUFFIX) || (!open_merged(path, &db) && is_merged(db));
}

int merged_fail_damaged(struct error *err, const char *path)
{
	return fail(err, -EBADMSG, "%s is damaged; copy it again, or merge its stores again", path);
}

static void add_entry(GPtrArray *files, const char *path, sqlite3_stmt *row)
{
	struct store_file *file = g_new(struct store_file, 1);
	const char *run = (const char *)sqlite3_column_text(row, 1) ?: "";
	const char *host = (const char *)sqlite3_column_text(row, 2) ?: "";

	*file = (struct store_file){
		.path = g_strdup_printf("the store of %s in %s", host, path),
		.host = g_strdup(host),
		.run = g_strdup(run),
		.is_log = sqlite3_column_int(row, 3),
		.size = sqlite3_column_int64(row, 4),
		.merged_path = g_strdup(path),
		.entry = sqlite3_column_int64(row, 0),
		.checksum = (uint32_t)sqlite3_column_int64(row, 5),
		.digest_pieces = sqlite3_column_int64(row, 6),
	};
	g_ptr_array_add(files, file);
}

int merged_list(const char *path, GPtrArray *files, struct error *err)
{
	g_autoptr(sqlite3) db = NULL;
	g_autoptr(sqlite3_stmt) query = NULL;
	guint before = files->len;
	int code;

	if (access(path, R_OK))
		return fail(err, -errno, "cannot read %s: %s; ask its owner for access", path,
			    strerror(errno));
	if (open_merged(path, &db) || !is_merged(db))
		return merged_fail_damaged(err, path);
	if ((code = store_check_version(store_version(db), path, err)))
		return code;
	if (sqlite3_prepare_v2(db,
			       "SELECT id, run, host, is_log, size, checksum, digest_pieces "
			       "FROM stores",
			       -1, &query, NULL))
		return merged_fail_damaged(err, path);
	while ((code = sqlite3_step(query)) == SQLITE_ROW)
		add_entry(files, path, query);
	return code == SQLITE_DONE && files->len > before ? 0 : merged_fail_damaged(err, path);
}

int merged_select_pieces(const struct store_file *file, enum piece_kind kind, sqlite3 **db,
			 sqlite3_stmt **pieces)
{
	return open_merged(file->merged_path, db) ?:
	       sqlite3_prepare_v2(*db,
				  "SELECT position, data FROM pieces WHERE store = ? AND "
				  "is_digest = ? ORDER BY position",
				  -1, pieces, NULL) ?:
	       sqlite3_bind_int64(*pieces, 1, file->entry) ?:
							     sqlite3_bind_int(*pieces, 2, kind);
}

/* For g_free(). NULL at the end, and for a piece that is damaged. */
static void *next_piece(sqlite3_stmt *pieces, size_t *size)
{
	if (sqlite3_step(pieces) != SQLITE_ROW)
		return NULL;

	const void *frame = sqlite3_column_blob(pieces, 1);

	progress_report("reading the profile", 0, 0);
	return frame ? decompress(frame, sqlite3_column_bytes(pieces, 1), MAX_PIECE_SIZE, size)
		     : NULL;
}

bool merged_read_digest(const struct store_file *file, row_handler *handler, void *context)
{
	g_autoptr(sqlite3) db = NULL;
	g_autoptr(sqlite3_stmt) pieces = NULL;

	if (file->digest_pieces <= 0 || merged_select_pieces(file, PIECE_OF_DIGEST, &db, &pieces))
		return false;
	for (int64_t i = 0; i < file->digest_pieces; i++) {
		size_t size;
		g_autofree void *piece = next_piece(pieces, &size);

		if (!piece || row_batch_decode(piece, size, handler, context))
			return false;
	}
	return true;
}

static int unpack(const struct store_file *file, FILE *out)
{
	g_autoptr(sqlite3) db = NULL;
	g_autoptr(sqlite3_stmt) pieces = NULL;
	uLong checksum = 0;
	size_t size = 0;

	if (merged_select_pieces(file, PIECE_OF_STORE, &db, &pieces))
		return -EBADMSG;
	for (int64_t done = 0; done < file->size; done += (int64_t)size) {
		g_autofree void *piece = next_piece(pieces, &size);

		if (!piece || !size)
			return -EBADMSG;
		if (fwrite(piece, 1, size, out) != size)
			return -errno;
		checksum = crc32_z(checksum, piece, size);
	}
	return checksum == file->checksum ? 0 : -EBADMSG;
}

static int unpack_to(const struct store_file *file, int fd)
{
	FILE *out = fdopen(fd, "w");
	int code = out ? unpack(file, out) : -errno;

	if (out ? fclose(out) : close(fd))
		return code ?: -errno;
	return code;
}

int merged_open_store(const struct store_file *file, sqlite3 **db, struct error *err)
{
	g_autofree char *copy = g_build_filename(g_get_tmp_dir(), "rankflame-XXXXXX", NULL);
	int fd = g_mkstemp_full(copy, O_WRONLY | O_CLOEXEC, 0600);
	int code = fd < 0 ? -errno : unpack_to(file, fd);
	struct error reason;

	if (code == -EBADMSG) {
		merged_fail_damaged(err, file->path);
	} else if (code) {
		fail(err, code,
		     "cannot make a working copy of %s: %s; set TMPDIR to a directory with room",
		     file->path, strerror(-code));
	} else if ((code = store_open(copy, db, &reason))) {
		g_autoptr(GString) text = g_string_new(reason.text);

		g_string_replace(text, copy, file->path, 1);
		fail(err, code, "%s", text->str);
	}
	if (fd >= 0)
		unlink(copy);
	return code;
}
