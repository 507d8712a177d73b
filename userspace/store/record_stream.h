/* record_stream.h - the records of some processes in order of time, with few blocks in memory. */
#pragma once

#include <glib.h>
#include <sqlite3.h>

#include "store/rows.h"

#define METRIC_BIT(metric) (UINT32_C(1) << (metric))

struct record_stream;

/* processes holds int64_t ids, and metrics the bits of those wanted, none of them of memory. */
struct record_stream *record_stream_new(sqlite3 *db, const GArray *processes, uint32_t metrics);
void record_stream_free(struct record_stream *stream);

typedef struct record_stream owned_record_stream;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_record_stream, record_stream_free)

/* False at the end, and after a failure. Only a damaged store's times can run backwards. */
bool record_stream_next(struct record_stream *stream, struct record *record);

/* SQLite's result code. SQLITE_CORRUPT if a block could not be decoded. */
int record_stream_result(const struct record_stream *stream);
