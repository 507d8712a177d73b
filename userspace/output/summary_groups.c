/* summary_groups.c - a large world as a few groups of like ranks, and those that are unlike. */
#include "analyze/rank_groups.h"
#include "analyze/rank_list.h"
#include "output/headline.h"
#include "output/layout.h"
#include "output/summary.h"
#include "output/table_formats.h"

#define MAX_ROWS_OF_A_KIND 5
#define MAX_RANGES 3

static const struct column columns[] = {
	{ "", CELL_TEXT, NULL },	{ "count", CELL_COUNT, NULL },
	{ "ranks", CELL_TEXT, NULL },	{ "on", CELL_TEXT, NULL },
	{ "program", CELL_NAME, NULL }, { "outside MPI", CELL_TEXT, NULL },
	{ "mpi", CELL_SECONDS, NULL },	{ "gpu", CELL_SECONDS, NULL },
	{ "memory", CELL_BYTES, NULL },
};

static char *numbers_of(const struct rank_group *group)
{
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct rank_range));

	for (guint i = 0; i < group->ranks->len; i++)
		rank_list_append(list, ((const struct rank *)group->ranks->pdata[i])->number);
	return rank_list_format(list, MAX_RANGES);
}

static char *place_of(const struct rank_group *group)
{
	g_autoptr(GHashTable) nodes = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < group->ranks->len; i++) {
		const struct rank *rank = group->ranks->pdata[i];

		g_hash_table_add(nodes, (void *)rank->application->node);
	}
	return g_strdup(g_hash_table_size(nodes) == 1
				? group->typical->application->node->host
				: format_counted(g_hash_table_size(nodes), "node", "nodes").text);
}

static char *work_of(const struct rank_group *group)
{
	struct figure least = format_time((double)group->min_work_ns);
	struct figure most = format_time((double)group->max_work_ns);

	return g_strjoin(" to ", least.text, g_str_equal(least.text, most.text) ? NULL : most.text,
			 NULL);
}

static void add_group(struct table *table, const struct rank_group *group)
{
	const struct rank *rank = group->typical;

	table_add(table, text_cell(group->is_outlier ? "outlier" : "group"),
		  number_cell(group->ranks->len), table_keep(table, numbers_of(group)),
		  table_keep(table, place_of(group)),
		  text_cell(rank->job->runs_several_programs ? rank->application->name : NULL),
		  table_keep(table, work_of(group)), cell_if(rank->job->mpi_ns, rank->mpi_ns),
		  cell_if(rank->has_gpu_time, rank->gpu_ns),
		  cell_if(rank->memory.peak_rss_bytes, rank->memory.peak_rss_bytes));
}

void summary_write_groups(const struct profile *profile, FILE *out)
{
	g_autoptr(GArray) groups = rank_groups_of(profile);
	g_autoptr(owned_table) table = table_new(columns, G_N_ELEMENTS(columns));
	guint listed[2] = { 0 }, omitted = 0;

	if (!groups->len || !(profile->samples || profile->has_gpu_time))
		return;
	for (guint i = 0; i < groups->len; i++) {
		const struct rank_group *group = &g_array_index(groups, struct rank_group, i);

		if (listed[group->is_outlier]++ < MAX_ROWS_OF_A_KIND)
			add_group(table, group);
		else
			omitted += group->ranks->len;
	}

	g_autofree char *world =
		headline_world(profile, g_array_index(groups, struct rank_group, 0).typical);

	fputc('\n', out);
	print_paragraph(out, 0,
			"Groups of like ranks%s%s (figures after the range are of the median rank)",
			world ? " in " : "", world ?: "");
	table_write_page(table, out);
	if (omitted)
		fprintf(out, "  … and %s in none of these: see rankflame report --table ranks\n",
			format_counted(omitted, "rank", "ranks").text);
}
