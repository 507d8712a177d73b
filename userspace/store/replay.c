#include "store/replay.h"

#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/progress.h"
#include "store/causes.h"
#include "store/database.h"
#include "store/row_batch.h"

#define ENDS_EARLY "the collector was killed, lost its disk or is still recording"
#define DAMAGED "the rest of the log is torn or damaged"

static int errno_of(sqlite3 *db, int result)
{
	switch (result & 0xff) {
	case SQLITE_OK:
		return 0;
	case SQLITE_FULL:
		return -ENOSPC;
	case SQLITE_NOMEM:
		return -ENOMEM;
	case SQLITE_IOERR:
	case SQLITE_CANTOPEN:
		return database_disk_error(db);
	default:
		return -EBADMSG;
	}
}

static int insert_row(void *context, enum table_id table, const void *row)
{
	struct database *database = context;

	return errno_of(database->db, database_insert(database, table, row));
}

/* Returns as log_read_segment() does. A segment goes in whole or not at all. */
static int replay_segment(struct log_reader *log, struct database *database)
{
	g_autofree void *content = NULL;
	size_t size;
	int status = log_read_segment(log, &content, &size);

	if (status <= 0)
		return status;
	status = row_batch_decode(content, size, NULL, NULL);
	if (!status)
		status = row_batch_decode(content, size, insert_row, database);
	return status ? status : 1;
}

static int execute(sqlite3 *db, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	char *sql = sqlite3_vmprintf(format, arguments);
	va_end(arguments);

	int result = sql ? sqlite3_exec(db, sql, NULL, NULL, NULL) : SQLITE_NOMEM;

	sqlite3_free(sql);
	return result;
}

/* The header has no room to say whose they were. */
static int add_loss(sqlite3 *db, enum loss loss, uint64_t count)
{
	if (!count)
		return SQLITE_OK;
	return execute(db,
		       "INSERT INTO losses (process, cause, count) VALUES (0, %Q, %lld) "
		       "ON CONFLICT (process, cause) DO UPDATE SET count = count + excluded.count",
		       loss_cause(loss)->cause.name, (long long)MIN(count, INT64_MAX));
}

static int mark_missing_end(struct database *database, int64_t start_ns, const char *reason)
{
	struct gap_row gap = { .start_ns = start_ns, .end_ns = STORE_NONE, .reason = reason };
	int result = database_insert(database, TABLE_GAPS, &gap);

	if (result)
		return result;
	return execute(
		database->db,
		"UPDATE run SET state = 'interrupted', reason = %Q WHERE state IS 'recording'",
		reason);
}

static int mark_shortfall(struct database *database, const struct log_shortfall *shortfall,
			  int64_t last_commit_ns)
{
	g_autofree char *reason = g_strdup_printf("the profile could not be written (%s)",
						  strerror((int)shortfall->error_number));
	int result = add_loss(database->db, LOSS_SAMPLE_NOT_WRITTEN, shortfall->samples);

	if (!result)
		result = add_loss(database->db, LOSS_GPU_NOT_WRITTEN, shortfall->gpu_events);
	if (result)
		return result;
	return mark_missing_end(database, MIN((int64_t)shortfall->start_ns, last_commit_ns),
				reason);
}

static bool ends_in_shortfall(const struct log_reader *log)
{
	return log->shortfall.error_number && log->shortfall.log_size == log->offset;
}

static int close_run(struct database *database, const struct log_reader *log, bool is_damaged)
{
	sqlite3 *db = database->db;
	int64_t last_commit_ns, is_recording;
	int result = database_query_integer(db, "SELECT max(state IS 'recording') FROM run",
					    &is_recording);

	if (!result)
		result = database_query_integer(db, "SELECT max(monotonic_ns) FROM anchors",
						&last_commit_ns);
	if (result)
		return result;
	if (is_recording == STORE_NONE || last_commit_ns == STORE_NONE)
		return SQLITE_CORRUPT;
	if (ends_in_shortfall(log))
		result = mark_shortfall(database, &log->shortfall, last_commit_ns);
	else if (is_damaged || is_recording)
		result = mark_missing_end(database, last_commit_ns,
					  is_damaged ? DAMAGED : ENDS_EARLY);
	if (result)
		return result;
	return execute(db, "UPDATE run SET end_ns = %lld WHERE end_ns IS NULL",
		       (long long)last_commit_ns);
}

int replay_log(struct log_reader *log, sqlite3 *db, bool *is_damaged)
{
	cleanup(database_release) struct database database = { 0 };
	int status = errno_of(db, database_begin(&database, db, log->size));

	if (status)
		return status;
	while ((status = replay_segment(log, &database)) > 0)
		progress_report("sealing the profile", log->offset, log->size);
	if (status && status != -EBADMSG)
		return status;
	*is_damaged = status && !ends_in_shortfall(log);

	int result = close_run(&database, log, *is_damaged);

	if (!result)
		result = database_add_totals(db) ?: database_add_gpu_activity(&database);
	if (!result)
		result = database_commit(&database);
	return errno_of(db, result);
}
