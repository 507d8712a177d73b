/*
 * windows.h - one endless recording, written as a store for each stretch of time.
 *
 * A window stays open for a while after the next has begun, for samples whose stacks or names come
 * late. Each record goes to exactly one.
 */
#pragma once

#include "history/live.h"

struct windows;

/*
 * run is the pattern of each window's, and must outlast them. Without a directory nothing is
 * written. last_end_ns is the real time at which the history there ends, or 0.
 */
struct windows *windows_new(const char *directory, const struct run_row *run, int64_t last_end_ns);
/* Closes both windows. */
void windows_free(struct windows *windows);

/* These last as long as the windows do. */
struct store_writer *windows_store(const struct windows *windows);
struct row_cache *windows_rows(const struct windows *windows);
struct live *windows_live(const struct windows *windows);

/* If the new window cannot be opened, its time becomes a gap, and err says why. */
int windows_turn(struct windows *windows, uint64_t time_ns, struct error *err);
int windows_close_previous(struct windows *windows, struct error *err);

/* False while the disk refuses or does not answer. */
bool windows_are_written(const struct windows *windows);
bool windows_have_new_trouble(struct windows *windows, struct error *err);

/* The run id of the oldest window that is still open, or NULL. */
const char *windows_oldest_open(const struct windows *windows);
