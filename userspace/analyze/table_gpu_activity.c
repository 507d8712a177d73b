/* table_gpu_activity.c - each rank's use of each device: busy time, gaps, and their code. */
#include "analyze/gpu_activity.h"
#include "analyze/gpu_columns.h"

#define UNSAMPLED_NAME "[not sampled]"

/* clang-format off */
#define CLOSING_COLUMNS				\
	{ "timing", CELL_TEXT, NULL },		\
	{ "address", CELL_TEXT, NULL },		\
	GPU_OWNER_COLUMNS

#define CLOSING_CELLS(activity)			\
	text_cell((activity)->timing),		\
	text_cell((activity)->address),		\
	GPU_OWNER_CELLS((activity)->rank)
/* clang-format on */

static const struct column activity_columns[] = {
	{ "rank", CELL_NUMBER, NULL },
	{ "device", CELL_NAME, NULL },
	{ "span_s", CELL_SECONDS, "span" },
	{ "busy_s", CELL_SECONDS, "busy" },
	{ "busy_pct", CELL_PERCENT, "of span" },
	{ "busy_of_life_pct", CELL_PERCENT, "of life" },
	{ "transfer_s", CELL_SECONDS, "only transfers" },
	{ "idle_s", CELL_SECONDS, "idle" },
	{ "unknown_s", CELL_SECONDS, "unknown" },
	{ "blocked_s", CELL_SECONDS, "host blocked" },
	{ "untimed_calls", CELL_COUNT, "untimed" },
	CLOSING_COLUMNS,
};

static void add_activity(struct table *table, const struct gpu_activity *activity)
{
	bool has_times = activity->has_times;
	uint64_t unknown_ns = activity->span_ns - activity->busy_ns - activity->idle_ns;
	uint64_t life_ns = MAX(activity->rank->application->lifetime_ns, activity->span_ns);
	uint64_t blocked_ns;
	bool has_waits = gpu_activity_blocked(activity, &blocked_ns);

	table_add(table, id_cell(activity->rank->number), text_cell(activity->name),
		  cell_if(has_times, activity->span_ns), cell_if(has_times, activity->busy_ns),
		  percent_cell(activity->busy_ns, activity->span_ns),
		  percent_cell(activity->busy_ns, has_times ? life_ns : 0),
		  cell_if(has_times && !g_strcmp0(activity->timing, TIMING_DEVICE),
			  gpu_activity_transfer_ns(activity)),
		  cell_if(has_times && (activity->idle_ns || !unknown_ns), activity->idle_ns),
		  cell_if(has_times, unknown_ns), cell_if(has_waits, blocked_ns),
		  number_cell(activity->untimed_calls), CLOSING_CELLS(activity));
}

struct table *gpu_activity_table(const struct profile *profile)
{
	struct table *table = table_new(activity_columns, G_N_ELEMENTS(activity_columns));

	for_each_row (const struct gpu_activity, activity, profile->gpu_activities)
		add_activity(table, activity);
	return table;
}

static const struct column gap_columns[] = {
	{ "rank", CELL_NUMBER, NULL },	       { "device", CELL_TEXT, NULL },
	{ "before", CELL_NAME, NULL },	       { "caller", CELL_TEXT, NULL },
	{ "gaps", CELL_COUNT, NULL },	       { "total_ns", CELL_NANOSECONDS, "total" },
	{ "max_ns", CELL_NANOSECONDS, "max" }, CLOSING_COLUMNS,
};

struct table *gpu_gaps_table(const struct profile *profile)
{
	struct table *table = table_new(gap_columns, G_N_ELEMENTS(gap_columns));

	for_each_row (const struct gpu_activity, activity, profile->gpu_activities) {
		for (guint i = 0; i < activity->gaps_count; i++) {
			const struct idle_gaps *gaps = &activity->gaps[i];

			table_add(table, id_cell(activity->rank->number), text_cell(activity->name),
				  text_cell(gaps->operation->name), frame_cell(gaps->caller),
				  number_cell(gaps->count), number_cell(gaps->total_ns),
				  number_cell(gaps->max_ns), CLOSING_CELLS(activity));
		}
	}
	return table;
}

static const struct column idle_columns[] = {
	{ "rank", CELL_NUMBER, NULL },	    { "device", CELL_TEXT, NULL },
	{ "function", CELL_NAME, NULL },    { "module", CELL_TEXT, NULL },
	{ "idle_s", CELL_SECONDS, "idle" }, { "idle_pct", CELL_PERCENT, "of idle" },
	{ "samples", CELL_COUNT, NULL },    CLOSING_COLUMNS,
};

static void add_code(struct table *table, const struct gpu_activity *activity,
		     const struct host_code *code)
{
	table_add(table, id_cell(activity->rank->number), text_cell(activity->name),
		  text_cell(code->function->name), text_cell(code->function->module),
		  number_cell(code->time_ns), percent_cell(code->time_ns, activity->idle_ns),
		  number_cell(code->samples), CLOSING_CELLS(activity));
}

struct table *gpu_idle_table(const struct profile *profile)
{
	static const struct frame unsampled = { .name = UNSAMPLED_NAME };
	struct table *table = table_new(idle_columns, G_N_ELEMENTS(idle_columns));

	for_each_row (const struct gpu_activity, activity, profile->gpu_activities) {
		for (guint i = 0; i < activity->code_count; i++)
			add_code(table, activity, &activity->code[i]);
		if (activity->unsampled_ns)
			add_code(table, activity,
				 &(struct host_code){ &unsampled, 0, activity->unsampled_ns });
	}
	return table;
}
