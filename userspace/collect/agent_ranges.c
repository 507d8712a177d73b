#include "collect/agent_ranges.h"

struct agent_ranges {
	GHashTable *by_thread;
};

struct stay {
	const void *teller;
	uint32_t range;
	unsigned int program_count; /* an exec ends every range */
};

struct agent_ranges *agent_ranges_new(void)
{
	struct agent_ranges *ranges = g_new(struct agent_ranges, 1);

	ranges->by_thread = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return ranges;
}

void agent_ranges_free(struct agent_ranges *ranges)
{
	g_hash_table_unref(ranges->by_thread);
	g_free(ranges);
}

void agent_ranges_set(struct agent_ranges *ranges, const void *teller,
		      const struct process *process, uint32_t thread, uint32_t range)
{
	struct stay stay = { teller, range, process->program_count };

	if (range)
		g_hash_table_insert(ranges->by_thread, GUINT_TO_POINTER(thread),
				    g_memdup2(&stay, sizeof(stay)));
	else
		g_hash_table_remove(ranges->by_thread, GUINT_TO_POINTER(thread));
}

static gboolean is_told_by(void *thread G_GNUC_UNUSED, void *stay, void *teller)
{
	return ((const struct stay *)stay)->teller == teller;
}

void agent_ranges_forget(struct agent_ranges *ranges, const void *teller)
{
	g_hash_table_foreach_remove(ranges->by_thread, is_told_by, (void *)teller);
}

uint32_t agent_ranges_find(const struct agent_ranges *ranges, const struct process *process,
			   uint32_t thread)
{
	const struct stay *stay = g_hash_table_lookup(ranges->by_thread, GUINT_TO_POINTER(thread));

	return stay && stay->program_count == process->program_count ? stay->range : 0;
}
