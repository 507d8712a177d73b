/*
 * id_map.h - a map from 64-bit keys to ids, which are never 0.
 *
 * Every frame of every sample takes two lookups. GHashTable calls through two function pointers
 * and touches three arrays for each; this touches one cache line.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct id_slot {
	uint64_t key;
	uint32_t id;
} __attribute__((packed));

/* All zeros is an empty map. */
struct id_map {
	struct id_slot *slots;
	size_t count;
	unsigned int bits;
};

void id_map_add(struct id_map *map, uint64_t new_key, uint32_t id);
void id_map_release(struct id_map *map);

/* Drops the entries whose ids is_kept refuses. */
void id_map_filter(struct id_map *map, bool (*is_kept)(uint32_t id, void *context), void *context);

/* The slot that holds key, or the empty one where it belongs. */
static inline struct id_slot *id_map_slot(const struct id_map *map, uint64_t key)
{
	size_t mask = ((size_t)1 << map->bits) - 1;
	size_t index = (key ^ key >> 29) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - map->bits);

	while (map->slots[index].id && map->slots[index].key != key)
		index = (index + 1) & mask;
	return &map->slots[index];
}

/* 0 if key is not there. */
static inline uint32_t id_map_find(const struct id_map *map, uint64_t key)
{
	return map->slots ? id_map_slot(map, key)->id : 0;
}
