#include "store/contents.h"

#include "base/progress.h"
#include "store/database.h"
#include "store/merged.h"
#include "store/table_reader.h"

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

static int read_tables(const struct store_file *file, GHashTable *texts,
		       struct store_contents *contents, struct error *err)
{
	g_autoptr(sqlite3) db = NULL;
	int code = store_open_file(file, &db, err);

	for (enum table_id table = 0; table < TABLE_COUNT && !code; table++) {
		contents->tables[table] = table == TABLE_BLOCKS
						  ? read_memory_blocks(db)
						  : store_read_table(db, table, texts);
		if (!contents->tables[table])
			code = store_fail_in_table(err, file->path, table);
	}
	return code;
}

struct digestion {
	struct store_contents *contents;
	GHashTable *texts;
	bool has_texts[TABLE_COUNT];
};

static int add_row(void *context, enum table_id table, const void *row)
{
	const struct digestion *digestion = context;
	GArray *rows = digestion->contents->tables[table];

	if (table == TABLE_BLOCKS) {
		const struct block_row *block = row;

		add_block(rows, block->process, block->data.data, block->data.size);
		return 0;
	}
	g_array_append_vals(rows, row, 1);
	if (!digestion->has_texts[table])
		return 0;

	void *kept = rows->data + (size_t)(rows->len - 1) * g_array_get_element_size(rows);

	for_each_column (column, table)
		if (column->type == COLUMN_TEXT)
			*schema_text(column, kept) =
				texts_keep(digestion->texts, *schema_text(column, kept));
	return 0;
}

static bool read_digest(const struct store_file *file, GHashTable *texts,
			struct store_contents *contents)
{
	struct digestion digestion = { .contents = contents, .texts = texts };

	for (enum table_id table = 0; table < TABLE_COUNT; table++) {
		contents->tables[table] =
			table == TABLE_BLOCKS
				? blocks_new()
				: g_array_new(false, false, schema_row_size(&store_tables[table]));
		for_each_column (column, table)
			digestion.has_texts[table] |= column->type == COLUMN_TEXT;
	}
	return merged_read_digest(file, add_row, &digestion) &&
	       contents->tables[TABLE_RUN]->len == 1;
}

int store_contents_read(const struct store_file *file, GHashTable *texts,
			struct store_contents *contents, struct error *err)
{
	if (file->merged_path && read_digest(file, texts, contents))
		return 0;
	store_contents_release(contents);
	return read_tables(file, texts, contents, err);
}

void store_contents_release(struct store_contents *contents)
{
	for (enum table_id table = 0; table < TABLE_COUNT; table++)
		g_clear_pointer(&contents->tables[table], g_array_unref);
}
