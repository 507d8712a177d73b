/* block.h - records as a compressed block. reader.h declares the way back. */
#pragma once

#include <glib.h>

#include "store/rows.h"

#define BLOCK_MAX_RECORDS 65536

/* Appends a block of at most BLOCK_MAX_RECORDS. They compress best in order of time. */
void block_encode(const struct record *records, size_t count, GByteArray *out);
