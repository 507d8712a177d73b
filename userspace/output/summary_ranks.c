/* summary_ranks.c - the ranks side by side, or the processes if there are no ranks. */
#include <math.h>
#include <string.h>

#include "analyze/verdict.h"
#include "output/layout.h"
#include "output/rank_names.h"
#include "output/summary.h"
#include "output/table_formats.h"

#define BAR_WIDTH 24
#define MAX_ROWS 12
#define SLOWEST_ROWS 6
#define FASTEST_ROWS 3
#define MAX_IDLE_WORLDS 3

static const struct column rank_columns[] = {
	{ "world", CELL_TEXT, NULL },
	{ "rank", CELL_NUMBER, NULL },
	{ "pid", CELL_NUMBER, NULL },
	{ "user", CELL_TEXT, NULL },
	{ "program", CELL_NAME, NULL },
	{ "host", CELL_TEXT, NULL },
	{ "cpu", CELL_SECONDS, NULL },
	{ "mpi", CELL_SECONDS, NULL },
	{ "gpu", CELL_SECONDS, NULL },
	{ "peak memory", CELL_BYTES, NULL },
	{ "█ outside MPI  ░ in MPI", CELL_TEXT, NULL },
	{ "", CELL_TEXT, NULL },
};
#define GPU_COLUMN 8
#define BAR_COLUMN 10

struct listing {
	const GArray *verdicts;
	struct table *table;
	uint64_t max_cpu_ns;
	bool has_mpi, has_several_programs, has_several_users;
};

static bool is_slow(const GArray *verdicts, const struct rank *rank)
{
	for (guint i = 0; i < verdicts->len; i++)
		if (g_array_index(verdicts, struct verdict, i).slow == rank)
			return true;
	return false;
}

static char *bar_of(const struct rank *rank, uint64_t max_cpu_ns)
{
	double scale = (double)BAR_WIDTH / MAX(max_cpu_ns, 1);
	long outside = lround((rank->cpu_ns - rank->mpi_ns) * scale);
	GString *bar = g_string_new(NULL);

	for (long i = 0; i < lround(rank->cpu_ns * scale); i++)
		g_string_append(bar, i < outside ? "█" : "░");
	return g_string_free(bar, false);
}

static void add_rank(const struct listing *listing, const struct rank *rank)
{
	const struct member *application = rank->application;
	bool is_ranked = rank->number != NO_RANK;
	bool is_marked = is_slow(listing->verdicts, rank);

	table_add(listing->table,
		  text_cell(is_ranked && rank->job->world_count > 1 ? rank->world_label : NULL),
		  id_cell(rank->number), id_cell(is_ranked ? STORE_NONE : application->pid),
		  text_cell(listing->has_several_users ? user_name(rank->job) : NULL),
		  text_cell(!is_ranked || listing->has_several_programs ? application->name : NULL),
		  text_cell(application->node->host), number_cell(rank->cpu_ns),
		  cell_if(listing->has_mpi, rank->mpi_ns),
		  cell_if(rank->has_gpu_time, rank->gpu_ns),
		  cell_if(rank->memory.peak_rss_bytes, rank->memory.peak_rss_bytes),
		  table_keep(listing->table, bar_of(rank, listing->max_cpu_ns)),
		  text_cell(is_marked ? "slow" : ""));
}

/* Has an ellipsis in the columns that the row before it fills. */
static void add_omission(struct table *table, guint count, const char *plural)
{
	const struct cell *above = table_row(table, table_row_count(table) - 1);
	struct cell cells[G_N_ELEMENTS(rank_columns)];

	for (size_t i = 0; i < G_N_ELEMENTS(cells); i++)
		cells[i] = text_cell(!above[i].is_set ? NULL : i < BAR_COLUMN ? "…" : "");
	cells[BAR_COLUMN] =
		table_keep(table, g_strdup_printf("%s more %s", format_count(count).text, plural));
	table_add_cells(table, cells, G_N_ELEMENTS(cells));
}

static int compare_work(const void *a, const void *b, void *verdicts)
{
	const struct rank *first = *(void *const *)a, *second = *(void *const *)b;

	return COMPARE(is_slow(verdicts, second), is_slow(verdicts, first))
		       ?: COMPARE(second->cpu_ns - second->mpi_ns, first->cpu_ns - first->mpi_ns);
}

static void survey(struct listing *listing, const GPtrArray *ranks)
{
	const struct rank *first = ranks->pdata[0];

	for (guint i = 0; i < ranks->len; i++) {
		const struct rank *rank = ranks->pdata[i];

		listing->max_cpu_ns = MAX(listing->max_cpu_ns, rank->cpu_ns);
		listing->has_several_users |= rank->job->user != first->job->user;
		listing->has_mpi |= rank->mpi_ns > 0;
		listing->has_several_programs |=
			rank->application->name != first->application->name;
	}
}

