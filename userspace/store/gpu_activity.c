/*
 * gpu_activity.c - fill the tables gpu_activity and gpu_idle.
 *
 * They take a pass over every record of a rank, so each node does it once, as it seals.
 */
#include <string.h>

#include "base/cleanup.h"
#include "base/id_map.h"
#include "store/database.h"
#include "store/gpu_sweep.h"
#include "store/record_stream.h"

_Static_assert(METRIC_GPU_CALL == 2 && METRIC_GPU == 4, "the query spells these numbers out");

/*
 * A row for each process and stack of GPU work, those of a rank together. Those with an address
 * come first, so that those without can join them by the device's name.
 */
static const char work_sql[] =
	"SELECT CASE WHEN p.rank >= 0 AND p.is_launcher IS NOT 1 "
	"THEN printf('%Q %Q %d', p.job, p.world, p.rank) ELSE p.id END, p.id, t.stack, g.device, "
	"g.address, g.timing, g.direction IS NULL, total(t.count * (t.metric = 2)), "
	"total(t.count * (t.metric = 4)) "
	"FROM totals t CROSS JOIN stacks s CROSS JOIN gpu_operations g CROSS JOIN threads th "
	"CROSS JOIN processes p WHERE t.metric IN (2, 4) AND s.id = t.stack "
	"AND g.location = s.location AND th.id = t.thread AND p.id = th.process "
	"GROUP BY p.id, t.stack ORDER BY 1, g.address IS NULL, p.id, t.stack";

enum work_column {
	RANK,
	PROCESS,
	STACK,
	DEVICE,
	ADDRESS,
	TIMING,
	IS_KERNEL,
	CALLS,
	RUNS
};

/* What one rank does with one device: through runtimes, or as the driver sees it. */
struct activity {
	struct gpu_sweep sweep;
	bool is_drivers, is_timed, is_sampled;
};

struct kind_of_work {
	struct activity *activity;
	bool is_kernel, is_sampled;
};

struct rank_work {
	char *name;
	GArray *processes, *kinds;
	GPtrArray *activities;
	GStringChunk *texts;
	struct id_map kinds_by_stack; /* 1 + the index */
};

static void free_activity(void *activity)
{
	gpu_sweep_release(&((struct activity *)activity)->sweep);
	g_free(activity);
}

static void rank_work_release(struct rank_work *work)
{
	if (!work->name)
		return;
	g_free(work->name);
	g_array_unref(work->processes);
	g_array_unref(work->kinds);
	g_ptr_array_unref(work->activities);
	g_string_chunk_free(work->texts);
	id_map_release(&work->kinds_by_stack);
	*work = (struct rank_work){ 0 };
}

static void rank_work_begin(struct rank_work *work, const char *name)
{
	rank_work_release(work);
	work->name = g_strdup(name);
	work->processes = g_array_new(false, false, sizeof(int64_t));
	work->kinds = g_array_new(false, false, sizeof(struct kind_of_work));
	work->activities = g_ptr_array_new_with_free_func(free_activity);
	work->texts = g_string_chunk_new(256);
}

/* Equal texts are equal pointers. */
static const char *text_in(struct rank_work *work, sqlite3_stmt *row, enum work_column column)
{
	const char *text = (const char *)sqlite3_column_text(row, column);

	return text ? g_string_chunk_insert_const(work->texts, text) : NULL;
}

static struct activity *activity_of(struct rank_work *work, sqlite3_stmt *row, bool is_drivers)
{
	const char *device = text_in(work, row, DEVICE), *address = text_in(work, row, ADDRESS);
	struct activity *activity;

	for (guint i = 0; i < work->activities->len; i++) {
		activity = work->activities->pdata[i];
		if (activity->is_drivers == is_drivers &&
		    (address ? activity->sweep.row.address == address
			     : activity->sweep.row.device == device))
			return activity;
	}
	activity = g_new(struct activity, 1);
	*activity = (struct activity){ .sweep.row = { .process = sqlite3_column_int64(row, PROCESS),
						      .device = device,
						      .address = address },
				       .is_drivers = is_drivers };
	g_ptr_array_add(work->activities, activity);
	return activity;
}

static void add_process(GArray *processes, int64_t process)
{
	for (guint i = processes->len; i > 0; i--)
		if (g_array_index(processes, int64_t, i - 1) == process)
			return;
	g_array_append_val(processes, process);
}

