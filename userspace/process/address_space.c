#include "process/address_space.h"

#include "base/clock.h"
#include "collect/binaries.h"

/*
 * Until the collector tells it otherwise, a walker reads a new library with the rows of the one
 * that was there before, and such stacks are cut. Where libraries swap fast, slices do better.
 */
#define UNSETTLED_LIFETIMES 4
#define UNSETTLED_MAX_NS (200 * NS_PER_MS)

static void release_mapping(void *mapping)
{
	binary_unref(((struct mapping *)mapping)->binary);
}

struct address_space *address_space_new(void)
{
	struct address_space *space = g_new(struct address_space, 1);

	space->references = 1;
	space->mappings = g_array_new(false, false, sizeof(struct mapping));
	g_array_set_clear_func(space->mappings, release_mapping);
	return space;
}

struct address_space *address_space_ref(struct address_space *space)
{
	space->references++;
	return space;
}

void address_space_unref(struct address_space *space)
{
	if (!space || --space->references)
		return;
	g_array_unref(space->mappings);
	g_free(space);
}

static void insert(struct address_space *space, size_t index, struct mapping mapping)
{
	binary_ref(mapping.binary);
	g_array_insert_val(space->mappings, index, mapping);
}

static struct address_space *make_private(struct address_space *shared)
{
	if (shared->references == 1)
		return shared;

	struct address_space *copy = address_space_new();

	for (size_t i = 0; i < shared->mappings->len; i++)
		insert(copy, i, *address_space_at(shared, i));
	address_space_unref(shared);
	return copy;
}

static size_t first_ending_after(const struct address_space *space, uint64_t address)
{
	size_t low = 0, high = space->mappings->len;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (address_space_at(space, middle)->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
	size_t index = first_ending_after(space, address);

	if (index == space->mappings->len || address_space_at(space, index)->start > address)
		return NULL;
	return address_space_at(space, index);
}

static bool is_same_code(const struct mapping *a, const struct mapping *b)
{
	return a->binary == b->binary && a->start - a->file_offset == b->start - b->file_offset;
}

/* Makes address the start of a mapping, if it is inside one. Returns the index of what follows. */
static size_t split_at(struct address_space *space, uint64_t address)
{
	size_t index = first_ending_after(space, address);

	if (index == space->mappings->len || address_space_at(space, index)->start >= address)
		return index;

	struct mapping *head = &g_array_index(space->mappings, struct mapping, index);
	struct mapping tail = *head;

	tail.file_offset = mapping_file_offset(head, address);
	tail.start = head->end = address;
	insert(space, index + 1, tail);
	return index + 1;
}

void address_space_map(struct address_space **space, struct mapping mapping)
{
	const struct mapping *there = address_space_find(*space, mapping.start);

	if (mapping.start >= mapping.end ||
	    (there && there->end >= mapping.end && is_same_code(there, &mapping)))
		return;
	*space = make_private(*space);

	size_t first = split_at(*space, mapping.start), end = split_at(*space, mapping.end);

	for (size_t i = first; i < end; i++) {
		const struct mapping *old = address_space_at(*space, i);
		uint64_t lifetime_ns = mapping.mapped_ns - MIN(old->mapped_ns, mapping.mapped_ns);

		if (old->binary != mapping.binary)
			mapping.settled_ns =
				mapping.mapped_ns +
				MIN(UNSETTLED_LIFETIMES * lifetime_ns, (uint64_t)UNSETTLED_MAX_NS);
	}
	insert(*space, end, mapping);
	if (end > first)
		g_array_remove_range((*space)->mappings, first, end - first);
}
