/* row_batch.h - rows of any tables, coded column by column as the content of a segment. */
#pragma once

#include <glib.h>

#include "store/schema.h"

struct row_batch;

struct row_batch *row_batch_new(void);
void row_batch_free(struct row_batch *batch);

/* Copies row, which is that table's struct. */
void row_batch_add(struct row_batch *batch, enum table_id table, const void *row);

/* About how many bytes row_batch_encode() will append. */
size_t row_batch_size(const struct row_batch *batch);
void row_batch_encode(const struct row_batch *batch, GByteArray *out);

/* row lasts for the call. Anything but 0 ends the decoding, and is its result. */
typedef int row_handler(void *context, enum table_id table, const void *row);

/*
 * Calls handler, unless that is NULL, for each row. Unknown tables and columns are skipped, and
 * absent columns have no value. Returns -EBADMSG for malformed data.
 */
int row_batch_decode(const void *data, size_t size, row_handler *handler, void *context);
