#include "store/contents.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/progress.h"
#include "store/compression.h"
#include "store/database.h"
#include "store/merged.h"
#include "store/overview.h"
#include "store/table_reader.h"

/* A column takes a byte at least in SQLite, and 8 here. A forged digest could claim any number. */
#define MAX_GROWTH 16

static void release_block(void *block)
{
	g_free((void *)((struct block_row *)block)->data.data);
}

static GArray *blocks_new(void)
{
	GArray *blocks = g_array_new(false, false, sizeof(struct block_row));

	g_array_set_clear_func(blocks, release_block);
	return blocks;
}

static void add_block(GArray *blocks, int64_t process, const void *data, size_t size)
{
	struct block_row block = { .process = process,
				   .data = { g_memdup2(data, size), size },
				   .is_memory = true };

	g_array_append_val(blocks, block);
}

static GArray *read_memory_blocks(sqlite3 *db)
{
	g_autoptr(GArray) blocks = blocks_new();
	g_autoptr(sqlite3_stmt) query = NULL;
	int code;

	if (store_version(db) < 2)
		return g_steal_pointer(&blocks);
	if (sqlite3_prepare_v2(db, "SELECT process, data FROM blocks WHERE is_memory", -1, &query,
			       NULL))
		return NULL;
	while ((code = sqlite3_step(query)) == SQLITE_ROW) {
		const void *data = sqlite3_column_blob(query, 1);

		progress_report("reading the profile", 0, 0);
		add_block(blocks, sqlite3_column_int64(query, 0), data,
			  sqlite3_column_bytes(query, 1));
	}
	return code == SQLITE_DONE ? g_steal_pointer(&blocks) : NULL;
}

int store_contents_query(sqlite3 *db, const char *path, GHashTable *texts,
			 struct store_contents *contents, struct error *err)
{
	int code = 0;

	for (enum table_id table = 0; table < TABLE_COUNT && !code; table++) {
		contents->tables[table] = table == TABLE_BLOCKS
						  ? read_memory_blocks(db)
						  : store_read_table(db, table, texts);
		if (!contents->tables[table])
			code = store_fail_in_table(err, path, table);
	}
	return code;
}

struct digestion {
	struct store_contents *contents;
	GHashTable *texts;
	bool has_texts[TABLE_COUNT];
	int64_t room; /* bytes */
};

static int64_t room_for(int64_t store_size)
{
	return CLAMP(store_size, 0, INT64_MAX / MAX_GROWTH) * MAX_GROWTH;
}

static int add_row(void *context, enum table_id table, const void *row)
{
	struct digestion *digestion = context;
	GArray *rows = digestion->contents->tables[table];
	guint row_size = g_array_get_element_size(rows);

	if ((digestion->room -= row_size) < 0)
		return -EBADMSG;
	if (table == TABLE_BLOCKS) {
		const struct block_row *block = row;

		digestion->room -= (int64_t)block->data.size;
		add_block(rows, block->process, block->data.data, block->data.size);
		return 0;
	}
	g_array_append_vals(rows, row, 1);
	if (!digestion->has_texts[table])
		return 0;

	void *kept = rows->data + (size_t)(rows->len - 1) * row_size;

	for_each_column (column, table) {
		const char **text = schema_text(column, kept);

		if (column->type != COLUMN_TEXT || !*text)
			continue;
		digestion->room -= (int64_t)strlen(*text);
		*text = texts_keep(digestion->texts, *text);
	}
	return 0;
}

/* Its checksum vouches for it, so the rest of the file is neither read nor checked. */
static bool read_own_overview(const char *path, struct digestion *digestion)
{
	g_autoptr(sqlite3) db = NULL;
	g_autoptr(sqlite3_stmt) query = NULL;
	struct stat status;
	size_t size = 0;

	if (stat(path, &status) || database_open_untrusted(path, STORE_APPLICATION_ID, &db) ||
	    store_check_version(store_version(db), path, NULL) ||
	    sqlite3_prepare_v2(db, "SELECT data FROM overview", -1, &query, NULL) ||
	    sqlite3_step(query) != SQLITE_ROW)
		return false;

	const void *frame = sqlite3_column_blob(query, 0);
	g_autofree void *batch =
		frame ? decompress(frame, sqlite3_column_bytes(query, 0), OVERVIEW_MAX_SIZE, &size)
		      : NULL;

	digestion->room = room_for(status.st_size);
	return batch && !row_batch_decode(batch, size, add_row, digestion);
}

static bool read_digest(const struct store_file *file, enum piece_kind kind, GHashTable *texts,
			struct store_contents *contents)
{
	struct digestion digestion = { .contents = contents,
				       .texts = texts,
				       .room = room_for(file->size) };

	for (enum table_id table = 0; table < TABLE_COUNT; table++) {
		contents->tables[table] =
			table == TABLE_BLOCKS
				? blocks_new()
				: g_array_new(false, false, schema_row_size(&store_tables[table]));
		for_each_column (column, table)
			digestion.has_texts[table] |= column->type == COLUMN_TEXT;
	}
	if ((file->merged_path ? merged_read_digest(file, kind, add_row, &digestion)
			       : read_own_overview(file->path, &digestion)) &&
	    contents->tables[TABLE_RUN]->len == 1)
		return true;
	store_contents_release(contents);
	return false;
}

int store_contents_read(const struct store_file *file, GHashTable *texts,
			struct store_contents *contents, struct error *err)
{
	g_autoptr(sqlite3) db = NULL;

	if (file->merged_path && read_digest(file, PIECE_OF_DIGEST, texts, contents))
		return 0;
	return store_open_file(file, &db, err)
		       ?: store_contents_query(db, file->path, texts, contents, err);
}

int store_contents_skim(const struct store_file *file, GHashTable *texts,
			struct store_contents *contents, struct error *err)
{
	if (!file->content && !file->is_log &&
	    read_digest(file, PIECE_OF_OVERVIEW, texts, contents))
		return 0;
	return store_contents_read(file, texts, contents, err);
}

void store_contents_release(struct store_contents *contents)
{
	for (enum table_id table = 0; table < TABLE_COUNT; table++)
		g_clear_pointer(&contents->tables[table], g_array_unref);
}
