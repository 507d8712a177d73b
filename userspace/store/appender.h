/*
 * appender.h - the thread that encodes segments and appends them to a log, in order.
 *
 * It never drops one: what the disk refuses is tried again with the next. Whoever fills the queue
 * keeps it bounded, by asking for its weight.
 */
#pragma once

#include <stdbool.h>

#include "store/segment.h"

struct appender;

/*
 * Writes the header and first to the empty file fd, then starts the thread. Takes first, and on
 * success fd. Returns 0 or a negative errno.
 */
int appender_start(int fd, struct segment *first, struct appender **appender);

/* Takes segment. */
void appender_add(struct appender *appender, struct segment *segment);

void appender_sync_every(struct appender *appender, unsigned int seconds);

/* The sum of segment_weight() over what is not yet on the disk. Cheap enough for every record. */
size_t appender_weight(const struct appender *appender);

/* 0, the negative errno of the last attempt, or -ETIMEDOUT while the disk does not answer. */
int appender_trouble(struct appender *appender);

/* Makes a last attempt, frees the appender and returns its trouble. */
int appender_finish(struct appender *appender);
