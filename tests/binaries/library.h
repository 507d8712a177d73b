/* library.h - code that lies in one file and is compiled as part of another. */
#pragma once

/* Only GCC builds this, but the linter is Clang, which does not know noipa. */
#pragma GCC diagnostic ignored "-Wattributes"

/* Being the first function, it makes this file number 1 of the line table. */
__attribute__((noipa, unused)) static int from_header(int x)
{
	__asm__ volatile("in_header: nop"); /* in the header */
	return x * 13;
}

static inline __attribute__((always_inline)) int inner(int x)
{
	__asm__ volatile("in_inner: nop"); /* in inner */
	return x * 17;
}
