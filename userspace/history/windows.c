#include "history/windows.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "store/causes.h"
#include "store/paths.h"

/* A sync each second, all year, would wear a disk, and be a fifth of the cost on a small node. */
#define SYNC_PAUSE_S 15
/* Trouble shows at the commit after the one that met it. */
#define TROUBLE_DELAY_NS (3 * NS_PER_S)

enum {
	CURRENT,
	PREVIOUS
};

struct windows {
	struct store_sink sink;
	struct store_writer *store;
	struct row_cache *rows;
	struct live *live;
	const char *directory;
	const struct run_row *pattern;
	struct row_target targets[2];
	struct run_row runs[2];
	int64_t named_ns; /* ids keep their order, even if the clock is set back */

	/* Each new window is told of it, until one that was told is known to be on the disk. */
	struct gap_row gap;
	uint32_t gap_told_to;
	uint64_t unwritten_samples;
	uint64_t trouble_ns; /* when it began, or 0 */
};

static void put_row(struct store_sink *sink, enum table_id table, const void *row)
{
	struct windows *windows = (struct windows *)sink;
	const struct row_target *current = &windows->targets[CURRENT];

	live_add_row(windows->live, table, row);
	if (row_cache_takes(table)) {
		row_cache_put(windows->rows, table, row, windows->targets);
		if (table == TABLE_PROCESSES)
			row_cache_send(windows->rows, table, *(const int64_t *)row, current);
	} else if (current->writer) {
		row_cache_send_referred(windows->rows, table, row, current);
		store_put_row(current->writer, table, row);
	}
}

static void put_record(struct store_sink *sink, uint32_t process, const struct record *given)
{
	struct windows *windows = (struct windows *)sink;
	const struct row_target *target = &windows->targets[CURRENT];
	uint64_t start_ns = windows->runs[CURRENT].start_ns;
	struct record record = *given;

	/* What was held when a window began is told once, and every later change must follow it. */
	if (is_memory_metric(record.metric) && !is_held_metric(record.metric))
		record.time_ns = MAX(record.time_ns, start_ns + 1);
	if (record.time_ns < start_ns && windows->targets[PREVIOUS].writer)
		target = &windows->targets[PREVIOUS];
	live_add_record(windows->live, process, &record);
	row_cache_send(windows->rows, TABLE_THREADS, record.thread, target);
	row_cache_send(windows->rows, TABLE_STACKS, record.stack, target);
	if (target->writer)
		store_put_record(target->writer, process, &record);
	else if (record.metric == METRIC_CPU)
		windows->unwritten_samples += record.count;
}

static void commit(struct store_sink *sink)
{
	struct windows *windows = (struct windows *)sink;

	for (int i = CURRENT; i <= PREVIOUS; i++)
		if (windows->targets[i].writer)
			store_writer_commit(windows->targets[i].writer);
}

static void begin_gap(struct windows *windows, int64_t start_ns, char *reason)
{
	if (windows->gap.reason && !windows->gap_told_to) {
		g_free(reason);
		return;
	}
	/* One that no window has taken to the disk yet is not given up for a later one. */
	if (!windows->gap.reason)
		windows->gap.start_ns = start_ns;
	g_free((char *)windows->gap.reason);
	windows->gap.reason = reason;
	windows->gap_told_to = 0;
}

static char *reason_for(int code)
{
	return g_strdup_printf("the daemon could not write (%s)", strerror(-code));
}

struct windows *windows_new(const char *directory, const struct run_row *run, int64_t last_end_ns)
{
	struct windows *windows = g_new(struct windows, 1);

	*windows = (struct windows){ .sink = { put_row, put_record, commit },
				     .store = store_writer_to(&windows->sink),
				     .rows = row_cache_new(),
				     .directory = directory,
				     .pattern = run,
				     .named_ns = last_end_ns };
	windows->live = live_new(windows->rows);
	if (last_end_ns)
		begin_gap(windows, last_end_ns - (real_now_ns() - (int64_t)now_ns()),
			  g_strdup("the daemon was not recording"));
	return windows;
}

