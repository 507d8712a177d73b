#include "agent/index.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare_keys(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

void *index_find(const struct index *index, uint64_t key)
{
	void **node = tfind(&key, &index->root, compare_keys);

	return node ? *node : NULL;
}

void *index_add(struct index *index, uint64_t key, size_t size)
{
	uint64_t *entry = calloc(1, size);

	if (!entry)
		return NULL;
	*entry = key;
	if (!tsearch(entry, &index->root, compare_keys)) {
		free(entry);
		return NULL;
	}
	index->count++;
	return entry;
}

void index_remove(struct index *index, void *entry)
{
	tdelete(entry, &index->root, compare_keys);
	index->count--;
	free(entry);
}

void index_clear(struct index *index)
{
	tdestroy(index->root, free);
	*index = (struct index){ 0 };
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
	const char *next = bytes;
	uint64_t word;

	hash = hash_word(hash, size);
	for (; size >= sizeof(word); size -= sizeof(word), next += sizeof(word)) {
		memcpy(&word, next, sizeof(word));
		hash = hash_word(hash, word);
	}
	word = 0;
	memcpy(&word, next, size);
	return hash_word(hash, word);
}

const char *index_keep_text(struct index *index, const char *text, size_t length, size_t count_max)
{
	uint64_t key = hash_bytes(0, text, length);
	struct {
		uint64_t key;
		char text[];
	} *kept = index_find(index, key);

	if (!kept && index->count < count_max &&
	    (kept = index_add(index, key, sizeof(*kept) + length + 1)))
		memcpy(kept->text, text, length);
	return kept ? kept->text : NULL;
}
