/* summary_gpu_answers.c - in plain words, what holds a job's GPUs back. */
#include "analyze/gpu_finding.h"
#include "analyze/gpu_placement.h"
#include "analyze/gpu_waits.h"
#include "analyze/gpu_work.h"
#include "output/layout.h"
#include "output/rank_names.h"
#include "output/summary.h"
#include "output/units.h"

#define MAX_NAME_WIDTH 60
#define MAX_JOBS 3
/* Fewer say too little of where time went. */
#define MIN_SAMPLES 10

static void append_name(GString *text, const char *before, const char *name)
{
	g_autofree char *fitted = name_shorten(name ?: UNKNOWN_NAME, MAX_NAME_WIDTH);

	g_string_append_printf(text, "%s%s", before, fitted);
}

/* An attached job's may have no name. */
static void append_device(GString *text, const char *before, const struct gpu_activity *activity)
{
	append_name(text, before, activity->name ?: activity->address ?: "its GPU");
}

static void append_caller(GString *text, const struct frame *caller)
{
	if (caller)
		append_name(text, ", called from ", caller->name);
}

static void append_part_of_span(GString *text, const struct gpu_activity *activity,
				uint64_t time_ns)
{
	g_string_append_printf(text, "%s of the %s from its first GPU work to its last",
			       format_time(time_ns).text, format_time(activity->span_ns).text);
}

static void append_host_code(GString *text, const struct gpu_activity *activity)
{
	const struct host_code *top = activity->code_count ? activity->code : NULL;
	bool has_enough =
		activity->period_ns && activity->idle_ns >= MIN_SAMPLES * activity->period_ns;
	bool was_off = has_enough && activity->unsampled_ns > activity->idle_ns / 2;

	if (was_off)
		g_string_append(text, " Meanwhile its launching thread was mostly off the CPU: "
				      "asleep, blocked or without a core.");
	if (top && top->samples >= MIN_SAMPLES) {
		append_name(text, was_off ? " Otherwise it ran " : " Meanwhile it ran ",
			    top->function->name);
		g_string_append_printf(text, ", for about %s.", format_time(top->time_ns).text);
	}
}

static const char *append_idle(GString *text, const struct gpu_activity *activity)
{
	const struct idle_gaps *gaps = activity->gaps;

	append_device(text, " left ", activity);
	g_string_append(text, " idle for ");
	append_part_of_span(text, activity, activity->idle_ns);
	g_string_append_c(text, '.');
	append_host_code(text, activity);
	if (activity->gaps_count && gaps->total_ns > activity->idle_ns / 2) {
		g_string_append_printf(text, " Most of the idle time was in %s",
				       format_counted(gaps->count, "gap", "gaps").text);
		append_name(text, " before ", gaps->operation->name);
		append_caller(text, gaps->caller);
		g_string_append_c(text, '.');
	}
	return "gpu_idle";
}

static const char *append_transfers(GString *text, const struct profile *profile,
				    const struct gpu_activity *activity)
{
	g_autoptr(keyed_set) transfers = gpu_work_collect(profile, activity->rank, GPU_TRANSFERS);

	append_device(text, " had ", activity);
	g_string_append(text, " move data and run no kernel for ");
	append_part_of_span(text, activity, gpu_activity_transfer_ns(activity));
	g_string_append_c(text, '.');
	for (guint i = 0; i < transfers->entries->len; i++) {
		const struct gpu_work *work = transfers->entries->pdata[i];
		g_autofree char *direction = g_strdelimit(g_strdup(work->direction), "_", ' ');
		struct cell rate = gpu_work_rate(work);

		if (work->device != activity->name || !work->calls)
			continue;
		append_name(text, " The largest part was ", direction);
		g_string_append_printf(
			text, ": %s of %s on average",
			format_counted(work->calls, "call", "calls").text,
			format_bytes((double)work->bytes / (double)work->calls).text);
		if (rate.is_set)
			g_string_append_printf(text, ", at %s/s", format_bytes(rate.number).text);
		g_string_append_c(text, '.');
		break;
	}
	return "transfers";
}

