/* merge.c - put the stores of many nodes into one file. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "analyze/selection.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "output/units.h"
#include "store/merged.h"
#include "store/paths.h"

static const char help[] =
	"Usage: rankflame merge [--share K/N] -o OUT DIR...\n\n"
	"Puts the stores of many nodes into one file, which is smaller and faster to read.\n\n"
	"  -o, --output OUT   the directory that gets the file, in data/\n"
	"  --share K/N        only the nodes of task K of N, counting from 0\n"
	"  -h, --help         show this help\n\n"
	"DIR is a directory that record or merge wrote, or one file in it. Nothing is lost,\n"
	"changed or overwritten, and a store that is given twice counts once. Many merges may\n"
	"write to one OUT at once, and their results may be merged in any order.\n";

struct share {
	guint64 task, tasks;
};

static bool parse_share(const char *text, struct share *share)
{
	g_auto(GStrv) parts = g_strsplit(text, "/", 2);

	if (g_strv_length(parts) == 2 &&
	    g_ascii_string_to_unsigned(parts[1], 10, 1, G_MAXUINT32, &share->tasks, NULL) &&
	    g_ascii_string_to_unsigned(parts[0], 10, 0, share->tasks - 1, &share->task, NULL))
		return true;
	complain("--share cannot be '%s': give this task's number from 0 and the number of tasks, "
		 "as in 3/16",
		 text);
	return false;
}

/* By name alone, so that tasks agree even if they list the files at different times. */
static void keep_share(GPtrArray *files, struct share share)
{
	for (guint i = files->len; i > 0; i--) {
		const char *host = ((const struct store_file *)files->pdata[i - 1])->host;

		if (crc32_z(0, (const Bytef *)host, strlen(host)) % share.tasks != share.task)
			g_ptr_array_remove_index(files, i - 1);
	}
}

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

static void tell_result(const struct merge_result *result)
{
	struct figure stores = format_counted(result->stores, "store", "stores");
	struct figure nodes = format_counted(result->hosts, "node", "nodes");

	if (!result->stores)
		complain("this share has none of the nodes, so there is nothing to write");
	else if (result->was_there)
		complain("%s has %s of %s already, and is left as it is", result->path, stores.text,
			 nodes.text);
	else
		complain("merged %s of %s, %s, into %s: %s", stores.text, nodes.text,
			 format_bytes((double)result->bytes_before).text,
			 format_bytes((double)result->bytes_after).text, result->path);
}

static int merge(const char *output, char **paths, struct share share)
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
	keep_share(files, share);
	if (!code && files->len)
		code = merged_write(output, files, warnings, &result, &err);
	progress_clear();
	for (guint i = 0; i < warnings->len; i++)
		complain("%s", (const char *)warnings->pdata[i]);
	if (code) {
		complain("%s", err.text);
	} else {
		remark_on_runs(files);
		tell_result(&result);
	}
	g_free(result.path);
	return code ? EXIT_FAILURE : EXIT_SUCCESS;
}

int merge_command(int argc, char **argv)
{
	const char *output = NULL, *share_text = "0/1";
	const struct own_option options[] = { { "output", &output },
					      { "share", &share_text },
					      { 0 } };
	struct share share;
	char **paths;
	int status =
		options_parse(argc, argv, (const struct own_option *[]){ options, NULL }, &paths);

	if (status == OPTIONS_ASK_FOR_HELP) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	if (status != OPTIONS_CONTINUE)
		return status;
	if (!parse_share(share_text, &share))
		return EXIT_USAGE;
	if (output && *output && *paths)
		return merge(output, paths, share);
	complain("merge needs %s: write 'rankflame merge -o OUT DIR...'",
		 *paths ? "a directory for its result" : "the recordings to merge");
	return EXIT_USAGE;
}
