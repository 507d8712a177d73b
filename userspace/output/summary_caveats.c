/* summary_caveats.c - everything that was interrupted, lost, cut short or out of sight. */
#include <stdarg.h>
#include <string.h>

#include "analyze/stack_names.h"
#include "base/clock.h"
#include "base/moment.h"
#include "output/layout.h"
#include "output/summary.h"
#include "output/units.h"
#include "store/causes.h"

#define MAX_CAVEAT_WIDTH 600
#define MAX_OF_A_KIND 5
#define MAX_NOTES 12
#define MAX_PLACES 3

/* caveats is an array of texts, in every function here. */
static void G_GNUC_PRINTF(2, 3) add(GPtrArray *caveats, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_ptr_array_add(caveats, g_strdup_vprintf(format, arguments));
	va_end(arguments);
}

/* Replaces what comes after the first limit caveats since start by their number. */
static void abridge(GPtrArray *caveats, guint start, guint limit, const char *plural)
{
	guint count = caveats->len - start;

	if (count <= limit + 1)
		return;
	g_ptr_array_set_size(caveats, start + limit);
	add(caveats, "… and %s more %s.", format_count(count - limit).text, plural);
}

/* " because ...: remedy." The word may be one that only a later release knows. */
static char *reason_of(const struct cause *cause, const char *word)
{
	if (!cause)
		return g_strdup_printf(" for the reason '%s'.", word);
	return g_strdup_printf(" because %s%s%s.", cause->meaning, cause->remedy ? ": " : "",
			       cause->remedy ?: "");
}

static void add_interruptions(GPtrArray *caveats, const struct profile *profile)
{
	struct interruption {
		const char *reason;
		const char *first_host;
		guint nodes;
	};
	g_autoptr(keyed_set) reasons = keyed_new(struct interruption, first_host);

	for (guint i = 0; i < profile->nodes->len; i++) {
		const struct node *node = profile->nodes->pdata[i];
		struct interruption key = { .reason = node->interruption };
		struct interruption *same = key.reason ? keyed_get(reasons, &key) : NULL;

		if (same && !same->nodes++)
			same->first_host = node->host;
	}
	for (guint i = 0; i < reasons->entries->len; i++) {
		const struct interruption *same = reasons->entries->pdata[i];

		if (same->nodes == profile->nodes->len)
			add(caveats, "Interrupted, because %s.", same->reason);
		else if (same->nodes == 1)
			add(caveats, "Interrupted on %s, because %s.", same->first_host,
			    same->reason);
		else
			add(caveats, "Interrupted on %u nodes, such as %s, because %s.",
			    same->nodes, same->first_host, same->reason);
	}
}

static void add_losses(GPtrArray *caveats, const struct profile *profile)
{
	for (guint i = 0; i < profile->losses->entries->len; i++) {
		const struct lost *lost = profile->losses->entries->pdata[i];
		const struct loss_cause *known = loss_cause_find(lost->cause);
		g_autofree char *reason = reason_of(known ? &known->cause : NULL, lost->cause);
		double taken = (double)profile->samples + profile->lost_samples;

		if (known && known->is_samples)
			add(caveats, "Lost %s (%s)%s",
			    format_counted(lost->count, "sample", "samples").text,
			    format_share(lost->count / taken).text, reason);
		else
			add(caveats, "Lost %s %s%s", format_count(lost->count).text,
			    known ? known->unit : "events", reason);
	}
}

double summary_unsampled_ns(const struct profile *profile)
{
	double ms = 0;

	for (guint i = 0; i < profile->losses->entries->len; i++) {
		const struct lost *lost = profile->losses->entries->pdata[i];
		const struct loss_cause *known = loss_cause_find(lost->cause);

		if (known && !strcmp(known->unit, LOST_CPU_TIME))
			ms += (double)lost->count;
	}
	return ms * NS_PER_MS;
}

struct cut_summary {
	const char *cause;
	uint64_t samples;
	guint place_count;
	const char *places[MAX_PLACES];
};

static int compare_cuts(const void *a, const void *b)
{
	const struct cut *first = *(void *const *)a, *second = *(void *const *)b;

	return COMPARE(second->samples, first->samples);
}

static void add_cut(GPtrArray *caveats, const struct profile *profile,
		    const struct cut_summary *cut)
{
	static const struct cause not_stored = { .meaning = "the store lacks a part of them" };
	const struct cause *known =
		strcmp(cut->cause, CUT_NOT_STORED) ? cut_cause_find(cut->cause) : &not_stored;
	g_autofree char *reason = reason_of(known, cut->cause);
	g_autoptr(GString) places = g_string_new(NULL);

	for (guint i = 0; i < MIN(cut->place_count, MAX_PLACES); i++)
		g_string_append_printf(places, "%s%s", i ? ", " : " Their walks stopped in ",
				       cut->places[i]);
	if (cut->place_count > MAX_PLACES)
		g_string_append_printf(places, " and %u more", cut->place_count - MAX_PLACES);
	add(caveats, "%s of stacks (%s) are truncated%s%s%s",
	    format_share((double)cut->samples / profile->samples).text,
	    format_count(cut->samples).text, reason, places->str, places->len ? "." : "");
}

