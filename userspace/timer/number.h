/* number.h - strtoull() has another name in newer versions of glibc, which older ones lack. */
#pragma once

#include <stdint.h>

/* Skips blanks. 0 if no digit follows. */
static inline uint64_t number_at(const char *text)
{
	uint64_t number = 0;

	while (*text == ' ' || *text == '\t')
		text++;
	for (; *text >= '0' && *text <= '9'; text++)
		number = 10 * number + (*text - '0');
	return number;
}
