/*
 * timeline.h - merge the events of all sources by time.
 *
 * The loop reads the clock, drains every source, and handles only the events from before that
 * reading. Whatever caused such an event was published before it happened, and so has been drained
 * too: a sample is never handled before the mmap of its code, nor that before the fork.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* data is aligned to 8 bytes and lasts for the call. */
typedef void event_handler(void *context, const void *data, size_t size);

struct timeline;

struct timeline *timeline_new(void);
void timeline_free(struct timeline *timeline);

/* Copies data. Events of equal time keep their order. Not for handlers to call. */
void timeline_add(struct timeline *timeline, uint64_t time_ns, event_handler *handler,
		  void *context, const void *data, size_t size);

/* Handles the events up to time_ns, in order, and keeps the rest. */
void timeline_advance(struct timeline *timeline, uint64_t time_ns);