static void tell_gap(struct windows *windows, int64_t end_ns)
{
	const struct row_target *target = &windows->targets[CURRENT];
	struct loss_row loss = { 0, loss_cause(LOSS_SAMPLE_NOT_WRITTEN)->cause.name,
				 (int64_t)windows->unwritten_samples };

	if (!target->writer || !windows->gap.reason)
		return;
	if (!windows->gap_told_to) {
		windows->gap.end_ns = end_ns;
		windows->gap_told_to = target->serial;
	}
	if (windows->gap.start_ns < windows->gap.end_ns)
		store_put_row(target->writer, TABLE_GAPS, &windows->gap);
	if (loss.count)
		store_put_loss(target->writer, &loss);
	windows->unwritten_samples = 0;
}

int windows_close_previous(struct windows *windows, struct error *err)
{
	struct row_target *target = &windows->targets[PREVIOUS];
	const struct run_row *run = &windows->runs[PREVIOUS];
	g_autofree char *log = NULL;

	if (!target->writer)
		return 0;

	int code = store_writer_close(g_steal_pointer(&target->writer), &log, err);
	int64_t since_ns = (int64_t)(windows->trouble_ns ?: now_ns()) - TROUBLE_DELAY_NS;

	if (code) {
		begin_gap(windows, CLAMP(since_ns, run->start_ns, run->end_ns), reason_for(code));
		tell_gap(windows, run->end_ns);
		return code;
	}
	windows->trouble_ns = 0;
	if (windows->gap_told_to && windows->gap_told_to <= target->serial) {
		g_free((char *)windows->gap.reason);
		windows->gap.reason = NULL;
	}
	return 0;
}

static void end_current(struct windows *windows, uint64_t time_ns)
{
	struct run_row *run = &windows->runs[CURRENT];

	windows_close_previous(windows, NULL);
	run->end_ns = (int64_t)time_ns;
	run->state = "finished";
	if (windows->targets[CURRENT].writer)
		store_put_run(windows->targets[CURRENT].writer, run);
	g_free((char *)windows->runs[PREVIOUS].id);
	windows->runs[PREVIOUS] = *run;
	windows->targets[PREVIOUS] = windows->targets[CURRENT];
	windows->targets[CURRENT] =
		(struct row_target){ NULL, windows->targets[PREVIOUS].serial + 1 };
	*run = (struct run_row){ 0 };
}

int windows_turn(struct windows *windows, uint64_t time_ns, struct error *err)
{
	struct row_target *target = &windows->targets[CURRENT];
	struct run_row *run = &windows->runs[CURRENT];

	end_current(windows, time_ns);
	*run = *windows->pattern;
	windows->named_ns = MAX(real_now_ns(), windows->named_ns + NS_PER_MS);
	run->id = store_run_id(windows->named_ns, RUN_WINDOW);
	run->start_ns = (int64_t)time_ns;
	if (!windows->directory)
		return 0;

	int code = store_writer_open(windows->directory, run, &target->writer, NULL);

	if (code) {
		begin_gap(windows, run->start_ns, reason_for(code));
		return fail(err, code, "cannot write in %s: %s; %s", windows->directory,
			    strerror(-code), store_cure_for(code));
	}
	store_writer_sync_every(target->writer, SYNC_PAUSE_S);
	row_cache_send_standing(windows->rows, target);
	tell_gap(windows, run->start_ns);
	return 0;
}

void windows_free(struct windows *windows)
{
	end_current(windows, now_ns());
	windows_close_previous(windows, NULL);
	g_free((char *)windows->runs[PREVIOUS].id);
	g_free((char *)windows->gap.reason);
	live_free(windows->live);
	row_cache_free(windows->rows);
	g_free(windows->store);
	g_free(windows);
}

struct store_writer *windows_store(const struct windows *windows)
{
	return windows->store;
}

struct row_cache *windows_rows(const struct windows *windows)
{
	return windows->rows;
}

struct live *windows_live(const struct windows *windows)
{
	return windows->live;
}

bool windows_are_written(const struct windows *windows)
{
	return !windows->directory || (windows->targets[CURRENT].writer && !windows->trouble_ns);
}

bool windows_have_new_trouble(struct windows *windows, struct error *err)
{
	struct store_writer *writer = windows->targets[CURRENT].writer;

	if (!writer || !store_writer_has_new_trouble(writer, err))
		return false;
	windows->trouble_ns = windows->trouble_ns ?: now_ns();
	return true;
}

const char *windows_oldest_open(const struct windows *windows)
{
	for (int i = PREVIOUS; i >= CURRENT; i--)
		if (windows->targets[i].writer)
			return windows->runs[i].id;
	return NULL;
}
