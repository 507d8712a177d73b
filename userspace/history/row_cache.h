/*
 * row_cache.h - the rows that other rows and records refer to, kept from one window to the next.
 *
 * A window gets a row when something in it first refers to that row, and so stands alone. Ids are
 * never used again: one that was swept away reads as unknown, never as another's.
 */
#pragma once

#include "store/writer.h"

/* Two are open at most, and their serials follow one another, from 1. */
struct row_target {
	struct store_writer *writer; /* NULL if it is closed */
	uint32_t serial;
};

struct row_cache;

struct row_cache *row_cache_new(void);
void row_cache_free(struct row_cache *cache);

/* Whether rows of this table are kept. */
bool row_cache_takes(enum table_id table);

/* Copies the row, and updates those of the two targets that have it. */
void row_cache_put(struct row_cache *cache, enum table_id table, const void *row,
		   const struct row_target targets[2]);

/* NULL if it is not kept. Source lines and GPU operations cannot be found. */
const void *row_cache_find(const struct row_cache *cache, enum table_id table, int64_t id);

/* Makes sure that target has that row, with all that it refers to. */
void row_cache_send(struct row_cache *cache, enum table_id table, int64_t id,
		    const struct row_target *target);
/* Likewise, for what a row that is not kept refers to. */
void row_cache_send_referred(struct row_cache *cache, enum table_id table, const void *row,
			     const struct row_target *target);
/* The node, its users and its devices. */
void row_cache_send_standing(struct row_cache *cache, const struct row_target *target);

/* Saves a row, and what it refers to, from the next sweep. */
void row_cache_keep(struct row_cache *cache, enum table_id table, int64_t id);
/* Drops what was neither put, sent nor kept since the last sweep. */
void row_cache_sweep(struct row_cache *cache);

/* Whether half of some table's ids are used up. */
bool row_cache_is_worn(const struct row_cache *cache);
