#include "cli/selection.h"

#include <signal.h>
#include <stdlib.h>

#include "analyze/gpu_waits.h"
#include "analyze/load.h"
#include "analyze/rank_list.h"
#include "base/moment.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "daemon/lookup.h"
#include "output/headline.h"
#include "output/summary.h"

static const char shared_help[] =
	"  -o, --output PATH  write to PATH instead of standard output\n"
	"  -h, --help         show this help\n"
	"\n"
	"Selection:\n"
	"  --ranks LIST       only these ranks, such as 0,4-7\n"
	"  --run ID           this run instead of the latest: its store is data/<host>.<ID>.db\n"
	"  --world ID         only this launch of an MPI program (see --table ranks)\n"
	"  --job ID           only this batch job (see --table jobs)\n"
	"  --user NAME        only this user's jobs and processes; a uid will do\n"
	"  --since TIME       only from then on: 03:00, '2026-12-24 03:00', '2h ago', ISO 8601\n"
	"  --until TIME       only until then\n"
	"\n"
	"DIR is a directory that record or merge wrote, or one file in it. Several are read\n"
	"together, if they hold parts of one run. Without a DIR, --job, --user, --since and\n"
	"--until read the daemon's history: the spool and this node's daemon, as named in\n"
	"/etc/rankflame.conf or in the file that --config names.\n";

static bool read_time(const char *option, const char *text, GDateTime *now, int64_t after_ns,
		      int64_t *time_ns)
{
	if (!text || moment_parse(text, now, after_ns, time_ns))
		return true;
	complain("--%s cannot be '%s': write a time like 03:00, '2026-12-24 03:00', 'last Tuesday "
		 "3am', '2h ago' or 2026-12-24T03:00:00+01:00",
		 option, text);
	return false;
}

static bool read_span(struct selection *selection, const char *since, const char *until)
{
	g_autoptr(GDateTime) now = since || until ? g_date_time_new_now_local() : NULL;

	if (!read_time("since", since, now, 0, &selection->since_ns) ||
	    !read_time("until", until, now, selection->since_ns, &selection->until_ns))
		return false;
	if (!until || selection->since_ns < selection->until_ns)
		return true;

	g_autofree char *span = selection_format_span(selection->since_ns, selection->until_ns);

	complain("the span %s ends before it begins: swap --since and --until", span);
	return false;
}

static int finish_parsing(struct reading *reading, const char *ranks, const char *command)
{
	const struct selection *selection = &reading->selection;
	struct error err;

	if (ranks && rank_list_parse(ranks, &reading->selection.ranks, &err)) {
		complain("%s", err.text);
		return EXIT_USAGE;
	}
	if (!*reading->paths && !selection->job && !selection->user && !selection->since_ns &&
	    !selection->until_ns) {
		complain("%s needs a recording: name the directory that 'rankflame record' wrote, "
			 "or ask the daemon with --job or --since",
			 command);
		return EXIT_USAGE;
	}
	return READING_CONTINUES;
}

int reading_parse(struct reading *reading, int argc, char **argv, const struct own_option *own,
		  void (*print_help)(void))
{
	const char *ranks = NULL, *since = NULL, *until = NULL;
	const struct own_option shared[] = {
		{ "output", &reading->output },
		{ "ranks", &ranks },
		{ "run", &reading->selection.run },
		{ "world", &reading->selection.world },
		{ "job", &reading->selection.job },
		{ "user", &reading->selection.user },
		{ "since", &since },
		{ "until", &until },
		{ "config", &reading->config },
		{ NULL, NULL },
	};
	char **paths;
	int status = options_parse(argc, argv, (const struct own_option *[]){ shared, own, NULL },
				   &paths);

	if (status == OPTIONS_ASK_FOR_HELP) {
		print_help();
		fputs(shared_help, stdout);
		return EXIT_SUCCESS;
	}
	if (status != OPTIONS_CONTINUE)
		return status;
	reading->paths = (const char *const *)paths;
	return read_span(&reading->selection, since, until)
		       ? finish_parsing(reading, ranks, argv[0])
		       : EXIT_USAGE;
}

void reading_release(struct reading *reading)
{
	g_clear_pointer(&reading->selection.ranks, g_array_unref);
}

struct profile *reading_load(const struct reading *reading)
{
	g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
	struct profile *profile = NULL;
	struct error err;

	progress_listen(progress_show);

	int result = *reading->paths ? profile_load(reading->paths, &reading->selection, warnings,
						    &profile, &err)
				     : lookup_load(reading->config, &reading->selection, warnings,
						   &profile, &err);

	progress_clear();
	for (guint i = 0; i < warnings->len; i++)
		complain("%s", (const char *)warnings->pdata[i]);
	if (result)
		complain("%s", err.text);
	else if (reading->selection.run)
		profile->other_runs = 0; /* whoever names a run knows of them */
	return profile;
}

void reading_remark(const struct profile *profile, enum need need)
{
	g_autofree char *others = summary_other_runs(profile);
	g_autofree char *span = headline_span(profile);
	g_autofree char *nodes = summary_absent_nodes(profile);

	if (nodes)
		complain("%s", nodes);
	if (span)
		complain("%s", span);
	if (others)
		complain("this is %s", others);
	if (need == NEEDS_SAMPLES && !profile->samples)
		complain("there are no samples: record a longer run, or raise the rate with -F");
	if ((need == NEEDS_GPU_WORK || need == NEEDS_GPU_TIME || need == NEEDS_GPU_ACTIVITY) &&
	    !profile->has_gpu_work)
		complain("no GPU work was seen: if there was some, the summary or "
			 "'rankflame doctor' says why");
	else if (need == NEEDS_GPU_TIME && !profile->has_gpu_time)
		complain("GPU work was counted but not timed: try --metric launches");
	else if (need == NEEDS_GPU_ACTIVITY && !profile->has_gpu_time)
		complain("GPU work was counted but not timed, so busy and idle times are unknown: "
			 "start the job with rankflame record -- COMMAND");
	else if (need == NEEDS_GPU_ACTIVITY &&
		 (profile->resolution_ns || !profile->gpu_activities->len))
		complain("this recording is summed up or of format 1, so busy and idle times are "
			 "unknown: see --table kernels, or record again");
	if (need == NEEDS_GPU_WAITS && !has_gpu_waits(profile))
		complain("no wait for a GPU was seen%s",
			 profile->is_attached ? ": that takes rankflame record -- COMMAND" : "");
	if (need == NEEDS_MEMORY && !profile->has_memory)
		complain("no memory was recorded: record without --no-memory, or see the summary");
	if (need == NEEDS_BUFFERS && !profile->has_buffers)
		complain("no GPU buffer was seen to be made");
	if (need == NEEDS_DEVICES && !profile->devices->len)
		complain("the recording knows of no GPU");
}

int reading_write(const struct reading *reading, file_filler *fill, const void *subject)
{
	struct error err;

	/* A closed pipe and a file size limit are errors to report, like a full disk. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	int result = file_write(reading->output, fill, subject, &err);

	progress_clear();
	if (result)
		complain("%s", err.text);
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}
