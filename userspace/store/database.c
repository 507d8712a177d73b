#include "store/database.h"

#include <errno.h>
#include <string.h>

#include "store/reader.h"

/* Each table takes a page at least, so small pages suit a short run, and large ones a long one. */
#define SMALL_LOG_SIZE (1 << 20)
#define SMALL_PAGE_SIZE 1024
#define LARGE_PAGE_SIZE 8192
#define MAX_VALUE_SIZE (64 << 20)

static int execute(sqlite3 *db, const char *sql)
{
	return sqlite3_exec(db, sql, NULL, NULL, NULL);
}

static int create_table(struct database *database, enum table_id id)
{
	g_autofree char *create = schema_create_sql(&store_tables[id]);
	g_autofree char *insert = schema_insert_sql(&store_tables[id]);
	int result = execute(database->db, create);

	database->column_counts[id] = schema_column_count(&store_tables[id]);
	if (result)
		return result;
	return sqlite3_prepare_v2(database->db, insert, -1, &database->inserts[id], NULL);
}

int database_begin(struct database *database, sqlite3 *db, uint64_t log_size)
{
	/* No journal: until the file has its final name, the log is what survives a crash. */
	g_autofree char *settings = g_strdup_printf(
		"PRAGMA page_size = %d; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
		"PRAGMA temp_store = MEMORY; BEGIN;"
		"PRAGMA application_id = %d; PRAGMA user_version = %d",
		log_size < SMALL_LOG_SIZE ? SMALL_PAGE_SIZE : LARGE_PAGE_SIZE, STORE_APPLICATION_ID,
		STORE_FORMAT_VERSION);
	int result = execute(db, settings);

	*database = (struct database){ .db = db };
	for (size_t id = 0; id < TABLE_COUNT && !result; id++)
		result = create_table(database, id);
	if (!result)
		result =
			execute(db, "CREATE INDEX blocks_by_process ON blocks (process, first_ns)");
	return result ? result : execute(db, store_views_sql);
}

static int bind_field(sqlite3_stmt *insert, int position, enum column_type type, bool is_key,
		      const void *field)
{
	if (type == COLUMN_TEXT) {
		const char *text;

		memcpy(&text, field, sizeof(text));
		return sqlite3_bind_text(insert, position, !text && is_key ? "" : text, -1,
					 SQLITE_STATIC);
	}
	if (type == COLUMN_BLOB) {
		struct blob blob;

		memcpy(&blob, field, sizeof(blob));
		return sqlite3_bind_blob64(insert, position, blob.data, blob.size, SQLITE_STATIC);
	}

	int64_t value;

	memcpy(&value, field, sizeof(value));
	if (!is_key && (value == STORE_NONE || (type == COLUMN_ID && !value)))
		return sqlite3_bind_null(insert, position);
	return sqlite3_bind_int64(insert, position, value);
}

int database_insert(struct database *database, enum table_id table, const void *row)
{
	const struct schema_table *schema = &store_tables[table];
	sqlite3_stmt *insert = database->inserts[table];

	for (size_t i = 0; i < database->column_counts[table]; i++) {
		const struct schema_column *column = &schema->columns[i];
		int result = bind_field(insert, i + 1, column->type, i < schema->key_count,
					(const char *)row + column->offset);

		if (result)
			return result;
	}
	sqlite3_step(insert);
	return sqlite3_reset(insert);
}

int database_commit(struct database *database)
{
	return execute(database->db, "COMMIT");
}

void database_release(struct database *database)
{
	for (size_t id = 0; id < TABLE_COUNT; id++)
		g_clear_pointer(&database->inserts[id], sqlite3_finalize);
}

int database_query_integer(sqlite3 *db, const char *sql, int64_t *value)
{
	g_autoptr(sqlite3_stmt) query = NULL;
	int result = sqlite3_prepare_v2(db, sql, -1, &query, NULL);

	*value = STORE_NONE;
	if (result)
		return result;
	if (sqlite3_step(query) == SQLITE_ROW && sqlite3_column_type(query, 0) != SQLITE_NULL)
		*value = sqlite3_column_int64(query, 0);
	return sqlite3_reset(query);
}

int database_disk_error(sqlite3 *db)
{
	int number = sqlite3_system_errno(db);

	/* A commit that fails leaves it with the file alone. */
	if (number <= 0 && db)
		sqlite3_file_control(db, "main", SQLITE_FCNTL_LAST_ERRNO, &number);
	return number > 0 ? -number : -EIO;
}

int database_distrust(sqlite3 *db)
{
	sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
	sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
	sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
	sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
	sqlite3_drop_modules(db, NULL);
	sqlite3_limit(db, SQLITE_LIMIT_LENGTH, MAX_VALUE_SIZE);
	return sqlite3_exec(db,
			    "PRAGMA cell_size_check = ON; PRAGMA ignore_check_constraints = ON;"
			    "PRAGMA temp_store = MEMORY",
			    NULL, NULL, NULL);
}

int database_open_immutable(const char *path, sqlite3 **db)
{
	g_autofree char *escaped = g_uri_escape_string(path, NULL, false);
	g_autofree char *uri =
		g_strdup_printf("file:%s%s?immutable=1", *path == '/' ? "" : "./", escaped);

	return sqlite3_open_v2(uri, db,
			       SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);
}

int database_open_new(const char *path, sqlite3 **db)
{
	/* Absolute, so that no name is taken for a URI. No locks: Lustre and NFS may have none. */
	g_autofree char *absolute = realpath(path, NULL);

	if (!absolute)
		return -errno;
	if (sqlite3_open_v2(absolute, db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, "unix-none"))
		return database_disk_error(*db);
	return 0;
}