static void write_listing(const struct profile *profile, const GArray *verdicts, GPtrArray *ranks,
			  FILE *out)
{
	struct column columns[G_N_ELEMENTS(rank_columns)];
	g_autoptr(owned_table) table =
		table_new(memcpy(columns, rank_columns, sizeof(columns)), G_N_ELEMENTS(columns));
	struct listing listing = { .verdicts = verdicts, .table = table };
	guint omitted = ranks->len > MAX_ROWS ? ranks->len - SLOWEST_ROWS - FASTEST_ROWS : 0;

	survey(&listing, ranks);
	columns[GPU_COLUMN].heading = gpu_time_heading(profile);
	if (!listing.has_mpi)
		columns[BAR_COLUMN].heading = "";
	if (omitted || !profile->ranked_count)
		g_ptr_array_sort_with_data(ranks, compare_work, (void *)verdicts);
	for (guint i = 0; i < ranks->len; i++) {
		if (omitted && i == SLOWEST_ROWS) {
			add_omission(table, omitted, profile->ranked_count ? "ranks" : "processes");
			i += omitted;
		}
		add_rank(&listing, ranks->pdata[i]);
	}
	fputc('\n', out);
	table_write_page(table, out);
}

static void write_unranked(const struct profile *profile, FILE *out)
{
	const struct rank *busiest = NULL;
	uint64_t cpu_ns = 0;
	guint count = 0;

	for (guint i = profile->ranked_count; i < profile->ranks->len; i++) {
		const struct rank *rank = profile_rank_at(profile, i);

		add_to(&cpu_ns, rank->cpu_ns);
		count += rank->cpu_ns > 0;
		if (!busiest || rank->cpu_ns > busiest->cpu_ns)
			busiest = rank;
	}
	/* A launcher's share is not worth a line. */
	if (!busiest || cpu_ns <= profile->cpu_ns / 20)
		return;
	print_paragraph(out, 2, "  %s without a rank (%s%s) used another %s of CPU time.",
			format_counted(count, "process", "processes").text,
			count > 1 ? "above all " : "", busiest->application->name,
			format_time(cpu_ns).text);
}

void summary_write_ranks(const struct profile *profile, const GArray *verdicts, FILE *out)
{
	g_autoptr(GPtrArray) ranks = g_ptr_array_new();

	for (guint i = 0; i < (profile->ranked_count ?: profile->ranks->len); i++) {
		const struct rank *rank = profile_rank_at(profile, i);

		if (profile->ranked_count || rank->samples || rank->has_gpu_time)
			g_ptr_array_add(ranks, (void *)rank);
	}
	if (ranks->len && (profile->samples || profile->has_gpu_time || profile->is_attached))
		write_listing(profile, verdicts, ranks, out);
	if (profile->ranked_count)
		write_unranked(profile, out);
}

static void write_idle_world(const struct profile *profile, const GPtrArray *ranks, FILE *out)
{
	g_autofree char *names = rank_names(profile, ranks);

	print_paragraph(out, 0, "%s used no CPU time, or too little to be sampled.",
			capitalise(names));
}

/* Unless samples are missing, which would explain it too, or the summary has said so of all. */
void summary_write_idle_ranks(const struct profile *profile, FILE *out)
{
	g_autoptr(GPtrArray) idle = g_ptr_array_new();
	guint worlds = 0;

	if (!profile->is_attached || profile->lost_samples || profile->gaps->len ||
	    (!profile->samples && !has_several_jobs(profile)))
		return;
	for (guint i = 0; i < profile->ranked_count; i++) {
		const struct rank *rank = profile_rank_at(profile, i);
		bool ends_world = i + 1 == profile->ranked_count ||
				  !in_same_world(rank, profile_rank_at(profile, i + 1));

		if (!rank->samples)
			g_ptr_array_add(idle, (void *)rank);
		if (!ends_world || !idle->len)
			continue;
		if (!worlds++)
			fputc('\n', out);
		if (worlds <= MAX_IDLE_WORLDS)
			write_idle_world(profile, idle, out);
		g_ptr_array_set_size(idle, 0);
	}
	if (worlds > MAX_IDLE_WORLDS)
		fprintf(out, "So did ranks of %s: see rankflame report --table ranks\n",
			format_counted(worlds - MAX_IDLE_WORLDS, "more world", "more worlds").text);
}
