#include "analyze/gpu_dispatches.h"

#include "store/database.h"
#include "store/reader.h"
#include "store/record_stream.h"
#include "store/table_reader.h"

#define TIME_MAX_NS (INT64_MAX / 4)

struct dispatch_store {
	const struct node *node;
	sqlite3 *db;
	GArray *tables[TABLE_COUNT];
	int64_t boot_lead_ns;
};

static const enum table_id needed_tables[] = { TABLE_PROCESSES, TABLE_THREADS,	     TABLE_MODULES,
					       TABLE_FUNCTIONS, TABLE_LOCATIONS,     TABLE_STACKS,
					       TABLE_ANCHORS,	TABLE_GPU_OPERATIONS };

static int64_t boot_lead_of(const GArray *anchors)
{
	for_each_row (const struct anchor_row, anchor, anchors)
		if (anchor->boot_ns >= 0)
			return (int64_t)MIN(time_between(anchor->monotonic_ns, anchor->boot_ns),
					    TIME_MAX_NS);
	return 0;
}

int dispatch_store_open(struct profile *profile, const struct node *node,
			struct dispatch_store **store, struct error *err)
{
	g_autoptr(owned_dispatch_store) opened = g_new0(struct dispatch_store, 1);
	int code = store_open_file(node->store, &opened->db, err);

	if (code)
		return code;
	for (size_t i = 0; i < G_N_ELEMENTS(needed_tables); i++) {
		enum table_id table = needed_tables[i];

		if (!(opened->tables[table] = store_read_table(opened->db, table, profile->texts)))
			return store_fail_in_table(err, node->store->path, table);
	}
	opened->node = node;
	opened->boot_lead_ns = boot_lead_of(opened->tables[TABLE_ANCHORS]);
	*store = g_steal_pointer(&opened);
	return 0;
}

void dispatch_store_close(struct dispatch_store *store)
{
	if (!store)
		return;
	for (enum table_id table = 0; table < TABLE_COUNT; table++)
		g_clear_pointer(&store->tables[table], g_array_unref);
	sqlite3_close(store->db);
	g_free(store);
}

/* False if the record is not of a kernel that the device timed. */
static bool describe(const struct dispatch_store *store, const struct record *record,
		     struct dispatch *dispatch)
{
	GArray *const *tables = store->tables;
	const struct stack_row *stack = row_find(tables[TABLE_STACKS], record->stack);
	const struct location_row *location =
		stack ? row_find(tables[TABLE_LOCATIONS], stack->location) : NULL;
	const struct gpu_operation_row *operation =
		location ? row_find(tables[TABLE_GPU_OPERATIONS], location->id) : NULL;

	if (!location || !is_timed_kernel(operation) || record->count != 1 ||
	    record->time_ns > TIME_MAX_NS || record->weight > TIME_MAX_NS)
		return false;

	const struct function_row *function = row_find(tables[TABLE_FUNCTIONS], location->function);
	const struct module_row *module = row_find(tables[TABLE_MODULES], location->module);
	const struct thread_row *thread = row_find(tables[TABLE_THREADS], record->thread);
	const struct process_row *process =
		thread ? row_find(tables[TABLE_PROCESSES], thread->process) : NULL;
	int64_t start_ns = (int64_t)record->time_ns + store->boot_lead_ns;

	*dispatch = (struct dispatch){ .operation = operation,
				       .runtime = module ? module->path : NULL,
				       .symbol = function ? function->name : NULL,
				       .pid = process ? process->pid : STORE_NONE,
				       .tid = thread ? thread->tid : STORE_NONE,
				       .call_ns = STORE_NONE,
				       .start_ns = start_ns,
				       .end_ns = start_ns + (int64_t)record->weight };
	return true;
}

/* A wait in a queue is a record of its own, which ends where its kernel's begins. */
struct queued {
	int64_t start_ns, call_ns;
	uint32_t thread, stack;
};

static guint hash_queued(const void *queued)
{
	return (uint64_t)((const struct queued *)queued)->start_ns * UINT64_C(0x9e3779b97f4a7c15) >>
	       32;
}

static gboolean is_same_queued(const void *a, const void *b)
{
	const struct queued *first = a, *second = b;

	return first->start_ns == second->start_ns && first->thread == second->thread &&
	       first->stack == second->stack;
}

static void add_record(const struct dispatch_store *store, const struct record *record,
		       GHashTable *waiting, dispatch_visitor *visit, void *context)
{
	struct dispatch dispatch;

	if (!describe(store, record, &dispatch))
		return;
	if (record->metric == METRIC_GPU_QUEUED) {
		struct queued wait = { dispatch.end_ns, dispatch.start_ns, record->thread,
				       record->stack };

		g_hash_table_add(waiting, g_memdup2(&wait, sizeof(wait)));
		return;
	}

	struct queued key = { dispatch.start_ns, 0, record->thread, record->stack };
	const struct queued *wait = g_hash_table_lookup(waiting, &key);

	if (wait) {
		dispatch.call_ns = wait->call_ns;
		g_hash_table_remove(waiting, &key);
	}
	visit(context, &dispatch);
}

int dispatch_store_visit(struct dispatch_store *store, const struct rank *rank,
			 dispatch_visitor *visit, void *context, struct error *err)
{
	g_autoptr(GArray) processes = g_array_new(false, false, sizeof(int64_t));
	g_autoptr(GHashTable) waiting =
		g_hash_table_new_full(hash_queued, is_same_queued, g_free, NULL);

	for (guint i = 0; i < rank->members->len; i++) {
		const struct member *member = rank->members->pdata[i];

		if (member->node == store->node && member->has_device_time)
			g_array_append_val(processes, member->id);
	}

	g_autoptr(owned_record_stream) stream = record_stream_new(
		store->db, processes, METRIC_BIT(METRIC_GPU) | METRIC_BIT(METRIC_GPU_QUEUED));
	struct record record;

	while (record_stream_next(stream, &record))
		add_record(store, &record, waiting, visit, context);
	return record_stream_result(stream)
		       ? store_fail_in_table(err, store->node->store->path, TABLE_BLOCKS)
		       : 0;
}
