#include "collect/timeline.h"

#include <glib.h>
#include <stdbool.h>

struct entry {
	uint64_t time_ns;
	event_handler *handler;
	void *context;
	uint32_t offset, size; /* in bytes; the offset also gives the order of arrival */
};

struct timeline {
	GArray *entries;
	GByteArray *bytes;
};

/* A burst's memory is given back; an ordinary round's is used again. */
#define KEPT_BYTES (4U << 20)

static struct timeline empty_timeline(void)
{
	return (struct timeline){ g_array_new(false, false, sizeof(struct entry)),
				  g_byte_array_new() };
}

static void release(struct timeline *timeline)
{
	g_array_unref(timeline->entries);
	g_byte_array_unref(timeline->bytes);
}

struct timeline *timeline_new(void)
{
	struct timeline *timeline = g_new(struct timeline, 1);

	*timeline = empty_timeline();
	return timeline;
}

void timeline_free(struct timeline *timeline)
{
	if (timeline)
		release(timeline);
	g_free(timeline);
}

void timeline_add(struct timeline *timeline, uint64_t time_ns, event_handler *handler,
		  void *context, const void *data, size_t size)
{
	struct entry entry = { time_ns, handler, context, timeline->bytes->len, size };

	g_array_append_val(timeline->entries, entry);
	if (size)
		g_byte_array_append(timeline->bytes, data, size);
	/* Never by nothing, so that no two entries have one offset. */
	g_byte_array_set_size(timeline->bytes, entry.offset + (size / 8 + 1) * 8);
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? -1 : 1;
	return a->offset < b->offset ? -1 : 1;
}

static void add_entries(struct timeline *to, const struct timeline *from, size_t first)
{
	for (size_t i = first; i < from->entries->len; i++) {
		const struct entry *entry = &g_array_index(from->entries, struct entry, i);

		timeline_add(to, entry->time_ns, entry->handler, entry->context,
			     from->bytes->data + entry->offset, entry->size);
	}
}

void timeline_advance(struct timeline *timeline, uint64_t time_ns)
{
	struct timeline later = empty_timeline();
	size_t handled = 0;

	g_array_sort(timeline->entries, compare_entries);
	for (; handled < timeline->entries->len; handled++) {
		const struct entry *entry =
			&g_array_index(timeline->entries, struct entry, handled);

		if (entry->time_ns > time_ns)
			break;
		entry->handler(entry->context, timeline->bytes->data + entry->offset, entry->size);
	}
	add_entries(&later, timeline, handled);
	if (timeline->bytes->len > KEPT_BYTES) {
		release(timeline);
		*timeline = later;
		return;
	}
	g_array_set_size(timeline->entries, 0);
	g_byte_array_set_size(timeline->bytes, 0);
	add_entries(timeline, &later, 0);
	release(&later);
}
