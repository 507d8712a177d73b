/*
 * ring.h - read a BPF ring buffer up to a noted point.
 *
 * libbpf's reader stops at a record that another CPU is still writing, which would hold back the
 * finished ones behind it and break the timeline's order; and under a flood it never returns.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct ring {
	uint64_t *consumer;
	const uint64_t *producer;
	const char *data; /* mapped twice over, so that no record wraps */
	size_t size;
};

typedef void ring_reader(void *context, const void *record, size_t size);

/* Returns a negative errno on failure. */
int ring_map(struct ring *ring, int map_fd, size_t size);
/* Accepts a ring of zeros. */
void ring_unmap(struct ring *ring);

/* Reads every record that was begun before the call. */
void ring_drain(struct ring *ring, ring_reader *reader, void *context);
