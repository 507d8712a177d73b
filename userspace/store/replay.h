/* replay.h - make a store out of a log, and say in it what the log lacks. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

#include "store/log.h"

/*
 * Fills the empty db with what log has left to read, up to any damage, which *is_damaged tells of.
 * Returns 0, -EBADMSG if nothing of use is left, or the negative errno of the disk.
 */
int replay_log(struct log_reader *log, sqlite3 *db, bool *is_damaged);
