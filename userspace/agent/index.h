/* index.h - find things by a 64-bit key, with what libc has. The caller holds the lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Its entries come from malloc(), and each begins with its uint64_t key. Starts zeroed. */
struct index {
	void *root;
	size_t count;
};

void *index_find(const struct index *index, uint64_t key);
/* A zeroed entry of this size for a key that has none, or NULL if there is no memory. */
void *index_add(struct index *index, uint64_t key, size_t size);
/* These free the entries. */
void index_remove(struct index *index, void *entry);
void index_clear(struct index *index);

/* For keys. Nothing checks for collisions, which 64 well-mixed bits make negligible. */
static inline uint64_t hash_word(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return (hash ^ hash >> 32) + 1;
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size);

/*
 * For an index of texts: the one copy of this one, ended by NUL, which is kept for good. NULL if it
 * is new, and there is no memory or the index has count_max already.
 */
const char *index_keep_text(struct index *index, const char *text, size_t length, size_t count_max);
