/* text.h - make names that a profiled program chose safe to show. */
#pragma once

/*
 * Returns valid UTF-8 on one line, for g_free(). Bytes that are not UTF-8, control characters and
 * characters that reorder text or that XML forbids become \xNN, so distinct names stay distinct.
 */
char *text_printable(const char *text);
