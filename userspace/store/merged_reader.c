/* merged_reader.c - list the stores in a merged file, and get one out. */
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
#include "store/database.h"
#include "store/merged.h"

/* A piece of a digest ends with the row that fills it, which can be a long one. */
#define MAX_PIECE_SIZE (32 * MERGED_PIECE_SIZE)
/* Stores shrink to about a third. Without a limit, a small forged file could fill TMPDIR. */
#define MAX_COMPRESSION 256

static int open_merged(const char *path, sqlite3 **db)
{
	return database_open_untrusted(path, MERGED_APPLICATION_ID, db);
}

bool merged_is_at(const char *path)
{
	g_autoptr(sqlite3) db = NULL;

	return g_str_has_suffix(path, MERGED_SUFFIX) || !open_merged(path, &db);
}

int merged_fail_damaged(struct error *err, const char *path)
{
	return fail(err, -EBADMSG,
		    "%s is damaged; copy it again, or remove the file and merge its stores again",
		    path);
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
		.digest_columns = sqlite3_column_int64(row, 7),
	};
	g_ptr_array_add(files, file);
}

static int select_list(sqlite3 *db, sqlite3_stmt **query)
{
	return sqlite3_prepare_v2(db,
				  "SELECT id, run, host, is_log, size, checksum, digest_pieces, "
				  "digest_columns FROM stores ORDER BY id",
				  -1, query, NULL);
}

static uint32_t add_text_to_sum(uint32_t sum, const char *text)
{
	return crc32_z(sum, (const Bytef *)text, strlen(text) + 1);
}

int merged_sum_list(sqlite3 *db, int64_t *checksum)
{
	g_autoptr(sqlite3_stmt) query = NULL;
	int code = select_list(db, &query);

	*checksum = 0;
	if (code)
		return code;
	while (sqlite3_step(query) == SQLITE_ROW)
		for (int i = 0; i < sqlite3_column_count(query); i++)
			*checksum = add_text_to_sum(
				*checksum, (const char *)sqlite3_column_text(query, i) ?: "");
	return sqlite3_reset(query);
}

static bool has_sound_list(sqlite3 *db)
{
	int64_t stated, found;

	return !database_query_integer(db, "SELECT checksum FROM list", &stated) &&
	       !merged_sum_list(db, &found) && stated == found;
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
	if (open_merged(path, &db))
		return merged_fail_damaged(err, path);
	if ((code = store_check_version(store_version(db), path, err)))
		return code;
	if (!has_sound_list(db) || select_list(db, &query))
		return merged_fail_damaged(err, path);
	while ((code = sqlite3_step(query)) == SQLITE_ROW)
		add_entry(files, path, query);
	if (code == SQLITE_DONE && files->len > before)
		return 0;
	g_ptr_array_set_size(files, (gint)before);
	return merged_fail_damaged(err, path);
}

uint32_t merged_sum_piece(const struct store_file *file, enum piece_kind kind, int64_t position,
			  const void *frame, size_t size)
{
	g_autofree char *place =
		g_strdup_printf("%s %s %d %" PRId64, file->run, file->host, kind, position);

	return crc32_z(add_text_to_sum(0, place), frame, size);
}

struct pieces pieces_of(const struct store_file *file, enum piece_kind kind)
{
	struct pieces pieces = { .file = file, .kind = kind };

	pieces.is_damaged = open_merged(file->merged_path, &pieces.db) ||
			    sqlite3_prepare_v2(pieces.db,
					       "SELECT position, checksum, data FROM pieces "
					       "WHERE store = ? AND kind = ? ORDER BY position",
					       -1, &pieces.query, NULL) ||
			    sqlite3_bind_int64(pieces.query, 1, file->entry) ||
			    sqlite3_bind_int(pieces.query, 2, kind);
	return pieces;
}

static bool has_had_all(const struct pieces *pieces)
{
	const struct store_file *file = pieces->file;

	if (pieces->kind == PIECE_OF_STORE)
		return pieces->count * MERGED_PIECE_SIZE >= file->size;
	return pieces->kind == PIECE_OF_OVERVIEW || pieces->count == file->digest_pieces;
}

const void *pieces_next(struct pieces *pieces, size_t *size)
{
	int code = pieces->is_damaged ? SQLITE_CORRUPT : sqlite3_step(pieces->query);

	if (code != SQLITE_ROW) {
		pieces->is_damaged = code != SQLITE_DONE || !has_had_all(pieces);
		return NULL;
	}

	const void *frame = sqlite3_column_blob(pieces->query, 2);

	*size = sqlite3_column_bytes(pieces->query, 2);
	pieces->is_damaged = !frame || sqlite3_column_int64(pieces->query, 1) !=
					       merged_sum_piece(pieces->file, pieces->kind,
								pieces->count++, frame, *size);
	return pieces->is_damaged ? NULL : frame;
}

void pieces_release(struct pieces *pieces)
{
	sqlite3_finalize(pieces->query);
	sqlite3_close(pieces->db);
}

/* For g_free(). NULL as for pieces_next(). */
static void *next_content(struct pieces *pieces, size_t *size)
{
	size_t frame_size;
	const void *frame = pieces_next(pieces, &frame_size);
	void *content = frame ? decompress(frame, frame_size, MAX_PIECE_SIZE, size) : NULL;

	pieces->is_damaged |= frame && !content;
	progress_report("reading the profile", 0, 0);
	return content;
}

static bool has_plausible_size(const struct store_file *file)
{
	struct stat whole;

	return !stat(file->merged_path, &whole) && file->size >= 0 &&
	       file->size / MAX_COMPRESSION <= whole.st_size;
}

bool merged_read_digest(const struct store_file *file, enum piece_kind kind, row_handler *handler,
			void *context)
{
	/* The release that merged it may have known fewer columns than the store has. */
	if (file->digest_columns < (int64_t)schema_total_columns() || !has_plausible_size(file))
		return false;

	cleanup(pieces_release) struct pieces pieces = pieces_of(file, kind);

	for (;;) {
		size_t size;
		g_autofree void *batch = next_content(&pieces, &size);

		if (!batch)
			return !pieces.is_damaged && pieces.count;
		if (row_batch_decode(batch, size, handler, context))
			return false;
	}
}

static int unpack(const struct store_file *file, FILE *out)
{
	cleanup(pieces_release) struct pieces pieces = pieces_of(file, PIECE_OF_STORE);
	uLong checksum = 0;
	size_t size = 0;

	if (!has_plausible_size(file))
		return -EBADMSG;
	for (int64_t left = file->size; left > 0; left -= (int64_t)size) {
		g_autofree void *piece = next_content(&pieces, &size);

		if (!piece || !size || (int64_t)size > left)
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
