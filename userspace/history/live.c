#include "history/live.h"

#include "analyze/keyed.h"
#include "base/clock.h"
#include "store/table_reader.h"

struct figures {
	struct live_process process;
	int64_t last_bytes; /* outlasts a snapshot */
	int64_t busy_ns;
	bool is_listed;
};

/* Stacks are named as late as can be, since their names come later than they do. */
struct stack_weight {
	uint64_t process, stack, metric;
	int64_t weight;
};

struct function_weight {
	const struct figures *figures;
	const struct function_row *function;
	int64_t weight;
};

struct live {
	const struct row_cache *rows;
	GHashTable *figures; /* by process */
	struct keyed *weights;
	int64_t began_ns, serial, samples;
};

struct live *live_new(const struct row_cache *rows)
{
	struct live *live = g_new(struct live, 1);

	*live = (struct live){ .rows = rows,
			       .figures = g_hash_table_new_full(NULL, NULL, NULL, g_free),
			       .weights = keyed_new(struct stack_weight, weight),
			       .began_ns = (int64_t)now_ns() };
	return live;
}

void live_free(struct live *live)
{
	g_hash_table_unref(live->figures);
	keyed_free(live->weights);
	g_free(live);
}

static void reset(struct figures *figures, int64_t last_bytes)
{
	*figures =
		(struct figures){ .process.gpu_ns = -1, .last_bytes = last_bytes, .busy_ns = -1 };
}

static struct figures *figures_of(struct live *live, uint32_t process)
{
	struct figures *figures = g_hash_table_lookup(live->figures, GUINT_TO_POINTER(process));

	if (!figures) {
		reset(figures = g_new(struct figures, 1), -1);
		g_hash_table_insert(live->figures, GUINT_TO_POINTER(process), figures);
	}
	return figures;
}

static void add_measured(int64_t *sum, int64_t more)
{
	*sum = MAX(*sum, 0) + more;
}

void live_add_row(struct live *live, enum table_id table, const void *row)
{
	const struct resident_size_row *size = row;
	const struct device_busy_row *busy = row;

	if (table == TABLE_RESIDENT_SIZES)
		figures_of(live, size->process)->last_bytes = size->bytes;
	else if (table == TABLE_DEVICE_BUSY)
		add_measured(&figures_of(live, busy->process)->busy_ns, busy->busy_ns);
}

void live_add_record(struct live *live, uint32_t process, const struct record *record)
{
	if (record->metric != METRIC_CPU && record->metric != METRIC_GPU &&
	    record->metric != METRIC_GPU_CALL)
		return;

	struct stack_weight *sum = keyed_get(
		live->weights, &(struct stack_weight){ process, record->stack, record->metric, 0 });

	/* A launch weighs as a nanosecond, so it decides only among kernels without a time. */
	sum->weight += record->metric == METRIC_GPU_CALL ? record->count : (int64_t)record->weight;
	live->samples += record->metric == METRIC_CPU ? record->count : 0;
}

void live_list(struct live *live, uint32_t process, bool is_alive)
{
	struct figures *figures = figures_of(live, process);

	figures->is_listed = true;
	figures->process.is_alive = is_alive;
}

/* As in a report, a language binding gives way to it. */
static bool is_c_call(const struct function_row *function)
{
	return function && function->is_mpi && g_str_has_prefix(function->name, "MPI_");
}

/* The outermost MPI call, or else the leaf. NULL if it has no name yet. */
static const struct function_row *function_of(const struct row_cache *rows, int64_t id,
					      bool is_leaf)
{
	const struct function_row *found = NULL;
	const struct stack_row *stack;

	for (bool is_first = true; (stack = row_cache_find(rows, TABLE_STACKS, id));
	     is_first = false) {
		const struct location_row *location =
			row_cache_find(rows, TABLE_LOCATIONS, stack->location);
		const struct function_row *function =
			location ? row_cache_find(rows, TABLE_FUNCTIONS, location->function) : NULL;

		if (is_first ||
		    (function && function->is_mpi && !(is_c_call(found) && !is_c_call(function))))
			found = function;
		id = is_leaf ? 0 : stack->parent;
	}
	return found;
}

static void add_weight(struct live *live, struct keyed *functions, const struct stack_weight *sum)
{
	bool is_cpu = sum->metric == METRIC_CPU;
	struct figures *figures = figures_of(live, sum->process);
	struct live_process *process = &figures->process;
	const struct function_row *function = function_of(live->rows, (int64_t)sum->stack, !is_cpu);

	if (is_cpu)
		process->cpu_ns += sum->weight;
	if (sum->metric == METRIC_GPU)
		add_measured(&process->gpu_ns, sum->weight);
	if (!function)
		return;
	if (function->is_mpi)
		process->mpi_ns += sum->weight;

	struct function_weight *total =
		keyed_get(functions, &(struct function_weight){ figures, function, 0 });
	int64_t *most = is_cpu ? &process->function_ns : &process->kernel_weight;

	total->weight += sum->weight;
	if (total->weight > *most) {
		*most = total->weight;
		*(is_cpu ? &process->function : &process->kernel) = function->name;
	}
}

static void add_process(const struct live *live, struct snapshot *snapshot,
			const struct process_row *row, const struct figures *figures)
{
	const struct user_row *user = row_cache_find(live->rows, TABLE_USERS, row->uid);
	struct live_process process = figures->process;
	bool has_rank = row->rank >= 0 && !row->is_launcher;

	process.pid = row->pid;
	process.uid = row->uid;
	process.rank = has_rank ? row->rank : -1;
	process.is_private = row->private_until_ns > live->began_ns;
	process.gpu_ns = MAX(process.gpu_ns, figures->busy_ns);
	process.resident_bytes = process.is_alive ? figures->last_bytes : -1;
	process.user = texts_keep(snapshot->texts, user ? user->name : NULL);
	process.job = texts_keep(snapshot->texts, row->job);
	process.world = texts_keep(snapshot->texts, has_rank ? row->world : NULL);
	process.name = texts_keep(snapshot->texts, row->name);
	process.function = texts_keep(snapshot->texts, process.function);
	process.kernel = texts_keep(snapshot->texts, process.kernel);
	g_array_append_val(snapshot->processes, process);
}

struct snapshot *live_take_snapshot(struct live *live, int64_t time_ns)
{
	g_autoptr(keyed_set) functions = keyed_new(struct function_weight, weight);
	struct snapshot *snapshot = snapshot_new();
	GHashTableIter each;
	struct figures *figures;
	void *id;

	for (guint i = 0; i < live->weights->entries->len; i++)
		add_weight(live, functions, live->weights->entries->pdata[i]);
	g_hash_table_iter_init(&each, live->figures);
	while (g_hash_table_iter_next(&each, &id, (void **)&figures)) {
		const struct process_row *row =
			row_cache_find(live->rows, TABLE_PROCESSES, GPOINTER_TO_UINT(id));

		if (row && (figures->is_listed || figures->process.cpu_ns))
			add_process(live, snapshot, row, figures);
		if (figures->is_listed)
			reset(figures, figures->last_bytes);
		else
			g_hash_table_iter_remove(&each);
	}
	snapshot->serial = ++live->serial;
	snapshot->samples = live->samples;
	snapshot->span_ns = time_ns - live->began_ns;
	live->began_ns += snapshot->span_ns;
	keyed_free(live->weights);
	live->weights = keyed_new(struct stack_weight, weight);
	return snapshot;
}
