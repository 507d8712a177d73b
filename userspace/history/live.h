/* live.h - add up records as they pass, from one snapshot to the next. */
#pragma once

#include "history/row_cache.h"
#include "history/snapshot.h"

struct live;

struct live *live_new(const struct row_cache *rows);
void live_free(struct live *live);

void live_add_row(struct live *live, enum table_id table, const void *row);
void live_add_record(struct live *live, uint32_t process, const struct record *record);

/* Puts a process into the next snapshot, even if it does nothing. */
void live_list(struct live *live, uint32_t process, bool is_alive);

/* Of all since the last one. What it says of the collector is left for the caller to fill in. */
struct snapshot *live_take_snapshot(struct live *live, int64_t time_ns);
