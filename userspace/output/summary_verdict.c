/* summary_verdict.c - say which rank is slow, in which code, and what that costs. */
#include <inttypes.h>
#include <math.h>

#include "analyze/verdict.h"
#include "output/headline.h"
#include "output/layout.h"
#include "output/summary.h"
#include "output/units.h"

#define MAX_VERDICTS 3
#define MAX_NAME_WIDTH 60
#define MIN_NOTABLE_MPI_SHARE 0.1
#define MIN_NOTABLE_LOSS 0.02
#define MIN_NOTABLE_UNSAMPLED 0.2

static void append_name(GString *text, const char *before, const char *name)
{
	g_autofree char *shortened = name_shorten(name, MAX_NAME_WIDTH);

	g_string_append_printf(text, "%s%s", before, shortened);
}

static void append_calls(GString *text, const struct top_excess *calls)
{
	double share = calls->first.ns / calls->sum_ns;

	append_name(text,
		    share >= 0.9   ? " in "
		    : share >= 0.5 ? ", mostly in "
				   : ", above all in ",
		    calls->first.name);
}

static void append_waiting(GString *text, const struct verdict *verdict)
{
	struct figure wait = format_time(verdict->mean_wait_ns);

	if (verdict->waiting_count == 1)
		g_string_append_printf(text, " kept rank %" PRId64 " waiting about %s",
				       verdict->first_waiting->number, wait.text);
	else
		g_string_append_printf(text, " kept %s ranks waiting about %s %s",
				       format_count(verdict->waiting_count).text, wait.text,
				       verdict->max_wait_ns <= 1.25 * verdict->min_wait_ns
					       ? "each"
					       : "on average");
	append_calls(text, &verdict->calls);
}

static void append_cause(GString *text, const struct verdict *verdict)
{
	const struct top_excess *causes = &verdict->causes;

	if (verdict->slowness == SLOW_OFF_CPU) {
		g_string_append(text,
				". It did little more work than the others, so it was probably "
				"blocked, asleep or sharing its core.");
		return;
	}

	bool has_second = causes->second.ns >= causes->first.ns / 2;
	double named_ns = causes->first.ns + (has_second ? causes->second.ns : 0);

	append_name(text,
		    verdict->slowness == SLOW_ON_RING ? ", while the GPU ran its batches on "
						      : ", while it ran ",
		    causes->first.name);
	if (has_second)
		append_name(text, " and ", causes->second.name);
	if (verdict->slowness == SLOW_ON_GPU)
		g_string_append(text, " on the GPU");
	g_string_append(text, named_ns < causes->sum_ns / 2 ? ", among much else." : ".");
}

static void append_slow_rank(GString *text, const struct verdict *verdict)
{
	g_autofree char *host =
		text_abridge(verdict->slow->application->node->host, MAX_NAME_WIDTH);

	g_string_append_printf(text, "Rank %" PRId64 " (%s)", verdict->slow->number, host);
	if (verdict->waiting_count)
		append_waiting(text, verdict);
	else
		g_string_append_printf(text, " worked about %s longer than the %s",
				       format_time(verdict->lead_ns).text,
				       verdict->world.size == 2 ? "other rank" : "others' average");
	append_cause(text, verdict);
	if (verdict->as_slow_count)
		g_string_append_printf(
			text, " %s about as slow.",
			format_counted(verdict->as_slow_count, "other rank is", "other ranks are")
				.text);
}

static void append_balance(GString *text, const struct verdict *verdict)
{
	if (verdict->is_too_short)
		g_string_append(
			text, "The ranks are balanced as far as so few samples can tell: record a "
			      "longer run, or raise the rate with -F.");
	else
		g_string_append_printf(
			text, "The ranks are balanced: the slowest is within %s of the %s.",
			format_time(verdict->margin_ns).text,
			verdict->world.size == 2 ? "other" : "others' average");
	if (verdict->is_too_short || verdict->mpi_share < MIN_NOTABLE_MPI_SHARE)
		return;
	g_string_append_printf(text,
			       " They spend %.0f%% of their CPU time communicating or waiting",
			       100 * verdict->mpi_share);
	append_calls(text, &verdict->calls);
	g_string_append_c(text, '.');
}

static void write_verdict(const struct profile *profile, const struct verdict *verdict, FILE *out)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_autofree char *world = headline_world(profile, verdict->world.ranks[0]);

	if (world)
		g_string_append_printf(text, "%s: ", capitalise(world));
	(verdict->slow ? append_slow_rank : append_balance)(text, verdict);
	fputc('\n', out);
	print_paragraph(out, 0, "%s", text->str);
	if (verdict->slow)
		print_paragraph(out, 0,
				"Evening that out would save up to %.0f%% of %s (an estimate from "
				"sampled time).",
				ceil(100 * verdict->saving - 0.01),
				profile->is_attached	      ? "its recorded time"
				: profile->has_several_worlds ? "that launch"
							      : "the run");
}

static void write_remainder(const GArray *verdicts, FILE *out)
{
	guint unbalanced = 0;

	for (guint i = MAX_VERDICTS; i < verdicts->len; i++)
		unbalanced += g_array_index(verdicts, struct verdict, i).slow != NULL;
	fputc('\n', out);
	print_paragraph(
		out, 0, "Of %s, %u had a slow rank. Choose one with --world.",
		format_counted(verdicts->len - MAX_VERDICTS, "more world", "more worlds").text,
		unbalanced);
}

void summary_write_verdicts(const struct profile *profile, const GArray *verdicts, FILE *out)
{
	for (guint i = 0; i < MIN(verdicts->len, MAX_VERDICTS); i++)
		write_verdict(profile, &g_array_index(verdicts, struct verdict, i), out);
	if (verdicts->len > MAX_VERDICTS)
		write_remainder(verdicts, out);
	if (verdicts->len &&
	    (profile->lost_samples > MIN_NOTABLE_LOSS * profile->samples ||
	     summary_unsampled_ns(profile) > MIN_NOTABLE_UNSAMPLED * profile->cpu_ns ||
	     profile->gaps->len || profile->unread_stores))
		print_paragraph(out, 0,
				"Part of the run is missing, as told below, so this may be wrong.");
}
