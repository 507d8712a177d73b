#include "output/top_view.h"

#include <inttypes.h>
#include <string.h>

#include "analyze/keyed.h"
#include "output/layout.h"
#include "output/units.h"
#include "store/table_reader.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define WHO_WIDTH 22
#define PROGRAM_WIDTH 15
/* Without a rank or a job, a process that does nothing is shown only if it is this large. */
#define NOTABLE_BYTES (100 << 20)

/* A job, a rank, or a process without one. */
struct row {
	int64_t uid;
	const char *job, *world;
	int64_t rank, pid;
	struct live_process sum;
	int64_t busiest_ns;
	const struct row *group; /* NULL for a job */
	int64_t weight;
	guint rank_count;
	bool has_several_worlds;
};

static void add_measured(int64_t *sum, int64_t more)
{
	*sum = more < 0 ? *sum : MAX(*sum, 0) + more;
}

static void add_process(struct row *row, const struct live_process *process)
{
	struct live_process *sum = &row->sum;

	if (!sum->is_alive)
		*sum = (struct live_process){
			.is_alive = true, .gpu_ns = -1, .resident_bytes = -1, .user = process->user
		};
	add_measured(&sum->cpu_ns, process->cpu_ns);
	add_measured(&sum->mpi_ns, process->mpi_ns);
	add_measured(&sum->gpu_ns, process->gpu_ns);
	add_measured(&sum->resident_bytes, process->resident_bytes);
	if (process->cpu_ns >= row->busiest_ns) {
		row->busiest_ns = process->cpu_ns;
		sum->name = process->name;
	}
	if (process->function_ns > sum->function_ns) {
		sum->function_ns = process->function_ns;
		sum->function = process->function;
	}
	if (process->kernel_weight > sum->kernel_weight) {
		sum->kernel_weight = process->kernel_weight;
		sum->kernel = process->kernel;
	}
}

static void add_to_rows(struct keyed *rows, const struct live_process *process)
{
	bool has_rank = process->rank >= 0;
	struct row *group =
		keyed_get(rows, &(struct row){ .uid = process->uid,
					       .job = process->job,
					       .world = process->job ? NULL : process->world,
					       .rank = -1,
					       .pid = -1 });

	add_process(group, process);
	if (!has_rank && process->cpu_ns <= 0 && process->gpu_ns <= 0 &&
	    process->resident_bytes < NOTABLE_BYTES)
		return;

	struct row *row = keyed_get(rows, &(struct row){ .uid = process->uid,
							 .job = process->job,
							 .world = process->world,
							 .rank = process->rank,
							 .pid = has_rank ? -1 : process->pid });

	group->rank_count += has_rank && !row->group;
	group->has_several_worlds |=
		has_rank && group->sum.world && group->sum.world != process->world;
	group->sum.world = has_rank ? process->world : group->sum.world;
	row->group = group;
	add_process(row, process);
}

static int64_t weight_of(const struct row *row, enum top_order order)
{
	const int64_t weights[] = { [TOP_BY_RANK] = row->group ? 0 : row->job || row->world,
				    [TOP_BY_CPU] = row->sum.cpu_ns,
				    [TOP_BY_MPI] = (int64_t)(1e4 * (double)row->sum.mpi_ns /
							     (double)MAX(row->sum.cpu_ns, 1)),
				    [TOP_BY_GPU] = row->sum.gpu_ns,
				    [TOP_BY_MEMORY] = row->sum.resident_bytes };

	return weights[order];
}

static int compare_siblings(const struct row *a, const struct row *b)
{
	return COMPARE(b->weight, a->weight) ?: strverscmp(a->job ?: "", b->job ?: "") ?: COMPARE(a->uid, b->uid) ?:
	       COMPARE(a->pid, b->pid) ?: g_strcmp0(a->world, b->world) ?: COMPARE(a->rank, b->rank);
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = *(void *const *)left, *b = *(void *const *)right;

	return compare_siblings(a->group ?: a, b->group ?: b) ?: COMPARE(!!a->group, !!b->group) ?: compare_siblings(a, b);
}

