#include "analyze/memory_rows.h"

#include <string.h>

#define GROWTH_MIN_BYTES (1U << 20)

static const char heap[] = "heap", device[] = "device";
static const char *const kind_names[MEMORY_KIND_COUNT] = {
	[MEMORY_MAPPED] = "mapped",	  [MEMORY_HEAP] = heap,
	[MEMORY_HEAP_SAMPLED] = heap,	  [MEMORY_RESIDENT] = "resident",
	[MEMORY_RUNTIME_BUFFER] = device, [MEMORY_DRIVER_BUFFER] = device,
};

static void add_use(struct keyed *rows, const struct rank_memory *memory,
		    const struct memory_use *use)
{
	struct memory_row *row =
		keyed_get(rows, &(struct memory_row){ .kind = kind_names[use->kind],
						      .function = use->site.function,
						      .location = use->site.location });
	bool is_cut = row->kind == heap && memory->is_heap_cut;

	add_to(&row->peak_bytes, use->peak_bytes);
	add_to(&row->live_bytes, use->live_bytes);
	add_to(&row->allocated_bytes, use->allocated_bytes);
	for (int i = 0; i < GROWTH_MARKS; i++)
		add_to(&row->marked_bytes[i], use->marked_bytes[i]);
	if (!row->largest || use->peak_bytes > row->largest->peak_bytes)
		row->largest = use;
	row->pool = pool_of(use->kind);
	row->is_estimated |= use->kind == MEMORY_HEAP_SAMPLED || use->kind == MEMORY_RESIDENT ||
			     memory->has_losses || is_cut;
	row->has_allocated_bytes =
		strcmp(row->function->name, UNATTRIBUTED_NAME) != 0 || row->location;
	row->has_live_bytes = row->has_allocated_bytes && !is_cut;
}

static int compare_rows(const void *a, const void *b)
{
	const struct memory_row *first = *(void *const *)a, *second = *(void *const *)b;

	return COMPARE(first->pool, second->pool) ?: COMPARE(second->peak_bytes, first->peak_bytes) ?: COMPARE(second->allocated_bytes, first->allocated_bytes);
}

struct keyed *memory_rows_of(const struct rank *rank)
{
	struct keyed *rows = keyed_new(struct memory_row, peak_bytes);

	for_each_use (use, rank)
		add_use(rows, &rank->memory, use);
	g_ptr_array_sort(rows->entries, compare_rows);
	return rows;
}

bool memory_row_grows(const struct memory_row *row)
{
	const uint64_t *marks = row->marked_bytes;
	uint64_t last = marks[GROWTH_MARKS - 1];

	for (int i = 1; i < GROWTH_MARKS; i++)
		if (marks[i] <= marks[i - 1])
			return false;
	return row->has_live_bytes && last - marks[0] >= MAX(GROWTH_MIN_BYTES, last / 3);
}
