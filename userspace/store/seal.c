/* seal.c - give a finished log its lasting form, which appears whole or not at all. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "store/database.h"
#include "store/paths.h"
#include "store/reader.h"
#include "store/replay.h"
#include "store/writer.h"

static int fill(const char *path, struct log_reader *log, bool *is_damaged)
{
	g_autoptr(sqlite3) db = NULL;

	return database_open_new(path, &db) ?: replay_log(log, db, is_damaged);
}

static int seal_into(const char *path, struct log_reader *log, bool *is_damaged)
{
	g_autofree char *temporary = g_strconcat(path, ".part-XXXXXX", NULL);
	cleanup(close_fd) int fd = g_mkstemp_full(temporary, O_RDWR | O_CLOEXEC, 0666);

	if (fd < 0)
		return -errno;

	int status = fill(temporary, log, is_damaged) ?: store_publish(fd, temporary, path);

	if (status)
		unlink(temporary);
	return status;
}

int store_seal(const char *log_path, struct error *err)
{
	g_autofree char *path = store_sealed_path(log_path);
	cleanup(close_fd) int fd = open(log_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct log_reader log = { 0 };
	bool is_damaged = false;
	int status = fd < 0 ? -errno : log_read_header(fd, &log);

	if (status && status != -EBADMSG)
		return fail(err, status, "cannot read %s: %s; leave it in place while recording",
			    log_path, strerror(-status));
	if (!status)
		status = log.version == STORE_FORMAT_VERSION ? seal_into(path, &log, &is_damaged)
							     : -EBADMSG;
	if (status == -EBADMSG)
		return fail(err, status, "%s is damaged; record again", log_path);
	if (status)
		return fail(err, status,
			    "cannot write %s: %s; its log stays readable; next time, %s", path,
			    strerror(-status), store_cure_for(status));
	/* What follows the damage is in the log alone. */
	if (!is_damaged)
		unlink(log_path);
	return 0;
}