static char *who_is(const struct row *row)
{
	g_autofree char *uid = g_strdup_printf("%" PRId64, row->uid);

	if (row->group && row->rank < 0)
		return g_strdup_printf("  pid %" PRId64, row->pid);
	if (row->group)
		return g_strdup_printf("  rank %" PRId64 " %s", row->rank,
				       row->group->has_several_worlds ? row->world ?: "" : "");
	return g_strconcat(row->job ? "job " : "", row->job ?: (row->world ? "launch" : "other"),
			   " of ", row->sum.user ?: uid, NULL);
}

static void append_cell(GString *line, const char *text, size_t width, bool is_name)
{
	g_autofree char *fitted = (is_name ? name_shorten : text_abridge)(text ?: "", width);

	g_string_append_printf(line, "%s%*s ", fitted,
			       (int)(width - MIN(width, text_width(fitted))), "");
}

static struct figure percent(int64_t part, int64_t whole)
{
	return part < 0 || whole <= 0 ? (struct figure){ "" }
				      : format_whole(100 * (double)part / (double)whole, "%");
}

static char *lay_out(const struct top_view *view, bool has_kernels, const char *const cells[8])
{
	g_autoptr(GString) line = g_string_new(NULL);

	append_cell(line, cells[0], WHO_WIDTH, false);
	if (view->width >= PAGE_WIDTH)
		append_cell(line, cells[1], PROGRAM_WIDTH, false);
	g_string_append_printf(line, "%6s %4s %4s %8s  ", cells[2], cells[3], cells[4], cells[5]);

	size_t room = view->width - MIN(view->width, text_width(line->str) + 1);

	if (room)
		append_cell(line, cells[6], has_kernels ? room - room * 2 / 5 : room, true);
	if (room * 2 / 5 && has_kernels)
		append_cell(line, cells[7], room * 2 / 5, true);
	return text_abridge(g_strchomp(line->str), view->width);
}

GPtrArray *top_view_lines(const struct top_view *view, const struct snapshot *snapshot)
{
	static const char *const heading[] = { "job and rank", "program", "cpu",      "mpi",
					       "gpu",	       "memory",  "function", "kernel" };
	g_autoptr(keyed_set) rows = keyed_new(struct row, sum);
	GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
	bool has_kernels = false;

	for_each_row (const struct live_process, process, snapshot->processes) {
		add_to_rows(rows, process);
		has_kernels |= process->kernel != NULL;
	}
	for (guint i = 0; i < rows->entries->len; i++)
		((struct row *)rows->entries->pdata[i])->weight =
			weight_of(rows->entries->pdata[i], view->order);
	g_ptr_array_sort(rows->entries, compare_rows);
	g_ptr_array_add(lines, lay_out(view, has_kernels, heading));
	for (guint i = 0; i < rows->entries->len; i++) {
		const struct row *row = rows->entries->pdata[i];
		const struct live_process *sum = &row->sum;
		g_autofree char *who = who_is(row);
		struct figure figures[] = {
			percent(sum->cpu_ns, snapshot->span_ns),
			percent(row->rank >= 0 || row->rank_count ? sum->mpi_ns : -1, sum->cpu_ns),
			percent(sum->gpu_ns, snapshot->span_ns),
			sum->resident_bytes < 0 ? (struct figure){ "" }
						: format_bytes((double)sum->resident_bytes),
		};

		if (!row->group || !view->hides_ranks)
			g_ptr_array_add(lines,
					lay_out(view, has_kernels,
						(const char *[]){ who, sum->name, figures[0].text,
								  figures[1].text, figures[2].text,
								  figures[3].text, sum->function,
								  sum->kernel }));
	}
	return lines;
}
