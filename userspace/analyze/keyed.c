/* keyed.c - an open hash table. GHashTable's callbacks were much of a large summary's time. */
#include "analyze/keyed.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define FIRST_SLOT_COUNT 16

struct keyed_slot {
	uint64_t hash;
	void *entry; /* NULL if the slot is free */
};

static uint64_t word_at(const void *key, size_t at)
{
	uint64_t word;

	memcpy(&word, (const char *)key + at, sizeof(word));
	return word;
}

static uint64_t hash_key(const void *key, size_t size)
{
	uint64_t hash = 0;

	for (size_t at = 0; at < size; at += sizeof(uint64_t))
		hash = (hash ^ word_at(key, at) ^ hash >> 29) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

static bool keys_equal(const void *first, const void *second, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof(uint64_t))
		if (word_at(first, at) != word_at(second, at))
			return false;
	return true;
}

/* The one that holds key, or the free one where it belongs. */
static struct keyed_slot *slot_for(const struct keyed *set, const void *key, uint64_t hash)
{
	for (size_t at = hash;; at++) {
		struct keyed_slot *slot = &set->slots[at & (set->slot_count - 1)];

		if (!slot->entry ||
		    (slot->hash == hash && keys_equal(slot->entry, key, set->key_size)))
			return slot;
	}
}

static void grow(struct keyed *set)
{
	g_autofree struct keyed_slot *old = set->slots;
	size_t old_count = set->slot_count;

	set->slot_count *= 2;
	set->slots = g_new0(struct keyed_slot, set->slot_count);
	for (size_t i = 0; i < old_count; i++)
		if (old[i].entry)
			*slot_for(set, old[i].entry, old[i].hash) = old[i];
}

struct keyed *keyed_new_sized(size_t key_size, size_t entry_size)
{
	struct keyed *set = g_new(struct keyed, 1);

	g_assert(key_size % sizeof(uint64_t) == 0);
	*set = (struct keyed){
		.entries = g_ptr_array_new(),
		.slots = g_new0(struct keyed_slot, FIRST_SLOT_COUNT),
		.slot_count = FIRST_SLOT_COUNT,
		.key_size = key_size,
		.entry_size = entry_size,
	};
	return set;
}

void keyed_free(struct keyed *set)
{
	if (!set)
		return;
	for (size_t i = 0; i < set->slot_count; i++)
		g_free(set->slots[i].entry);
	g_free(set->slots);
	g_ptr_array_unref(set->entries);
	g_free(set);
}

void *keyed_get(struct keyed *set, const void *key)
{
	uint64_t hash = hash_key(key, set->key_size);
	struct keyed_slot *slot = slot_for(set, key, hash);

	if (slot->entry)
		return slot->entry;

	void *entry = memcpy(g_malloc0(set->entry_size), key, set->key_size);

	*slot = (struct keyed_slot){ hash, entry };
	g_ptr_array_add(set->entries, entry);
	if (++set->used_slots > set->slot_count / 2)
		grow(set);
	return entry;
}
