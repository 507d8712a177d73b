#include "output/summary.h"

#include "analyze/verdict.h"
#include "base/clock.h"
#include "output/headline.h"
#include "output/layout.h"
#include "output/units.h"

#define MIN_COMMAND_WIDTH 16

static void write_command_with(const struct profile *profile, const char *figures, FILE *out)
{
	size_t taken = text_width(SEPARATOR) + text_width(figures);
	bool has_room = taken + MIN_COMMAND_WIDTH <= PAGE_WIDTH;
	g_autofree char *command =
		headline_command(profile, NULL, has_room ? PAGE_WIDTH - taken : PAGE_WIDTH);

	if (has_several_jobs(profile))
		capitalise(command);
	if (text_width(command) + taken <= PAGE_WIDTH) {
		fprintf(out, "%s" SEPARATOR "%s\n", command, figures);
	} else {
		fprintf(out, "%s\n", command);
		print_paragraph(out, 0, "%s", figures);
	}
}

static void write_headline(const struct profile *profile, FILE *out)
{
	g_autofree char *scope = headline_scope(profile, NULL);
	g_autofree char *duration = headline_duration(profile);
	g_autofree char *quality = headline_quality(profile, NULL);
	g_autofree char *figures = g_strjoin(SEPARATOR, scope, duration, quality, NULL);
	g_autofree char *span = headline_span(profile);

	write_command_with(profile, profile->is_attached ? scope : figures, out);
	if (profile->is_attached)
		print_paragraph(out, 0, "%s" SEPARATOR "%s", capitalise(duration), quality);
	if (span)
		print_paragraph(out, 0, "%s", capitalise(span));
}

static void write_no_samples(const struct profile *profile, FILE *out)
{
	fputc('\n', out);
	if (profile->lost_samples)
		print_paragraph(out, 0, "There are no samples: all were lost.");
	else if (summary_unsampled_ns(profile) >= NOTABLE_UNSAMPLED_NS)
		print_paragraph(
			out, 0,
			"There are no samples: the CPU time was out of sight, as told below.");
	else if (!profile->ranks->len)
		print_paragraph(out, 0, "There are no samples: no process was recorded.");
	else if (profile->is_history)
		print_paragraph(out, 0,
				"There are no samples: the processes slept or waited, or used too "
				"little CPU time.");
	else if (profile->is_attached)
		print_paragraph(
			out, 0,
			"There are no samples: the %sprocesses slept or waited, or "
			"used too little CPU time. Attach for longer, or raise the rate with -F.",
			profile->is_partial ? "selected " : "");
	else
		print_paragraph(
			out, 0,
			"There are no samples: the %s used too little CPU time. Record a longer "
			"run, or raise the rate with -F.",
			profile->is_partial ? "selected ranks" : "command");
}

char *summary_other_runs(const struct profile *profile)
{
	if (!profile->other_runs)
		return NULL;
	return g_strdup_printf("run %s, one of %s here; choose another with --run (the names in "
			       "data/ end in their ids)",
			       profile->run,
			       format_counted(profile->other_runs + 1, "run", "runs").text);
}

void summary_write(const struct profile *profile, FILE *out)
{
	g_autoptr(GArray) verdicts = verdicts_of(profile);

	write_headline(profile, out);
	summary_write_kills(profile, out);
	if (has_several_jobs(profile))
		summary_write_jobs(profile, out);
	if (profile->samples)
		summary_write_verdicts(profile, verdicts, out);
	else
		write_no_samples(profile, out);
	summary_write_gpu_answers(profile, out);
	if (!has_several_jobs(profile)) {
		summary_write_groups(profile, out);
		summary_write_ranks(profile, verdicts, out);
	}
	summary_write_idle_ranks(profile, out);
	summary_write_functions(profile, out);
	summary_write_gpu(profile, out);
	summary_write_sycl(profile, out);
	summary_write_memory(profile, out);
	summary_write_devices(profile, out);
	summary_write_caveats(profile, out);
}
