/*
 * cursor.h - read untrusted little-endian bytes.
 *
 * A read past the end gives 0 and marks the cursor as failed, so a parser can check once, after a
 * run of reads.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
	if (!bytes)
		return (struct cursor){ .failed = true };
	return (struct cursor){ bytes, (const uint8_t *)bytes + size, false };
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->end - cursor->at;
}

static inline void cursor_fail(struct cursor *cursor)
{
	cursor->at = cursor->end;
	cursor->failed = true;
}

/* Moves past size bytes, and returns a cursor over them. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
	if (cursor->failed || size > cursor_left(cursor)) {
		cursor_fail(cursor);
		return cursor_over(NULL, 0);
	}
	cursor->at += size;
	return cursor_over(cursor->at - size, size);
}

/* The bytes from offset on. */
static inline struct cursor cursor_from(struct cursor cursor, uint64_t offset)
{
	cursor_take(&cursor, offset);
	return cursor;
}

static inline bool cursor_read(struct cursor *cursor, void *out, size_t size)
{
	struct cursor taken = cursor_take(cursor, size);

	if (taken.failed)
		memset(out, 0, size);
	else
		memcpy(out, taken.at, size);
	return !taken.failed;
}

/* size is 1 to 8. */
static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size)
{
	uint64_t value = 0;

	cursor_read(cursor, &value, size);
	return value;
}

static inline int64_t cursor_signed(struct cursor *cursor, size_t size)
{
	size_t spare_bits = 64 - 8 * size;

	return (int64_t)(cursor_unsigned(cursor, size) << spare_bits) >> spare_bits;
}

static inline uint8_t cursor_byte(struct cursor *cursor)
{
	return cursor_unsigned(cursor, 1);
}

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64; shift += 7) {
		uint8_t byte = cursor_byte(cursor);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		if (is_signed && (byte & 0x40) && shift + 7 < 64)
			value |= UINT64_MAX << (shift + 7);
		return value;
	}
	cursor_fail(cursor);
	return 0;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
	return cursor_leb128(cursor, false);
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
	return (int64_t)cursor_leb128(cursor, true);
}

/* NULL if no NUL ends it. */
static inline const char *cursor_string(struct cursor *cursor)
{
	const uint8_t *nul = cursor->failed ? NULL : memchr(cursor->at, 0, cursor_left(cursor));

	if (!nul) {
		cursor_fail(cursor);
		return NULL;
	}
	return (const char *)cursor_take(cursor, nul + 1 - cursor->at).at;
}

/* Moves past bytes if they come next. */
static inline bool cursor_accept(struct cursor *cursor, const void *bytes, size_t size)
{
	if (cursor->failed || size > cursor_left(cursor) || memcmp(cursor->at, bytes, size) != 0)
		return false;
	cursor->at += size;
	return true;
}

/* The two arguments that stand for the bytes of a string literal. */
#define BYTES(literal) literal, (sizeof(literal) - 1)
