/* merge.c - put the stores of many nodes into one file. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "analyze/selection.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "output/units.h"
#include "store/merged.h"
#include "store/paths.h"

static const char help[] =
	"Usage: rankflame merge -o OUT DIR...\n\n"
	"Puts the stores of many nodes into one file, which is smaller and faster to read.\n\n"
	"  -o, --output OUT   the directory that gets the file, in data/\n"
	"  -h, --help         show this help\n\n"
	"DIR is a directory that 'rankflame record' or 'rankflame merge' wrote, or one file in "
	"it.\n"
	"Nothing is lost, changed or overwritten, and a store that is given twice counts once. "
	"Many\n"
	"merges may write to one OUT at once, and their results may be merged in any order.\n";

static void remark_on_runs(const GPtrArray *files)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GPtrArray) runs = g_ptr_array_new();

	for (guint i = 0; i < files->len; i++) {
		const char *run = store_run_of(files->pdata[i]);

		if (g_hash_table_add(seen, (void *)run))
			g_ptr_array_add(runs, (void *)run);
	}
	if (runs->len < 2)
		return;

	g_autofree char *choices = list_choices(runs);

	complain("these are %u different runs, and they stay apart: readers take the latest, or "
		 "with --run one of %s",
		 runs->len, choices);
}

static int merge(const char *output, char **paths)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(store_file_free);
	g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
	struct merge_result result = { 0 };
	struct error err;
	int code = 0;

	/* A file size limit is an error to report, like a full disk. */
	signal(SIGXFSZ, SIG_IGN);
	progress_listen(progress_show);
	for (; *paths && !code; paths++)
		code = store_find(*paths, files, &err);
	code = code ?: merged_write(output, files, warnings, &result, &err);
	progress_clear();
	for (guint i = 0; i < warnings->len; i++)
		complain("%s", (const char *)warnings->pdata[i]);
	if (code) {
		complain("%s", err.text);
	} else {
		remark_on_runs(files);
		complain("merged %s of %s, %s, into %s: %s",
			 format_counted(result.stores, "store", "stores").text,
			 format_counted(result.hosts, "node", "nodes").text,
			 format_bytes((double)result.bytes_before).text,
			 format_bytes((double)result.bytes_after).text, result.path);
	}
	g_free(result.path);
	return code ? EXIT_FAILURE : EXIT_SUCCESS;
}

int merge_command(int argc, char **argv)
{
	const char *output = NULL;
	const struct own_option options[] = { { "output", &output }, { 0 } };
	char **paths;
	int status =
		options_parse(argc, argv, (const struct own_option *[]){ options, NULL }, &paths);

	if (status == OPTIONS_ASK_FOR_HELP) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	if (status != OPTIONS_CONTINUE)
		return status;
	if (output && *output && *paths)
		return merge(output, paths);
	complain("merge needs %s: write 'rankflame merge -o OUT DIR...'",
		 *paths ? "a directory for its result" : "the recordings to merge");
	return EXIT_USAGE;
}
