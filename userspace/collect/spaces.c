#include "collect/spaces.h"

#include <string.h>

#include "collect/binaries.h"

#define MAPPINGS_MAX ((1U << UNWIND_MAPPING_BITS) - 1)

struct unwind_mapping spaces_describe(const struct mapping *mapping)
{
	/* Tables stop at 4 GiB into a file. Past that, an offset must not wrap round to them. */
	bool is_in_reach = mapping_file_offset(mapping, mapping->end) <= UINT32_MAX;

	return (struct unwind_mapping){
		.start = mapping->start,
		.length = MIN(mapping->end - mapping->start, UINT32_MAX),
		.file_offset = mapping->file_offset,
		.serial = mapping->serial,
		.table = is_in_reach ? mapping->binary->table : (struct unwind_table_ref){ 0 },
	};
}

/* Most of a process's libraries are never sampled. Leaving them out keeps the search short. */
static void list_mappings(struct process *process, uint64_t time_ns, GArray *list)
{
	process->republish_ns = UINT64_MAX;
	if (process->forget_ns)
		return;
	for (size_t i = 0; i < process->space->mappings->len && list->len < MAPPINGS_MAX; i++) {
		const struct mapping *mapping = address_space_at(process->space, i);

		/* The stepper's search needs addresses below 2^63, which [vsyscall] is not. */
		if (mapping->binary->table_state != TABLE_SETTLED || mapping->end > INT64_MAX)
			continue;
		if (mapping->settled_ns > time_ns) {
			process->republish_ns = MIN(process->republish_ns, mapping->settled_ns);
			continue;
		}

		struct unwind_mapping described = spaces_describe(mapping);

		g_array_append_val(list, described);
	}
}

static void replace_list(struct unwind_pool *pool, union unwind_space *published,
			 const GArray *list)
{
	if (list->len == published->mapping_count &&
	    (!list->len || !memcmp(list->data, unwind_pool_words(pool) + published->position,
				   list->len * sizeof(struct unwind_mapping))))
		return;
	unwind_pool_remove(pool, published->position,
			   published->mapping_count * UNWIND_MAPPING_WORDS);
	published->position = unwind_pool_add(pool, list->data, list->len * UNWIND_MAPPING_WORDS);
	published->mapping_count = published->position ? list->len : 0;
}

bool spaces_publish(struct recording *recording, uint64_t time_ns)
{
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct unwind_mapping));
	const GPtrArray *current = recording->processes->current;
	bool has_new_tables = recording->tables_published != recording->binaries->tables_settled;
	bool has_news = false;

	recording->tables_published = recording->binaries->tables_settled;
	for (size_t i = 0; i < current->len; i++) {
		struct process *process = current->pdata[i];

		if (!has_new_tables && process->republish_ns > time_ns)
			continue;
		g_array_set_size(list, 0);
		list_mappings(process, time_ns, list);
		replace_list(recording->pool, &process->published, list);
		has_news = true;
	}
	return has_news;
}
