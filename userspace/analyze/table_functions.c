/* table_functions.c - CPU time in each function and below it, and how ranks differ in it. */
#include "analyze/grouping.h"
#include "analyze/spread.h"
#include "analyze/table.h"
#include "base/progress.h"

static const struct column columns[] = {
	{ "function", CELL_NAME, NULL },
	{ "module", CELL_TEXT, NULL },
	{ "self_s", CELL_SECONDS, "self" },
	{ "total_s", CELL_SECONDS, "total" },
	{ "min_rank_s", CELL_SECONDS, "rank min" },
	{ "mean_rank_s", CELL_SECONDS, "rank mean" },
	{ "max_rank_s", CELL_SECONDS, "rank max" },
	{ "slowest_rank", CELL_NUMBER, "slowest rank" },
	{ "kind", CELL_TEXT, NULL },
};

static const char *const kind_names[FRAME_TRUNCATED + 1] = {
	[FRAME_NATIVE] = "native", [FRAME_INLINED] = "inlined", [FRAME_MPI] = "mpi",
	[FRAME_KERNEL] = "kernel", [FRAME_GPU] = "gpu",		[FRAME_RANGE] = "range",
};

struct function {
	const struct frame *frame;
	uint64_t self_ns;
	struct spread total;
	uint64_t rank_ns; /* in the rank being visited */
	bool is_on_stack;
};

struct visit {
	struct function *functions; /* by frame */
	GPtrArray *touched;
};

static void visit_callees(struct visit *visit, const struct call_node *caller)
{
	for (const struct call_node *node = caller->first_child; node; node = node->next_sibling) {
		const struct frame *frame = call_node_frame(node);
		struct function *function = &visit->functions[frame->index];
		bool is_recursion = function->is_on_stack;

		if (!function->rank_ns)
			g_ptr_array_add(visit->touched, function);
		if (!is_recursion)
			add_to(&function->rank_ns, node->total);
		function->frame = frame;
		function->is_on_stack = true;
		visit_callees(visit, node);
		function->is_on_stack = is_recursion;
	}
}

static void add_rank(struct function *functions, const struct profile *profile,
		     const struct rank *rank)
{
	g_autoptr(owned_call_tree) tree = call_tree_new(profile, rank, MEASURE_CPU, GROUP_NOTHING);
	g_autoptr(GPtrArray) touched = g_ptr_array_new();

	visit_callees(&(struct visit){ functions, touched }, tree->root);
	for (guint i = 0; i < touched->len; i++) {
		struct function *function = touched->pdata[i];

		spread_add(&function->total, rank, function->rank_ns);
		function->rank_ns = 0;
	}
	for_each_total (total, rank)
		if (total->metric == METRIC_CPU)
			add_to(&functions[total->path->function->index].self_ns, total->weight);
}

static int compare_functions(const void *a, const void *b)
{
	const struct function *first = *(void *const *)a, *second = *(void *const *)b;

	return COMPARE(second->self_ns, first->self_ns)
		       ?: COMPARE(second->total.sum, first->total.sum);
}

struct table *functions_table(const struct profile *profile)
{
	guint frame_count = profile->frames->entries->len;
	g_autofree struct function *functions = g_new0(struct function, frame_count);
	g_autoptr(GPtrArray) rows = g_ptr_array_new();

	for (guint i = 0; i < profile->ranks->len; i++) {
		progress_report("summing up functions", i, profile->ranks->len);
		add_rank(functions, profile, profile_rank_at(profile, i));
	}
	for (guint i = 0; i < frame_count; i++)
		if (functions[i].frame && functions[i].frame->kind != FRAME_TRUNCATED)
			g_ptr_array_add(rows, &functions[i]);
	g_ptr_array_sort(rows, compare_functions);

	struct table *table = table_new(columns, G_N_ELEMENTS(columns));

	for (guint i = 0; i < rows->len; i++) {
		const struct function *function = rows->pdata[i];
		const struct spread *total = &function->total;
		bool is_compared = !total->spans_jobs;

		table_add(table, text_cell(function->frame->name),
			  text_cell(function->frame->module), number_cell(function->self_ns),
			  number_cell(total->sum), cell_if(is_compared, spread_min(total)),
			  cell_if(is_compared, spread_mean(total)),
			  cell_if(is_compared, total->max),
			  id_cell(is_compared ? total->slowest->number : NO_RANK),
			  text_cell(kind_names[function->frame->kind]));
	}
	return table;
}
