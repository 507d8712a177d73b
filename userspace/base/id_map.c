#include "base/id_map.h"

#include <glib.h>

#define FIRST_BITS 4

static void grow(struct id_map *map)
{
	struct id_map old = *map;

	map->bits = old.slots ? old.bits + 1 : FIRST_BITS;
	map->slots = g_new0(struct id_slot, (size_t)1 << map->bits);
	for (size_t i = 0; old.slots && i < (size_t)1 << old.bits; i++)
		if (old.slots[i].id)
			*id_map_slot(map, old.slots[i].key) = old.slots[i];
	g_free(old.slots);
}

void id_map_add(struct id_map *map, uint64_t new_key, uint32_t id)
{
	if (!map->slots || map->count >= ((size_t)3 << map->bits) / 4)
		grow(map);
	*id_map_slot(map, new_key) = (struct id_slot){ new_key, id };
	map->count++;
}

void id_map_release(struct id_map *map)
{
	g_free(map->slots);
	*map = (struct id_map){ 0 };
}

void id_map_filter(struct id_map *map, bool (*is_kept)(uint32_t id, void *context), void *context)
{
	struct id_map kept = { 0 };

	for (size_t i = 0; map->slots && i < (size_t)1 << map->bits; i++)
		if (map->slots[i].id && is_kept(map->slots[i].id, context))
			id_map_add(&kept, map->slots[i].key, map->slots[i].id);
	id_map_release(map);
	*map = kept;
}
