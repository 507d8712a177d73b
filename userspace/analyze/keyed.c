#include "analyze/keyed.h"

#include <stdint.h>
#include <string.h>

/* GLib's callbacks take no context, so the size of the key lies just before each entry. */
struct slot {
	size_t key_size;
	unsigned char entry[];
};

static guint hash_slot(const void *pointer)
{
	const struct slot *slot = pointer;
	uint64_t hash = 0, word;

	for (size_t at = 0; at < slot->key_size; at += sizeof(word)) {
		memcpy(&word, slot->entry + at, sizeof(word));
		hash = (hash ^ word ^ hash >> 29) * UINT64_C(0x9e3779b97f4a7c15);
	}
	return hash >> 32;
}

static gboolean slots_equal(const void *a, const void *b)
{
	const struct slot *first = a, *second = b;

	return !memcmp(first->entry, second->entry, first->key_size);
}

struct keyed *keyed_new_sized(size_t key_size, size_t entry_size)
{
	struct keyed *set = g_new(struct keyed, 1);

	g_assert(key_size <= KEYED_MAX_KEY_SIZE && key_size % sizeof(uint64_t) == 0);
	*set = (struct keyed){
		.entries = g_ptr_array_new(),
		.index = g_hash_table_new_full(hash_slot, slots_equal, g_free, NULL),
		.key_size = key_size,
		.entry_size = entry_size,
	};
	return set;
}

void keyed_free(struct keyed *set)
{
	if (!set)
		return;
	g_hash_table_unref(set->index);
	g_ptr_array_unref(set->entries);
	g_free(set);
}

void *keyed_get(struct keyed *set, const void *key)
{
	union {
		struct slot slot;
		unsigned char room[sizeof(struct slot) + KEYED_MAX_KEY_SIZE];
	} wanted;

	wanted.slot.key_size = set->key_size;
	memcpy(wanted.slot.entry, key, set->key_size);

	struct slot *slot = g_hash_table_lookup(set->index, &wanted);

	if (!slot) {
		slot = g_malloc0(sizeof(*slot) + set->entry_size);
		memcpy(slot, &wanted, sizeof(*slot) + set->key_size);
		g_hash_table_add(set->index, slot);
		g_ptr_array_add(set->entries, slot->entry);
	}
	return slot->entry;
}
