/*
 * many_ranks RECORDING DIRECTORY NODES - write the stores of a run with 100 ranks on each node.
 *
 * RECORDING is the store of a real MPI job. Each rank gets the threads, resident sizes and memory
 * records of its rank 1, and draws its samples from those of all its ranks. A few nodes are written
 * as the collector would, and the others are copies with their own host and rank numbers.
 * Rank 442 is slow: it is never in MPI, and each of its samples counts twice.
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "store/database.h"
#include "store/overview.h"
#include "store/paths.h"
#include "store/table_reader.h"
#include "store/writer.h"

#define RANKS_PER_NODE 100
#define RATE_HZ 199
#define SECONDS 10
#define DISTINCT_NODES 4
#define SLOW_NODE DISTINCT_NODES
#define SLOW_LOCAL_RANK 42
#define MODEL_RANK 1
#define RUN "20260101T000000000Z-0001"

static struct error err;

static void check(int code)
{
	if (!code)
		return;
	complain("%s", err.text);
	exit(EXIT_FAILURE);
}

struct model {
	struct store_contents contents;
	const struct process_row *process;
	GArray *samples;      /* the stack of each */
	GArray *work_samples; /* those outside MPI */
	GArray *memory_records;
};

static bool is_in_mpi(GArray *const *tables, int64_t id)
{
	for (const struct stack_row *stack; (stack = row_find(tables[TABLE_STACKS], id));
	     id = stack->parent) {
		const struct location_row *location =
			row_find(tables[TABLE_LOCATIONS], stack->location);
		const struct function_row *function =
			location ? row_find(tables[TABLE_FUNCTIONS], location->function) : NULL;

		if (function && function->is_mpi > 0)
			return true;
	}
	return false;
}

static void add_samples(struct model *model, uint32_t stack, int64_t count)
{
	bool is_work = !is_in_mpi(model->contents.tables, stack);

	for (int64_t i = 0; i < count; i++) {
		g_array_append_val(model->samples, stack);
		if (is_work)
			g_array_append_val(model->work_samples, stack);
	}
}

static void read_model(const char *path, GHashTable *texts, struct model *model)
{
	GArray **tables = model->contents.tables;

	check(store_contents_read(&(struct store_file){ .path = (char *)path }, texts,
				  &model->contents, &err));
	model->samples = g_array_new(false, false, sizeof(uint32_t));
	model->work_samples = g_array_new(false, false, sizeof(uint32_t));
	model->memory_records = g_array_new(false, false, sizeof(struct record));
	for_each_row (const struct process_row, row, tables[TABLE_PROCESSES])
		if (row->rank == MODEL_RANK && !model->process)
			model->process = row;
	for_each_row (const struct total_row, total, tables[TABLE_TOTALS]) {
		const struct thread_row *thread = row_find(tables[TABLE_THREADS], total->thread);
		const struct process_row *process =
			row_find(tables[TABLE_PROCESSES], thread->process);

		if (total->metric == METRIC_CPU && process->rank >= 0)
			add_samples(model, total->stack, total->count);
	}
	if (!model->process || !model->work_samples->len) {
		complain("%s has no rank %d, or no samples", path, MODEL_RANK);
		exit(EXIT_FAILURE);
	}
	for_each_row (const struct block_row, block, tables[TABLE_BLOCKS])
		if (block->process == model->process->id)
			check(store_decode_block(block->data.data, block->data.size,
						 model->memory_records, &err));
}

static void put_names(struct store_writer *store, const struct model *model)
{
	static const enum table_id tables[] = { TABLE_MODULES,	    TABLE_FUNCTIONS,
						TABLE_LOCATIONS,    TABLE_SOURCE_FILES,
						TABLE_SOURCE_LINES, TABLE_STACKS,
						TABLE_NODE,	    TABLE_USERS };

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
		GArray *rows = model->contents.tables[tables[i]];

		for (guint row = 0; row < rows->len; row++)
			store_put_row(store, tables[i],
				      rows->data + (size_t)row * g_array_get_element_size(rows));
	}
}

static uint32_t thread_id(const struct model *model, int64_t process, int64_t model_thread)
{
	return (process - 1) * model->contents.tables[TABLE_THREADS]->len + model_thread;
}

/* Returns its first thread. */
static uint32_t put_rank(struct store_writer *store, const struct model *model, int64_t id,
			 int nodes)
{
	GArray *const *tables = model->contents.tables;
	struct process_row process = *model->process;
	uint32_t first_thread = 0;

	process.id = id;
	process.parent = 0;
	process.pid += id;
	process.rank = process.local_rank = id - 1;
	process.world_size = (int64_t)nodes * RANKS_PER_NODE;
	store_put_process(store, &process);
	for_each_row (const struct thread_row, row, tables[TABLE_THREADS]) {
		struct thread_row thread = { thread_id(model, id, row->id), id, row->tid,
					     row->name };

		if (row->process != model->process->id)
			continue;
		store_put_thread(store, &thread);
		first_thread = first_thread ?: thread.id;
	}
	for_each_row (const struct resident_size_row, row, tables[TABLE_RESIDENT_SIZES])
		if (row->process == model->process->id)
			store_put_resident_size(
				store, &(struct resident_size_row){ id, row->time_ns, row->bytes,
								    row->inherited_bytes });

	const struct process_memory_row *memory =
		row_find(tables[TABLE_PROCESS_MEMORY], model->process->id);

	if (memory)
		store_put_process_memory(
			store, &(struct process_memory_row){
				       .process = id, .peak_rss_bytes = memory->peak_rss_bytes });
	for_each_row (const struct record, original, model->memory_records) {
		struct record record = *original;

		record.thread = thread_id(model, id, record.thread);
		store_put_record(store, id, &record);
	}
	return first_thread;
}

