/* attributes.h - read the small text files of sysfs and procfs. Any of them may fail alone. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define NOT_MEASURED INT64_MIN

/* The text without the white space around it, for g_free(). NULL sets errno. */
char *attribute_text(const char *path_format, ...) G_GNUC_PRINTF(1, 2);

/* NOT_MEASURED unless the file holds one number and nothing else. */
int64_t attribute_number(const char *path_format, ...) G_GNUC_PRINTF(1, 2);

/* The last part of where a symbolic link leads, for g_free(), or NULL. */
char *attribute_link_name(const char *path_format, ...) G_GNUC_PRINTF(1, 2);

/* The names in a directory that begin with prefix, sorted, for g_strfreev(). Never NULL. */
char **attribute_names(const char *prefix, const char *path_format, ...) G_GNUC_PRINTF(2, 3);

/*
 * Parses a decimal or 0x number at the start of text, and sets *end to what follows it. With end
 * NULL, nothing may follow. No counter reaches 2^62: one that does has run below zero.
 */
int64_t measured_parse(const char *text, const char **end);

/* NOT_MEASURED if either is, or if the result is too large. */
int64_t measured_sum(int64_t a, int64_t b);
int64_t measured_product(int64_t a, int64_t b);

/* Rounds to the nearest. */
int64_t measured_quotient(int64_t value, int64_t divisor);

/* What follows key and white space on the first line that begins so, for g_free(), or NULL. */
char *value_of_key(const char *text, const char *key);
