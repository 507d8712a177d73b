/*
 * address_space.h - a process's executable mappings at one moment.
 *
 * A space never changes while it is shared, so a forked child or a waiting stack walk can keep
 * one at no cost. The kernel reports no unmapping: a mapping stays until another takes its place,
 * which does no harm, since no code runs there in between.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

struct binary;

struct mapping {
	uint64_t start, end, file_offset;
	struct binary *binary;
	uint32_t serial;
	uint64_t mapped_ns;
	/* Walkers are not told of it before this time, since its address keeps changing hands. */
	uint64_t settled_ns;
};

struct address_space {
	unsigned int references;
	GArray *mappings; /* sorted, and none overlaps another */
};

struct address_space *address_space_new(void);
struct address_space *address_space_ref(struct address_space *space);
void address_space_unref(struct address_space *space);

/* Lays mapping over *space, which is first replaced by a copy if it is shared. */
void address_space_map(struct address_space **space, struct mapping mapping);

const struct mapping *address_space_find(const struct address_space *space, uint64_t address);

static inline const struct mapping *address_space_at(const struct address_space *space, size_t i)
{
	return &g_array_index(space->mappings, struct mapping, i);
}

static inline uint64_t mapping_file_offset(const struct mapping *mapping, uint64_t address)
{
	return address - mapping->start + mapping->file_offset;
}
