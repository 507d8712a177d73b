/* bytes.h - the variable-length integers that rows and records are coded in. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/cursor.h"

#define VARINT_MAX_SIZE 10

/* LEB128, as cursor_uleb() reads it. Returns the end of what it wrote. */
static inline uint8_t *varint_write(uint8_t *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = value | 0x80;
	*out++ = value;
	return out;
}

static inline void varint_append(GByteArray *out, uint64_t value)
{
	uint8_t bytes[VARINT_MAX_SIZE];

	g_byte_array_append(out, bytes, varint_write(bytes, value) - bytes);
}

/* Maps differences of 0, -1, 1, -2 to 0, 1, 2, 3, so that small ones stay short. */
static inline uint64_t zigzag(uint64_t difference)
{
	return (difference << 1) ^ -(difference >> 63);
}

static inline uint64_t unzigzag(uint64_t code)
{
	return (code >> 1) ^ -(code & 1);
}