static void put_second(struct store_writer *store, const struct model *model,
		       const uint32_t *threads, int node, int64_t time_ns)
{
	for (int i = 0; i < RATE_HZ * RANKS_PER_NODE; i++) {
		bool is_slow = node == SLOW_NODE && i % RANKS_PER_NODE == SLOW_LOCAL_RANK;
		const GArray *samples = is_slow ? model->work_samples : model->samples;
		int count = is_slow ? 2 : 1;
		struct record record = {
			.time_ns = time_ns + i * NS_PER_S / RATE_HZ / RANKS_PER_NODE +
				   g_random_int_range(0, 20 * NS_PER_US),
			.thread = threads[i % RANKS_PER_NODE],
			.stack = g_array_index(samples, uint32_t,
					       g_random_int_range(0, (int)samples->len)),
			.metric = METRIC_CPU,
			.count = count,
			.weight = count * NS_PER_S / RATE_HZ
		};

		store_put_record(store, i % RANKS_PER_NODE + 1, &record);
	}
	store_writer_commit(store);
}

static char *host_of(int node)
{
	return g_strdup_printf("n%04d", node);
}

static char *path_of(const char *directory, int node)
{
	g_autofree char *host = host_of(node);

	return g_strdup_printf("%s/" STORE_DIRECTORY "/%s." RUN STORE_SEALED_SUFFIX, directory,
			       host);
}

static void write_node(const struct model *model, const char *directory, int node, int nodes)
{
	struct run_row run = *(const struct run_row *)model->contents.tables[TABLE_RUN]->data;
	g_autofree char *host = host_of(node);
	g_autofree char *list = g_strdup_printf("n[0000-%04d]", nodes - 1);
	g_autofree char *log = NULL;
	struct store_writer *store;
	uint32_t threads[RANKS_PER_NODE];

	run.id = RUN;
	run.host = host;
	run.nodes = list;
	run.frequency_hz = RATE_HZ;
	check(store_writer_open(directory, &run, &store, &err));
	put_names(store, model);
	for (int i = 0; i < RANKS_PER_NODE; i++)
		threads[i] = put_rank(store, model, i + 1, nodes);
	for (int second = 0; second < SECONDS; second++)
		put_second(store, model, threads, node,
			   model->process->start_ns + second * NS_PER_S);
	store_put_run(store, &run);
	check(store_writer_close(store, &log, &err) ?: store_seal(log, &err));
}

static void place_overview(struct store_contents *overview, const char *host, int node)
{
	((struct run_row *)overview->tables[TABLE_RUN]->data)->host = host;
	for_each_row (struct process_row, row, overview->tables[TABLE_PROCESSES])
		row->rank = row->local_rank + (int64_t)node * RANKS_PER_NODE;
}

static void place_node(const char *directory, int node, bool is_large, GHashTable *texts)
{
	g_autofree char *original =
		path_of(directory, node == SLOW_NODE ? node : node % DISTINCT_NODES);
	g_autofree char *path = path_of(directory, node);
	g_autofree char *host = host_of(node);
	g_autofree char *sql =
		g_strdup_printf("PRAGMA synchronous = OFF; UPDATE run SET host = '%s';"
				"UPDATE processes SET rank = local_rank + %d",
				host, node * RANKS_PER_NODE);
	g_autofree char *content = NULL;
	g_autoptr(sqlite3) db = NULL;
	cleanup(store_contents_release) struct store_contents overview = { 0 };
	size_t size;

	check(store_contents_skim(&(struct store_file){ .path = original }, texts, &overview,
				  &err));
	place_overview(&overview, host, node);
	if (!g_file_get_contents(original, &content, &size, NULL) ||
	    !g_file_set_contents_full(path, content, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0666,
				      NULL) ||
	    database_open_new(path, &db) || sqlite3_exec(db, sql, NULL, NULL, NULL) ||
	    (is_large && overview_put(db, &overview)))
		check(fail(&err, -1, "cannot write %s", path));
}

int main(int argc, char **argv)
{
	g_autoptr(GHashTable) texts = texts_new();
	struct model model = { 0 };
	guint64 nodes;

	if (argc != 4 || !g_ascii_string_to_unsigned(argv[3], 10, 1, 10000, &nodes, NULL))
		return EXIT_FAILURE;
	g_random_set_seed(1);
	read_model(argv[1], texts, &model);
	for (int node = 0; node < (int)nodes; node++) {
		if (node <= SLOW_NODE)
			write_node(&model, argv[2], node, (int)nodes);
		place_node(argv[2], node, nodes * RANKS_PER_NODE > LARGE_WORLD_ABOVE, texts);
	}
	return EXIT_SUCCESS;
}
