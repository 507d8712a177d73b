/* summary_memory.c - who was killed for memory, who had the most, and which code held it. */
#include <string.h>

#include "analyze/memory_rows.h"
#include "output/layout.h"
#include "output/rank_names.h"
#include "output/summary.h"
#include "output/table_formats.h"

#define MAX_ROWS_OF_A_POOL 4
#define MAX_KILLS 3
#define MAX_FUNCTION_WIDTH 60
#define MIN_SHARE_DIVISOR 25
/* Below this, the sites are the loader's and the C library's. */
#define MIN_BYTES_TO_LIST (16U << 20)
/* Two figures that differ by less need no explanation. */
#define GAP_FACTOR 1.25

static const struct column columns[] = {
	{ "kind", CELL_TEXT, NULL },	 { "at peak", CELL_BYTES, NULL },
	{ "at end", CELL_BYTES, NULL },	 { "estimate", CELL_TEXT, NULL },
	{ "function", CELL_NAME, NULL }, { "location", CELL_TEXT, NULL },
	{ "caller", CELL_TEXT, NULL },
};

static uint64_t bytes_of(const struct memory_row *row, bool is_at_end)
{
	return !is_at_end ? row->peak_bytes : row->has_live_bytes ? row->live_bytes : 0;
}

static int compare_at_end(const void *a, const void *b)
{
	const struct memory_row *first = *(void *const *)a, *second = *(void *const *)b;

	return COMPARE(first->pool, second->pool)
		       ?: COMPARE(bytes_of(second, true), bytes_of(first, true));
}

static void add_row(struct table *table, const struct memory_row *row, bool is_at_end)
{
	const struct frame *caller = row->largest->site.caller;
	const char *slash = row->location ? strrchr(row->location, '/') : NULL;

	table_add(table, text_cell(row->kind), cell_if(!is_at_end, row->peak_bytes),
		  cell_if(row->has_live_bytes, row->live_bytes),
		  text_cell(row->is_estimated ? "yes" : "no"), text_cell(row->function->name),
		  text_cell(slash ? slash + 1 : row->location),
		  caller ? table_keep(table, name_shorten(caller->name, PAGE_WIDTH / 4))
			 : text_cell(NULL));
}

static void write_sites(const struct rank *rank, bool is_at_end, FILE *out)
{
	g_autoptr(keyed_set) rows = memory_rows_of(rank);
	g_autoptr(owned_table) table = table_new(columns, G_N_ELEMENTS(columns));
	guint listed[POOL_COUNT] = { 0 };

	if (is_at_end)
		g_ptr_array_sort(rows->entries, compare_at_end);
	for (guint i = 0; i < rows->entries->len; i++) {
		const struct memory_row *row = rows->entries->pdata[i];
		uint64_t bytes = bytes_of(row, is_at_end);

		if (bytes > rank->memory.peak_bytes[row->pool] / MIN_SHARE_DIVISOR &&
		    listed[row->pool]++ < MAX_ROWS_OF_A_POOL)
			add_row(table, row, is_at_end);
	}
	if (table_row_count(table))
		table_write_page(table, out);
}

static void write_kill(const struct profile *profile, const struct rank *rank, FILE *out)
{
	const struct rank_memory *memory = &rank->memory;
	const struct node *node = memory->oom_victim->node;
	g_autofree char *name = rank_name(profile, rank);
	g_autoptr(GString) limit = g_string_new(NULL);

	if (memory->limit_bytes)
		g_string_printf(limit, "its cgroup had reached the limit of %s",
				format_bytes((double)memory->limit_bytes).text);
	else if (node->hardware && node->hardware->memory_bytes > 0)
		g_string_printf(limit,
				"no cgroup was at its limit, so the node's %s, or the part that it "
				"is bound to, ran out",
				format_bytes((double)node->hardware->memory_bytes).text);
	else
		g_string_assign(limit, "no cgroup was at its limit, so the node's ran out");
	fputc('\n', out);
	print_paragraph(
		out, 0,
		"Out of memory: the kernel killed %s%s on %s; %s. It had up to %s resident. "
		"In its last second, this code held its memory:",
		memory->oom_victim == rank->application ? "" : "a process of ", name, node->host,
		limit->str, format_bytes((double)memory->total_rss_bytes).text);
	write_sites(rank, true, out);
}

void summary_write_kills(const struct profile *profile, FILE *out)
{
	guint count = 0;

	for (guint i = 0; i < profile->ranks->len; i++)
		if (profile_rank_at(profile, i)->memory.oom_victim && count++ < MAX_KILLS)
			write_kill(profile, profile_rank_at(profile, i), out);
	if (count > MAX_KILLS)
		fprintf(out, "… and %s more: see oom_killed in rankflame report --table ranks\n",
			format_count(count - MAX_KILLS).text);
}