static void add_cuts(GPtrArray *caveats, const struct profile *profile)
{
	g_autoptr(GPtrArray) cuts = g_ptr_array_copy(profile->cuts->entries, NULL, NULL);
	g_autoptr(keyed_set) causes = keyed_new(struct cut_summary, samples);

	g_ptr_array_sort(cuts, compare_cuts);
	for (guint i = 0; i < cuts->len; i++) {
		const struct cut *cut = cuts->pdata[i];

		if (!cut->samples)
			break;

		struct cut_summary *same =
			keyed_get(causes, &(struct cut_summary){ .cause = cut->cause });

		add_to(&same->samples, cut->samples);
		if (cut->module && same->place_count++ < MAX_PLACES)
			same->places[same->place_count - 1] = cut->module;
	}
	for (guint i = 0; i < causes->entries->len; i++)
		add_cut(caveats, profile, causes->entries->pdata[i]);
}

static char *span_of_gap(const struct profile *profile, const struct gap *gap)
{
	int64_t began_ns = node_real_time(gap->node, gap->node->start_ns);
	uint64_t room_ns = INT64_MAX - began_ns;

	if (profile->is_history && !gap->is_open)
		return moment_format_span(began_ns + (int64_t)MIN(gap->start_ns, room_ns),
					  began_ns + (int64_t)MIN(gap->end_ns, room_ns));
	return g_strdup_printf("%s to %s", format_time(gap->node->lag_ns + gap->start_ns).text,
			       gap->is_open ? "the end"
					    : format_time(gap->node->lag_ns + gap->end_ns).text);
}

static void add_gaps(GPtrArray *caveats, const struct profile *profile)
{
	for (guint i = 0; i < profile->gaps->len; i++) {
		const struct gap *gap = &g_array_index(profile->gaps, struct gap, i);
		g_autofree char *span = span_of_gap(profile, gap);

		add(caveats, "Gap on %s: records from %s are missing%s%s.", gap->node->host, span,
		    gap->reason ? ", because " : "", gap->reason ?: "");
	}
}

static void add_module_problems(GPtrArray *caveats, const struct profile *profile)
{
	for (guint i = 0; i < profile->problems->entries->len; i++) {
		const struct module_problem *problem = profile->problems->entries->pdata[i];

		if (strstr(problem->problem, problem->path))
			add(caveats, "Names or callers are missing: %s.", problem->problem);
		else
			add(caveats, "Names or callers are missing in %s: %s.", problem->path,
			    problem->problem);
	}
}

static void add_notes(GPtrArray *caveats, const struct profile *profile)
{
	for (guint i = 0; i < profile->notes->entries->len; i++)
		add(caveats, "%s", ((const struct note *)profile->notes->entries->pdata[i])->text);
}

static void add_absent_nodes(GPtrArray *caveats, const struct profile *profile)
{
	g_autofree char *nodes = summary_absent_nodes(profile);

	if (nodes)
		add(caveats, "%s.", nodes);
}

static void add_stores(GPtrArray *caveats, const struct profile *profile)
{
	g_autofree char *others = summary_other_runs(profile);

	if (profile->unread_stores)
		add(caveats, "The figures leave out %s not be read.",
		    format_counted(profile->unread_stores, "store that could", "stores that could")
			    .text);
	if (profile->unread_merges)
		add(caveats, "The figures may lack the nodes in %s not be read.",
		    format_counted(profile->unread_merges, "merged file that could",
				   "merged files that could")
			    .text);
	if (others)
		add(caveats, "This is %s.", others);
}

static const struct kind {
	void (*add)(GPtrArray *caveats, const struct profile *profile);
	guint limit;
	const char *plural;
} kinds[] = {
	{ add_absent_nodes, 1, "lists of nodes" },
	{ summary_add_absent_ranks, MAX_OF_A_KIND, "launches with ranks out of sight" },
	{ add_interruptions, MAX_OF_A_KIND, "interruptions" },
	{ add_losses, LOSS_COUNT, "kinds of loss" },
	{ add_cuts, STACK_END_COUNT, "causes of truncation" },
	{ add_gaps, MAX_OF_A_KIND, "gaps" },
	{ add_module_problems, MAX_OF_A_KIND, "files with problems" },
	{ summary_add_unseen_kernels, MAX_OF_A_KIND,
	  "holders of a GPU whose kernels are not seen" },
	{ add_notes, MAX_NOTES, "notes" },
	{ add_stores, MAX_OF_A_KIND, "remarks" },
};

void summary_write_caveats(const struct profile *profile, FILE *out)
{
	g_autoptr(GPtrArray) caveats = g_ptr_array_new_with_free_func(g_free);

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		guint start = caveats->len;

		kinds[i].add(caveats, profile);
		abridge(caveats, start, kinds[i].limit, kinds[i].plural);
	}
	if (caveats->len)
		fputc('\n', out);
	for (guint i = 0; i < caveats->len; i++) {
		g_autofree char *text = text_abridge(caveats->pdata[i], MAX_CAVEAT_WIDTH);

		print_paragraph(out, 2, "%s", text);
	}
}