static const char *append_blocked(GString *text, const struct gpu_activity *activity)
{
	g_autoptr(keyed_set) waits = gpu_waits_collect(activity->rank, activity);
	const struct gpu_wait *top = waits->entries->pdata[0];
	uint64_t blocked_ns;

	gpu_activity_blocked(activity, &blocked_ns);
	g_string_append_printf(text, " was blocked for %s", format_time(blocked_ns).text);
	append_device(text, " waiting for ", activity);
	append_name(text, waits->entries->len > 1 ? ", longest in " : ", in ", top->call->name);
	append_caller(text, top->caller);
	g_string_append(text, ". The device was busy for ");
	append_part_of_span(text, activity, activity->busy_ns);
	g_string_append_c(text, '.');
	return "gpu_waits";
}

static void append_doubts(GString *text, const struct gpu_activity *activity)
{
	uint64_t unknown_ns = activity->span_ns - activity->busy_ns - activity->idle_ns;

	if (!g_strcmp0(activity->timing, TIMING_SAMPLED))
		g_string_append(text,
				" The device's times are estimated from looks at its queues.");
	if (!g_strcmp0(activity->timing, TIMING_DRIVER))
		g_string_append(text, " The device's times are those of the driver's batches.");
	if (unknown_ns)
		g_string_append_printf(text, " Work without a time may have run in another %s.",
				       format_time(unknown_ns).text);
}

static void write_finding(const struct profile *profile, const struct gpu_finding *finding,
			  FILE *out)
{
	const struct gpu_activity *activity = finding->activity;
	g_autofree char *rank = rank_name(profile, activity->rank);
	g_autoptr(GString) text = g_string_new(capitalise(rank));
	const char *table = finding->cost == GPU_COST_IDLE ? append_idle(text, activity)
			    : finding->cost == GPU_COST_BLOCKED
				    ? append_blocked(text, activity)
				    : append_transfers(text, profile, activity);

	append_doubts(text, activity);
	if (finding->other_ranks)
		g_string_append_printf(text, " To a lesser degree, the same holds for %s.",
				       (activity->rank->number == NO_RANK
						? format_counted(finding->other_ranks,
								 "other process", "other processes")
						: format_counted(finding->other_ranks, "other rank",
								 "other ranks"))
					       .text);
	fputc('\n', out);
	print_paragraph(out, 0, "%s See --table %s.", text->str, table);
}

static void write_findings(const struct profile *profile, FILE *out)
{
	const struct gpu_activity *all = (const void *)profile->gpu_activities->data;
	guint count = profile->gpu_activities->len, written = 0;

	for (guint first = 0, end = 0; first < count && written < MAX_JOBS; first = end) {
		while (end < count && all[end].rank->job == all[first].rank->job)
			end++;

		struct gpu_finding finding = gpu_finding_of(&all[first], &all[end]);

		if (!finding.activity)
			continue;
		write_finding(profile, &finding, out);
		written++;
	}
}

static void write_sharing(const struct profile *profile, FILE *out)
{
	g_autoptr(GArray) placements = gpu_placements_of(profile);
	const struct gpu_placement *worst = NULL;
	const struct node *counted = NULL;
	guint nodes = 0;

	for (guint i = 0; i < placements->len; i++) {
		const struct gpu_placement *own =
			&g_array_index(placements, struct gpu_placement, i);

		if (!own->spare_count)
			continue;
		nodes += !worst || own->device->node != counted;
		counted = own->device->node;
		worst = !worst || own->ranks->len > worst->ranks->len ? own : worst;
	}
	if (!worst)
		return;

	g_autofree char *ranks = rank_names(profile, worst->ranks);
	g_autoptr(GString) text = g_string_new(capitalise(ranks));

	append_name(text, " shared the GPU at ", worst->device->address);
	append_name(text, " on ", worst->device->node->host);
	append_name(text, ", while the one at ", worst->spare->address);
	if (worst->spare_count > 1)
		g_string_append_printf(text, " and %u more", worst->spare_count - 1);
	g_string_append(text, " stood idle.");
	if (nodes > 1)
		g_string_append_printf(text, " The like happened on %s.",
				       format_counted(nodes - 1, "other node", "other nodes").text);
	fputc('\n', out);
	print_paragraph(out, 0,
			"%s Have each rank choose its GPU by its local rank. See --table "
			"gpu_placement.",
			text->str);
}

void summary_write_gpu_answers(const struct profile *profile, FILE *out)
{
	if (profile->gpu_activities->len || profile->device_shares->entries->len)
		write_sharing(profile, out);
	write_findings(profile, out);
}