static const struct rank *largest_rank(const struct profile *profile)
{
	const struct rank *largest = NULL;

	for (guint i = 0; i < (profile->ranked_count ?: profile->ranks->len); i++)
		if (!largest ||
		    rank_resident_peak(profile_rank_at(profile, i)) > rank_resident_peak(largest))
			largest = profile_rank_at(profile, i);
	return largest && (largest->memory.uses->len || largest->memory.is_skipped) ? largest
										    : NULL;
}

static void explain_gap(GString *text, const struct profile *profile, const struct rank *rank)
{
	const struct rank_memory *memory = &rank->memory;
	double requested = (double)memory->peak_bytes[POOL_REQUESTED];
	double resident = (double)memory->total_rss_bytes;

	if (requested)
		g_string_append_printf(text, " It requested up to %s in %s",
				       format_bytes(requested).text,
				       memory->has_heap ? "heap and mappings" : "mappings");
	if (requested > GAP_FACTOR * resident)
		g_string_append(
			text, ", which is more because a page is resident only once it is touched");
	else if (requested && resident > GAP_FACTOR * requested && !profile->is_attached)
		g_string_append_printf(
			text, ", which is less because code and mapped files%s are resident too",
			memory->has_heap ? ", and what the allocator keeps of freed blocks," : "");
	g_string_append(text, requested ? "." : "");
	if (profile->is_attached && !profile->is_history)
		g_string_append(text,
				" An attach cannot see what was allocated before it, which is "
				"resident as " UNATTRIBUTED_NAME ".");
}

static void write_peak(const struct profile *profile, const struct rank *rank, FILE *out)
{
	const struct rank_memory *memory = &rank->memory;
	g_autofree char *name = rank_name(profile, rank);
	g_autoptr(GString) text = g_string_new(NULL);

	g_string_printf(text, "Memory: %s had %s resident at its peak%s", name,
			format_bytes((double)memory->peak_rss_bytes).text,
			memory->is_peak_earlier ? " before the recording" : "");
	if (memory->total_rss_bytes > GAP_FACTOR * (double)memory->peak_rss_bytes)
		g_string_append_printf(text, " in one process, and about %s in all of them",
				       format_bytes((double)memory->total_rss_bytes).text);
	g_string_append(text, profile->ranked_count > 1 ? ", the most of any rank." : ".");
	explain_gap(text, profile, rank);
	if (rank_buffer_peak(rank))
		g_string_append_printf(text, " Its GPU buffers peaked at %s.",
				       format_bytes((double)rank_buffer_peak(rank)).text);
	fputc('\n', out);
	print_paragraph(out, 0, "%s", text->str);
}

static void write_growth(const struct profile *profile, FILE *out)
{
	struct memory_row worst = { 0 };
	const struct rank *where = NULL;

	for (guint i = 0; i < profile->ranks->len; i++) {
		g_autoptr(keyed_set) rows = memory_rows_of(profile_rank_at(profile, i));

		for (guint j = 0; j < rows->entries->len; j++) {
			const struct memory_row *row = rows->entries->pdata[j];

			/* Filling an array that is there already is no leak. */
			if (row->pool != POOL_RESIDENT && memory_row_grows(row) &&
			    row->marked_bytes[GROWTH_MARKS - 1] >
				    worst.marked_bytes[GROWTH_MARKS - 1]) {
				worst = *row;
				where = profile_rank_at(profile, i);
			}
		}
	}
	if (!where)
		return;

	g_autofree char *name = rank_name(profile, where);
	g_autofree char *function = name_shorten(worst.function->name, MAX_FUNCTION_WIDTH);

	print_paragraph(
		out, 0,
		"The %s memory of %s only grew in %s, from %s%s early on to %s near the end.",
		worst.kind, function, name, worst.is_estimated ? "about " : "",
		format_bytes((double)worst.marked_bytes[0]).text,
		format_bytes((double)worst.marked_bytes[GROWTH_MARKS - 1]).text);
}

void summary_write_memory(const struct profile *profile, FILE *out)
{
	const struct rank *rank = largest_rank(profile);

	if (!rank)
		return;
	write_peak(profile, rank, out);
	if (!rank->memory.oom_victim &&
	    MAX(MAX(rank_resident_peak(rank), rank_buffer_peak(rank)),
		rank->memory.peak_bytes[POOL_REQUESTED]) >= MIN_BYTES_TO_LIST)
		write_sites(rank, false, out);
	write_growth(profile, out);
	if (profile->has_skipped_memory)
		print_paragraph(out, 0,
				"With so many ranks, sites and growth were read only for each "
				"node's largest. For others, add --ranks.");
}
