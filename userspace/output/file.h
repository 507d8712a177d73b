/* file.h - write a file so that it is whole or untouched, and so that every failure is reported. */
#pragma once

#include <stdio.h>

#include "base/error.h"

typedef void file_filler(const void *subject, FILE *out);

/* Fills a new file in the directory dir_fd and renames it to name. shown is its path, for err. */
int file_replace(int dir_fd, const char *name, const char *shown, file_filler *fill,
		 const void *subject, struct error *err);

/* Writes where a user asked: NULL and "-" are standard output, and devices and links are kept. */
int file_write(const char *path, file_filler *fill, const void *subject, struct error *err);

/* Sets err from a negative errno, with the cure that fits it. */
int fail_to_write(struct error *err, int code, const char *shown);
