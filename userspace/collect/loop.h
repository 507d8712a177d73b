/* loop.h - the collector's rounds: drain the sources, handle their events in order, commit. */
#pragma once

#include <stdbool.h>

#include "collect/source.h"

struct loop;

struct loop *loop_new(struct recording *recording);
/* Closes the sources too. */
void loop_free(struct loop *loop);

void loop_add_source(struct loop *loop, struct source *source);

/* Sleeps until a round is due, or deadline_ns, or until other_fd, which may be -1, is readable. */
void loop_wait(struct loop *loop, int other_fd, uint64_t deadline_ns);
void loop_round(struct loop *loop);

/* Between these two, and with no round, the store turns to a new window. The first gives its time.
 */
uint64_t loop_end_window(struct loop *loop);
void loop_begin_window(struct loop *loop, uint64_t time_ns);

/* Tells the sources that the next round is the last. */
void loop_stop(struct loop *loop);

/*
 * For when no more events will come: goes on finishing stacks and names, for a tenth of a second
 * at most. Returns how many files are left to read.
 */
unsigned int loop_settle(struct loop *loop);

/* Reports all that is still held, so that the store can be closed. */
void loop_end(struct loop *loop);
