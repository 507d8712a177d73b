/* text.h - handle texts that a profiled program chose. */
#pragma once

#include <stddef.h>

/*
 * Returns valid UTF-8 on one line, for g_free(). Bytes that are not UTF-8, control characters and
 * characters that reorder text or that XML forbids become \xNN, so distinct names stay distinct.
 */
char *text_printable(const char *text);

/* Splits arguments or variables as the kernel keeps them, for g_strfreev(). The last may be cut. */
char **text_split_at_nuls(const char *text, size_t size);
