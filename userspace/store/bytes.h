/* bytes.h - the variable-length integers and byte strings that rows and records are coded in. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define VARINT_MAX_SIZE 10

/* Bytes that anyone may have written. Reading past the end gives zeroes, and sets failed. */
struct cursor {
	const uint8_t *next;
	size_t left;
	bool failed;
};

/* Seven bits a byte, lowest first. Returns the end of what it wrote. */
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

static inline uint64_t varint_read(struct cursor *in)
{
	uint64_t value = 0;

	for (int shift = 0; shift < 64 && in->left; shift += 7) {
		uint8_t byte = *in->next++;

		in->left--;
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	in->failed = true;
	return 0;
}

/* Splits off the next size bytes. */
static inline struct cursor cursor_take(struct cursor *in, uint64_t size)
{
	struct cursor part = { .next = in->next, .left = size };

	if (size > in->left) {
		in->failed = true;
		return (struct cursor){ .failed = true };
	}
	in->next += size;
	in->left -= size;
	return part;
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
