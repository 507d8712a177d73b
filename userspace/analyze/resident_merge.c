/* resident_merge.c - each rank's resident peak, and whether it was killed for it. */
#include <string.h>

#include "analyze/memory_merge.h"
#include "store/causes.h"

struct step {
	struct rank *rank;
	int64_t time_ns;
	uint64_t from, to; /* one process's own bytes */
};

static struct member *selected_member(const struct merged_node *merged, int64_t id)
{
	gssize index = row_index(merged->rows->processes, id);

	return index != NO_ROW && merged->members[index].rank ? &merged->members[index] : NULL;
}

static void merge_peak(const struct merged_node *merged, const struct process_memory_row *row)
{
	const struct member *member = selected_member(merged, row->process);
	struct rank_memory *memory = member ? &member->rank->memory : NULL;

	if (!memory)
		return;
	if (amount(row->peak_rss_bytes) > memory->peak_rss_bytes) {
		memory->peak_rss_bytes = row->peak_rss_bytes;
		memory->is_peak_earlier = row->is_peak_earlier > 0;
	}
	memory->is_heap_cut |= row->is_heap_cut > 0;

	const struct process_row *process = row_find(merged->rows->processes, row->process);

	/* The kernel also marks a process that is ending anyway, to hurry it. */
	if (row->was_oom_killed > 0 && process->exit_code == STORE_NONE && !memory->oom_victim) {
		memory->oom_victim = member;
		memory->limit_bytes = amount(row->limit_bytes);
	}
}

static void add_steps(GArray *steps, const struct member *member, const struct process_row *row)
{
	struct step step = { .rank = member->rank };

	for (size_t i = 0; i < member->size_count; i++) {
		const struct resident_size_row *size = &member->sizes[i];

		step.time_ns = size->time_ns;
		step.from = step.to;
		step.to = amount(size->bytes) -
			  MIN(amount(size->bytes), amount(size->inherited_bytes));
		g_array_append_val(steps, step);
	}
	step = (struct step){ member->rank, MAX(row->end_ns, step.time_ns), step.to, 0 };
	if (row->end_ns > 0)
		g_array_append_val(steps, step);
}

static int compare_steps(const void *a, const void *b)
{
	const struct step *first = a, *second = b;

	return COMPARE((uintptr_t)first->rank, (uintptr_t)second->rank)
		       ?: COMPARE(first->time_ns, second->time_ns);
}

static void find_totals(GArray *steps)
{
	uint64_t level = 0;

	g_array_sort(steps, compare_steps);
	for (guint i = 0; i < steps->len; i++) {
		const struct step *step = &g_array_index(steps, struct step, i);
		struct rank_memory *memory = &step->rank->memory;

		level = i && step[-1].rank == step->rank ? level - MIN(level, step->from) : 0;
		add_to(&level, step->to);
		memory->total_rss_bytes = MAX(memory->total_rss_bytes, level);
	}
}

static bool is_of_memory(const char *cause)
{
	static const enum loss losses[] = { LOSS_MEMORY_EVENTS, LOSS_MEMORY_UNTRACKED,
					    LOSS_MEMORY_NOT_WRITTEN };

	for (size_t i = 0; i < G_N_ELEMENTS(losses); i++)
		if (!g_strcmp0(cause, loss_cause(losses[i])->cause.name))
			return true;
	return false;
}

/* Returns whether there are any that may be any process's. */
static bool mark_losses(const struct merged_node *merged)
{
	const GArray *losses = merged->rows->losses;
	bool may_be_anyones = false;

	for (guint i = 0; i < losses->len; i++) {
		const struct loss_row *row = &g_array_index(losses, struct loss_row, i);
		const struct member *member = selected_member(merged, row->process);

		if (row->count <= 0 || !is_of_memory(row->cause))
			continue;
		may_be_anyones |= row->process <= 0;
		if (member)
			member->rank->memory.has_losses = true;
	}
	return may_be_anyones;
}

void merge_resident_sizes(const struct merged_node *merged)
{
	const struct node_rows *rows = merged->rows;
	GArray *sizes = rows->resident_sizes;
	size_t bytes = sizes->len * sizeof(struct resident_size_row);
	const struct resident_size_row *kept =
		bytes ? memcpy(profile_allocate(merged->profile, bytes), sizes->data, bytes) : NULL;
	g_autoptr(GArray) steps = g_array_new(false, false, sizeof(struct step));
	bool all_have_losses = mark_losses(merged);

	for (guint i = 0; i < rows->process_memory->len; i++)
		merge_peak(merged,
			   &g_array_index(rows->process_memory, struct process_memory_row, i));
	for (guint i = 0; i < rows->processes->len; i++) {
		const struct process_row *row =
			&g_array_index(rows->processes, struct process_row, i);
		struct member *member = &merged->members[i];
		gssize first = row_index(sizes, row->id);

		if (!member->rank)
			continue;
		member->rank->memory.has_losses |= all_have_losses;
		if (first == NO_ROW || !kept)
			continue;
		member->sizes = &kept[first];
		while (first + member->size_count < sizes->len &&
		       member->sizes[member->size_count].process == row->id)
			member->size_count++;
		add_steps(steps, member, row);
	}
	find_totals(steps);
	for (guint i = 0; i < rows->processes->len; i++) {
		struct rank_memory *memory =
			merged->members[i].rank ? &merged->members[i].rank->memory : NULL;

		if (memory && !memory->is_peak_earlier)
			memory->total_rss_bytes =
				MAX(memory->total_rss_bytes, memory->peak_rss_bytes);
	}
}
