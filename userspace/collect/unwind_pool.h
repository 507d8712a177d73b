/*
 * unwind_pool.h - the words in which unwind tables and processes' mapping lists lie.
 *
 * BPF reads the pool in place. Agents get a read-only copy, made when the first one asks, with
 * everything at the same position.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "unwind_table.h"

struct unwind_pool;

/* words has room for UNWIND_POOL_WORDS and outlives the pool. */
struct unwind_pool *unwind_pool_new(uint64_t *words);
void unwind_pool_free(struct unwind_pool *pool);

const uint64_t *unwind_pool_words(const struct unwind_pool *pool);

/* Copies words in. Returns their position, or 0 if there is no room. */
uint32_t unwind_pool_add(struct unwind_pool *pool, const void *words, uint32_t count);

/* The room is used again only when no walker can still be reading it. */
void unwind_pool_remove(struct unwind_pool *pool, uint32_t position, uint32_t count);

/* A memfd, owned by the pool and sealed against writing and resizing; or a negative errno. */
int unwind_pool_share(struct unwind_pool *pool);
