#include "output/results.h"

#include <errno.h>
#include <fcntl.h>

#include "analyze/load.h"
#include "analyze/notable_ranks.h"
#include "base/cleanup.h"
#include "base/progress.h"
#include "base/text.h"
#include "output/file.h"
#include "output/layout.h"
#include "output/result_files.h"
#include "output/summary.h"
#include "output/units.h"

static struct profile *load_run(const char *directory, const char *run, FILE *summary, int *code,
				struct error *err)
{
	const char *paths[] = { directory, NULL };
	g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
	struct profile *profile = NULL;

	*code = profile_load(paths, &(struct selection){ .run = run, .is_overview = true },
			     warnings, &profile, err);
	progress_clear();
	for (guint i = 0; i < warnings->len; i++) {
		g_autofree char *warning = text_printable(warnings->pdata[i]);

		fprintf(summary, "rankflame: %s\n", warning);
	}
	return profile;
}

static void write_way_to_rest(const char *directory, const struct profile *profile, guint chosen,
			      FILE *summary)
{
	print_paragraph(summary, 0,
			"Only %u of the %s ranks have files of their own in ranks/: the slow, the "
			"outliers and some typical ones. For any other%s:",
			chosen, format_count(profile->ranked_count).text,
			profile->has_skipped_memory ? ", and with --metric peak for memory" : "");
	fprintf(summary, "  rankflame export --format svg --ranks N%s -o rank.svg %s\n",
		profile->has_several_worlds ? " --world ID" : "", directory);
}

static void write_invitation(const char *directory, const struct profile *profile, guint chosen,
			     FILE *summary)
{
	static const struct {
		const char *name;
		enum measure measure;
	} others[] = { { GPU_GRAPH_FILE, MEASURE_GPU },
		       { LAUNCH_GRAPH_FILE, MEASURE_LAUNCHES },
		       { MEMORY_GRAPH_FILE, MEASURE_PEAK } };
	g_autofree char *shown = text_printable(directory);
	g_autofree char *cpu = g_build_filename(shown, CPU_GRAPH_FILE, NULL);

	fprintf(summary, "\nOpen %s", cpu);
	for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
		g_autofree char *path = g_build_filename(shown, others[i].name, NULL);

		if (result_files_have_graph(profile, NULL, others[i].measure))
			fprintf(summary, " and %s", path);
	}
	fputs(chosen && chosen == profile->ranked_count ? " (each rank has its own in ranks/)\n"
							: "\n",
	      summary);
	if (chosen < profile->ranked_count)
		write_way_to_rest(shown, profile, chosen, summary);
	fflush(summary);
}

int results_write(const char *directory, const char *run, FILE *summary, struct error *err)
{
	int code;
	g_autoptr(owned_profile) profile = load_run(directory, run, summary, &code, err);

	if (profile)
		summary_write(profile, summary);
	fflush(summary);

	cleanup(close_fd) int dir_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (dir_fd < 0)
		return code ?: fail_to_write(err, -errno, directory);
	/* Even if this run has nothing to put in their place. */
	result_files_remove(dir_fd);
	if (!profile)
		return code;

	g_autoptr(GHashTable) chosen = notable_ranks_of(profile);

	code = result_files_write(dir_fd, directory, profile, chosen, err);
	progress_clear();
	if (!code)
		write_invitation(directory, profile, g_hash_table_size(chosen), summary);
	return code;
}