static void add_work(struct rank_work *work, sqlite3_stmt *row)
{
	const char *timing = text_in(work, row, TIMING);
	double calls = sqlite3_column_double(row, CALLS), runs = sqlite3_column_double(row, RUNS);
	uint64_t stack = sqlite3_column_int64(row, STACK);
	struct kind_of_work kind = { activity_of(work, row, !g_strcmp0(timing, TIMING_DRIVER)),
				     sqlite3_column_int(row, IS_KERNEL),
				     !g_strcmp0(timing, TIMING_SAMPLED) };
	int64_t *untimed = &kind.activity->sweep.row.untimed_calls;

	add_process(work->processes, sqlite3_column_int64(row, PROCESS));
	kind.activity->is_timed |= runs > 0;
	kind.activity->is_sampled |= kind.is_sampled;
	/* Sampling misses short kernels by design, and the time of others makes up for them. */
	if (!kind.is_sampled && calls > runs)
		*untimed = (int64_t)MIN((double)*untimed + calls - runs, 0x1p62);
	if (id_map_find(&work->kinds_by_stack, stack))
		return;
	g_array_append_val(work->kinds, kind);
	id_map_add(&work->kinds_by_stack, stack, work->kinds->len);
}

static void add_record(const struct rank_work *work, const struct record *record)
{
	if (record->metric == METRIC_CPU) {
		for (guint i = 0; i < work->activities->len; i++)
			gpu_sweep_sample(&((struct activity *)work->activities->pdata[i])->sweep,
					 record);
		return;
	}

	uint32_t number = id_map_find(&work->kinds_by_stack, record->stack);

	if (!number)
		return;

	const struct kind_of_work *kind =
		&g_array_index(work->kinds, struct kind_of_work, number - 1);
	struct gpu_sweep *sweep = &kind->activity->sweep;

	if (record->metric == METRIC_GPU) {
		sweep->is_summed_up |= record->count > 1 && !kind->is_sampled;
		gpu_sweep_run(sweep, record, kind->is_kernel);
	} else if (!kind->is_sampled) {
		gpu_sweep_call(sweep, record);
	}
}

static int sweep_records(sqlite3 *db, const struct rank_work *work)
{
	g_autoptr(owned_record_stream) stream = record_stream_new(
		db, work->processes,
		METRIC_BIT(METRIC_CPU) | METRIC_BIT(METRIC_GPU_CALL) | METRIC_BIT(METRIC_GPU));
	struct record record;

	while (record_stream_next(stream, &record))
		add_record(work, &record);
	return record_stream_result(stream);
}

static int put_activity(struct database *database, struct activity *activity, int64_t id)
{
	struct gpu_activity_row *row = &activity->sweep.row;

	row->id = id;
	row->timing = !activity->is_timed    ? TIMING_NONE
		      : activity->is_drivers ? TIMING_DRIVER
		      : activity->is_sampled ? TIMING_SAMPLED
					     : TIMING_DEVICE;

	g_autoptr(GArray) idle = gpu_sweep_finish(&activity->sweep);
	int result = database_insert(database, TABLE_GPU_ACTIVITY, row);

	for (guint i = 0; i < idle->len && !result; i++)
		result = database_insert(database, TABLE_GPU_IDLE,
					 &g_array_index(idle, struct gpu_idle_row, i));
	return result;
}

/* The driver's batches hold the kernels, and are of use only where those were not timed. */
static int put_rank(struct database *database, const struct rank_work *work, bool has_exact_times,
		    int64_t *last_id)
{
	bool is_timed = false, has_timed_kernels = false;

	for (guint i = 0; i < work->activities->len; i++) {
		const struct activity *activity = work->activities->pdata[i];

		is_timed |= activity->is_timed;
		has_timed_kernels |= activity->is_timed && !activity->is_drivers;
	}

	int result = is_timed && has_exact_times ? sweep_records(database->db, work) : SQLITE_OK;

	for (guint i = 0; i < work->activities->len && !result; i++) {
		struct activity *activity = work->activities->pdata[i];

		if (!activity->is_drivers || !has_timed_kernels)
			result = put_activity(database, activity, ++*last_id);
	}
	return result;
}

int database_add_gpu_activity(struct database *database)
{
	cleanup(rank_work_release) struct rank_work work = { 0 };
	g_autoptr(sqlite3_stmt) query = NULL;
	int64_t location, resolution_ns, last_id = 0;
	int result = database_query_integer(database->db, "SELECT location FROM gpu_operations",
					    &location);

	if (result || location == STORE_NONE)
		return result;
	result = database_query_integer(database->db, "SELECT resolution_ns FROM run",
					&resolution_ns)
			 ?: sqlite3_prepare_v2(database->db, work_sql, -1, &query, NULL);
	while (!result && sqlite3_step(query) == SQLITE_ROW) {
		const char *name = (const char *)sqlite3_column_text(query, RANK) ?: "";

		if (!work.name || strcmp(name, work.name) != 0) {
			if (work.name)
				result = put_rank(database, &work, resolution_ns <= 0, &last_id);
			rank_work_begin(&work, name);
		}
		add_work(&work, query);
	}
	result = result ?: sqlite3_reset(query);
	return result || !work.name ? result
				    : put_rank(database, &work, resolution_ns <= 0, &last_id);
}
