/* log.h - the layout of a log: a header, then checksummed segments. docs/store.md has the bytes. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define LOG_MAGIC "rankflame log\n\0" /* 16 bytes, with the final NUL */
#define LOG_HEADER_SIZE 64
#define LOG_SEGMENT_HEADER_SIZE 8

/* What could not be appended. Its place in the header needs no more room on a full disk. */
struct log_shortfall {
	uint64_t log_size; /* it is out of date once the log has grown past this */
	uint64_t start_ns;
	uint64_t samples, gpu_events;
	uint32_t error_number; /* 0 if nothing is missing */
};

/* These return 0 or a negative errno. */
int log_write_header(int fd);
int log_write_shortfall(int fd, const struct log_shortfall *shortfall);
int log_write_at(int fd, const void *data, size_t size, uint64_t offset);

/* The bytes to append for this content. */
GBytes *log_frame_segment(const void *content, size_t size);

struct log_reader {
	int fd;
	uint64_t size, offset;
	uint32_t version;
	struct log_shortfall shortfall;
};

/* -EBADMSG if there is no whole header. It is for the caller to check the version. */
int log_read_header(int fd, struct log_reader *reader);

/*
 * Gives the next segment's content, for g_free(), and returns 1. Returns 0 at the end, -EBADMSG at
 * a torn or damaged segment, and another negative errno if reading fails.
 */
int log_read_segment(struct log_reader *reader, void **content, size_t *size);
