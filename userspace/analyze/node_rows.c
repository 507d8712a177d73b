#include "analyze/node_rows.h"

#include "analyze/job.h"
#include "base/cleanup.h"
#include "base/progress.h"
#include "store/overview.h"

static const struct source {
	enum table_id table;
	size_t array;
} sources[] = {
	{ TABLE_RUN, offsetof(struct node_rows, run) },
	{ TABLE_PROCESSES, offsetof(struct node_rows, processes) },
	{ TABLE_THREADS, offsetof(struct node_rows, threads) },
	{ TABLE_MODULES, offsetof(struct node_rows, modules) },
	{ TABLE_FUNCTIONS, offsetof(struct node_rows, functions) },
	{ TABLE_LOCATIONS, offsetof(struct node_rows, locations) },
	{ TABLE_SOURCE_FILES, offsetof(struct node_rows, source_files) },
	{ TABLE_SOURCE_LINES, offsetof(struct node_rows, source_lines) },
	{ TABLE_GPU_OPERATIONS, offsetof(struct node_rows, gpu_operations) },
	{ TABLE_STACKS, offsetof(struct node_rows, stacks) },
	{ TABLE_LOSSES, offsetof(struct node_rows, losses) },
	{ TABLE_NOTES, offsetof(struct node_rows, notes) },
	{ TABLE_TOTALS, offsetof(struct node_rows, totals) },
	{ TABLE_GAPS, offsetof(struct node_rows, gaps) },
	{ TABLE_ANCHORS, offsetof(struct node_rows, anchors) },
	{ TABLE_NODE, offsetof(struct node_rows, node) },
	{ TABLE_USERS, offsetof(struct node_rows, users) },
	{ TABLE_DEVICES, offsetof(struct node_rows, devices) },
	{ TABLE_DEVICE_READINGS, offsetof(struct node_rows, device_readings) },
	{ TABLE_DEVICE_USES, offsetof(struct node_rows, device_uses) },
	{ TABLE_PROCESS_MEMORY, offsetof(struct node_rows, process_memory) },
	{ TABLE_RESIDENT_SIZES, offsetof(struct node_rows, resident_sizes) },
	{ TABLE_ALLOTMENTS, offsetof(struct node_rows, allotments) },
	{ TABLE_GPU_ACTIVITY, offsetof(struct node_rows, gpu_activity) },
	{ TABLE_GPU_IDLE, offsetof(struct node_rows, gpu_idle) },
};

static GArray **array_of(struct node_rows *rows, const struct source *source)
{
	return (GArray **)((char *)rows + source->array);
}

struct candidate {
	const char *job, *world;
	int64_t rank;
	uint64_t peak_bytes; /* the sum over its processes, which bounds that of all at once */
	bool is_followed;
};

static struct candidate *candidate_of(struct keyed *candidates, const struct process_row *row)
{
	if (!row || rank_number_of(row) == NO_RANK || row->world_size <= LARGE_WORLD_ABOVE)
		return NULL;
	return keyed_get(
		candidates,
		&(struct candidate){ .job = row->job, .world = row->world, .rank = row->rank });
}

/* Of large worlds, follows the node's largest rank and those that were killed for memory. */
static void skip_memory(struct node_rows *rows)
{
	g_autoptr(keyed_set) candidates = keyed_new(struct candidate, peak_bytes);
	struct candidate *largest = NULL;

	for_each_row (const struct process_memory_row, row, rows->process_memory) {
		struct candidate *own =
			candidate_of(candidates, row_find(rows->processes, row->process));

		if (!own)
			continue;
		add_to(&own->peak_bytes, amount(row->peak_rss_bytes));
		own->is_followed |= row->was_oom_killed > 0;
		largest = !largest || own->peak_bytes > largest->peak_bytes ? own : largest;
	}
	if (largest)
		largest->is_followed = true;
	for (guint i = 0; i < rows->processes->len; i++) {
		const struct candidate *own = candidate_of(
			candidates, &g_array_index(rows->processes, struct process_row, i));

		rows->is_memory_skipped[i] = own && !own->is_followed;
	}
}

static bool decode_memory_records(struct node_rows *rows, const GArray *blocks)
{
	for_each_row (const struct block_row, block, blocks) {
		gssize process = row_index(rows->processes, block->process);

		if (process != NO_ROW && rows->is_memory_skipped[process])
			continue;
		progress_report("reading the profile", 0, 0);
		if (store_decode_block(block->data.data, block->data.size, rows->memory_records,
				       NULL))
			return false;
	}
	return true;
}

int node_rows_read(struct node_rows *rows, const struct store_file *file,
		   const struct profile *profile, struct error *err)
{
	cleanup(store_contents_release) struct store_contents contents = { 0 };
	int code = (profile->is_overview ? store_contents_skim : store_contents_read)(
		file, profile->texts, &contents, err);

	if (code)
		return code;
	for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
		*array_of(rows, &sources[i]) = g_steal_pointer(&contents.tables[sources[i].table]);
	rows->memory_records = g_array_new(false, false, sizeof(struct record));
	rows->is_memory_skipped = g_new0(bool, rows->processes->len + 1);
	if (profile->may_skip_memory)
		skip_memory(rows);
	return decode_memory_records(rows, contents.tables[TABLE_BLOCKS])
		       ? 0
		       : store_fail_in_table(err, file->path, TABLE_BLOCKS);
}

void node_rows_release(struct node_rows *rows)
{
	for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
		g_clear_pointer(array_of(rows, &sources[i]), g_array_unref);
	g_clear_pointer(&rows->memory_records, g_array_unref);
	g_clear_pointer(&rows->is_memory_skipped, g_free);
}
