#include "cli/selection.h"

#include <signal.h>
#include <stdlib.h>

#include "analyze/load.h"
#include "analyze/rank_list.h"
#include "base/progress.h"
#include "cli/commands.h"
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
	"\n"
	"DIR is a directory that 'rankflame record' wrote, or one store in it. Several are read\n"
	"together, as when each node recorded to a disk of its own.\n";

static int finish_parsing(struct reading *reading, const char *ranks, const char *command)
{
	struct error err;

	if (ranks && rank_list_parse(ranks, &reading->selection.ranks, &err)) {
		complain("%s", err.text);
		return EXIT_USAGE;
	}
	if (!*reading->paths) {
		complain("%s needs a recording: name the directory that 'rankflame record' wrote",
			 command);
		return EXIT_USAGE;
	}
	return READING_CONTINUES;
}

int reading_parse(struct reading *reading, int argc, char **argv, const struct own_option *own,
		  void (*print_help)(void))
{
	const char *ranks = NULL;
	const struct own_option shared[] = {
		{ "output", &reading->output },
		{ "ranks", &ranks },
		{ "run", &reading->selection.run },
		{ "world", &reading->selection.world },
		{ "job", &reading->selection.job },
		{ "user", &reading->selection.user },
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
	return finish_parsing(reading, ranks, argv[0]);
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

	int result = profile_load(reading->paths, &reading->selection, warnings, &profile, &err);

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

	if (others)
		complain("this is %s", others);
	if (need == NEEDS_SAMPLES && !profile->samples)
		complain("there are no samples: record a longer run, or raise the rate with -F");
	if ((need == NEEDS_GPU_WORK || need == NEEDS_GPU_TIME) && !profile->has_gpu_work)
		complain("no GPU work was seen: if there was some, the summary or "
			 "'rankflame doctor' says why");
	else if (need == NEEDS_GPU_TIME && !profile->has_gpu_time)
		complain("GPU work was counted but not timed: try --metric launches");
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
