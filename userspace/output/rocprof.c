#include "output/rocprof.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/cleanup.h"
#include "base/progress.h"
#include "output/file.h"
#include "output/result_files.h"
#include "output/rocprof_csv.h"
#include "store/paths.h"

struct set {
	const struct rank *rank;
	const struct member *process; /* the one with the most of its kernels */
	char *folder;
};

static void release_set(void *set)
{
	g_free(((struct set *)set)->folder);
}

/* Returns NULL if the rank has no kernel that a device timed. */
static const struct member *count_launches(const struct rank *rank, uint64_t *left_out)
{
	const struct total *largest = NULL;
	uint64_t calls = 0, timed = 0;

	for_each_total (total, rank) {
		if (counts_launches(total) && !is_timed_by(total, TIMING_DRIVER))
			add_to(&calls, total->count);
		if (total->metric != METRIC_GPU || !is_timed_kernel(total->leaf->operation))
			continue;
		add_to(&timed, total->count);
		largest = !largest || total->count > largest->count ? total : largest;
	}
	add_to(left_out, calls - MIN(calls, timed));
	return largest ? largest->thread->process : NULL;
}

/* taken holds the names given so far: a PID can come twice. */
static char *name_process(const struct profile *profile, const struct member *process,
			  GHashTable *taken)
{
	g_autofree char *host = store_escape_name(process->node->host);
	g_autofree char *name = g_strdup_printf("process-%" PRIu64 "%s%.100s", amount(process->pid),
						profile->nodes->len > 1 ? "@" : "",
						profile->nodes->len > 1 ? host : "");
	char *own = g_hash_table_contains(taken, name)
			    ? g_strdup_printf("%s~%u", name, g_hash_table_size(taken) + 1)
			    : g_strdup(name);

	g_hash_table_add(taken, g_strdup(own));
	return own;
}

static int compare_nodes(const void *a, const void *b)
{
	return COMPARE((uintptr_t)((const struct set *)a)->process->node,
		       (uintptr_t)((const struct set *)b)->process->node);
}

/* Those of a node are together, so that each store is opened once. */
static GArray *list_sets(const struct profile *profile, const char *directory, uint64_t *left_out)
{
	g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	GArray *sets = g_array_new(false, false, sizeof(struct set));
	const struct rank *last = NULL;
	const char *world = "";

	g_array_set_clear_func(sets, release_set);
	for (guint i = 0; i < profile->ranks->len; i++) {
		const struct rank *rank = profile_rank_at(profile, i);
		struct set set = { rank, count_launches(rank, left_out), NULL };

		if (!set.process)
			continue;
		if (rank->number == NO_RANK)
			world = "";
		else if (profile->has_several_worlds && !(last && in_same_world(last, rank)))
			world = result_files_name_world(taken, rank);

		g_autofree char *name = rank->number == NO_RANK
						? name_process(profile, set.process, taken)
						: g_strdup_printf("%04" PRId64, rank->number);

		set.folder = g_build_filename(directory, world, name, NULL);
		g_array_append_val(sets, set);
		last = rank;
	}
	g_array_sort(sets, compare_nodes);
	return sets;
}

struct tracing {
	struct dispatch_store *store;
	const struct rank *rank;
	struct rocprof_trace *trace;
	int *code;
	struct error *err;
};

static void write_trace(const void *subject, FILE *out)
{
	const struct tracing *tracing = subject;

	rocprof_trace_begin(tracing->trace, out);
	*tracing->code = dispatch_store_visit(tracing->store, tracing->rank, rocprof_trace_add,
					      tracing->trace, tracing->err);
}

static int write_pair(struct profile *profile, struct dispatch_store *store, const struct set *set,
		      int dir_fd, enum rocprof_version version, struct error *err)
{
	uint64_t pid = amount(set->process->pid);
	g_autofree char *trace_name =
		version == ROCPROF_V1 ? g_strdup("results.csv")
				      : g_strdup_printf("%" PRIu64 "_kernel_trace.csv", pid);
	g_autofree char *stats_name =
		version == ROCPROF_V1 ? g_strdup("results.stats.csv")
				      : g_strdup_printf("%" PRIu64 "_kernel_stats.csv", pid);
	g_autofree char *trace_path = g_build_filename(set->folder, trace_name, NULL);
	g_autofree char *stats_path = g_build_filename(set->folder, stats_name, NULL);
	g_autoptr(owned_rocprof_trace) trace = rocprof_trace_new(profile, version);
	int reading_code = 0;
	struct tracing tracing = { store, set->rank, trace, &reading_code, err };
	int code = file_replace(dir_fd, trace_name, trace_path, write_trace, &tracing, err);

	/* Half a trace would pass for a whole one. */
	if (reading_code)
		unlinkat(dir_fd, trace_name, 0);
	if (code || reading_code)
		return code ?: reading_code;
	return file_replace(dir_fd, stats_name, stats_path, rocprof_trace_write_statistics, trace,
			    err);
}

static int write_set(struct profile *profile, struct dispatch_store *store, const struct set *set,
		     struct error *err)
{
	cleanup(close_fd) int dir_fd =
		g_mkdir_with_parents(set->folder, 0777)
			? -1
			: open(set->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (dir_fd < 0)
		return fail_to_write(err, -errno, set->folder);
	return write_pair(profile, store, set, dir_fd, ROCPROF_V1, err)
		       ?: write_pair(profile, store, set, dir_fd, ROCPROF_V3, err);
}

int rocprof_write(struct profile *profile, const char *directory, uint64_t *left_out,
		  struct error *err)
{
	g_autoptr(GArray) sets = list_sets(profile, directory, left_out);
	g_autoptr(owned_dispatch_store) store = NULL;
	int code = 0;

	if (!sets->len)
		return fail(
			err, -ENODATA,
			"no device timed a kernel, and rocprof's formats hold nothing else: start "
			"the job with rankflame record -- COMMAND, or see --table kernels");
	if (profile->resolution_ns)
		return fail(
			err, -ENODATA,
			"these records are summed up, and rocprof's formats need each launch: "
			"name the directory that rankflame record wrote, or see --table kernels");
	for (guint i = 0; i < sets->len && !code; i++) {
		const struct set *set = &g_array_index(sets, struct set, i);

		progress_report("writing each rank", i, sets->len);
		if (!i || compare_nodes(set, set - 1)) {
			g_clear_pointer(&store, dispatch_store_close);
			code = dispatch_store_open(profile, set->process->node, &store, err);
		}
		code = code ?: write_set(profile, store, set, err);
	}
	return code;
}
