/* keyed.h - a set of structs that are found by their first bytes: SQL's GROUP BY, in memory. */
#pragma once

#include <glib.h>
#include <stddef.h>

struct keyed {
	GPtrArray *entries; /* in the order of their arrival, until the caller sorts them */
	struct keyed_slot *slots;
	size_t slot_count; /* a power of 2 */
	size_t used_slots;
	size_t key_size, entry_size;
};

/* The key is the members before first_value, which must be 8 bytes each: padding would count. */
#define keyed_new(type, first_value) keyed_new_sized(offsetof(type, first_value), sizeof(type))
struct keyed *keyed_new_sized(size_t key_size, size_t entry_size);
void keyed_free(struct keyed *set);

/* The entry that starts like key. A new one is zero after its key. Entries never move. */
void *keyed_get(struct keyed *set, const void *key);

typedef struct keyed keyed_set;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(keyed_set, keyed_free)
