#include "daemon/metrics.h"

#include <inttypes.h>
#include <stddef.h>

#include "base/clock.h"
#include "store/table_reader.h"

#define LABEL_CHARACTERS_MAX 64
/* Longer than any usual pause between scrapes, so that a job's last seconds are read. */
#define LINGER_NS (150 * NS_PER_S)
#define OVERFLOW_LABELS "{jobid=\"other\",user=\"\",rank=\"\"}"

/* A figure that was never measured is negative, and has no line. */
struct series {
	int64_t cpu_ns, mpi_ns, gpu_ns, resident_bytes, processes;
	int64_t idle_ns, uid;
};

struct metrics {
	GTree *series; /* by labels */
};

struct family {
	const char *name, *help;
	size_t offset;
};

/* clang-format off */
#define OF(type, member) offsetof(struct type, member)

static const struct family job_families[] = {
	{ "cpu_seconds_total", "Sampled CPU time.", OF(series, cpu_ns) },
	{ "mpi_seconds_total", "Sampled CPU time within MPI calls.", OF(series, mpi_ns) },
	{ "gpu_seconds_total", "GPU time, as the driver reports it.", OF(series, gpu_ns) },
	{ "resident_bytes", "Resident memory, summed over processes.", OF(series, resident_bytes) },
	{ "processes", "Living processes.", OF(series, processes) },
};

static const struct family own_families[] = {
	{ "recording", "1 while the collector runs.", OF(health, is_recording) },
	{ "writing", "1 while the disk takes the history.", OF(health, is_writing) },
	{ "samples_total", "CPU samples recorded.", OF(health, samples) },
	{ "lost_samples_total", "CPU samples lost before the disk.", OF(health, lost_samples) },
	{ "own_cpu_seconds_total", "CPU time of rankflame's processes, without its BPF programs.", OF(health, own_cpu_ns) },
	{ "own_resident_bytes", "Private memory of the daemon, the collector and its workers.", OF(health, own_bytes) },
	{ "history_bytes", "Size of the history, at the last window's end.", OF(health, history_bytes) },
	{ "collector_starts_total", "Starts of the collector.", OF(health, collector_starts) },
	{ "refused_requests_total", "Requests turned away for their number.", OF(health, requests_refused) },
	{ "history_failures_total", "Failures to seal or thin the history.", OF(health, history_failures) },
	{ "spool_failures_total", "Rounds of spooling in which some job failed.", OF(health, spool_failures) },
	{ "pushed_windows_total", "Windows that Pyroscope took.", OF(health, pushes) },
	{ "dropped_windows_total", "Windows whose push was given up.", OF(health, pushes_dropped) },
};
/* clang-format on */

static int compare_labels(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	return g_strcmp0(a, b);
}

struct metrics *metrics_new(void)
{
	return g_memdup2(&(struct metrics){ g_tree_new_full(compare_labels, NULL, g_free, g_free) },
			 sizeof(struct metrics));
}

void metrics_free(struct metrics *metrics)
{
	g_tree_unref(metrics->series);
	g_free(metrics);
}

/* value is printable, and so valid UTF-8 on one line. */
static void append_label(GString *labels, const char *name, const char *value)
{
	g_string_append_printf(labels, "%c%s=\"", labels->len ? ',' : '{', name);
	for (int i = 0; value && *value && i < LABEL_CHARACTERS_MAX;
	     i++, value = g_utf8_next_char(value)) {
		if (*value == '"' || *value == '\\')
			g_string_append_c(labels, '\\');
		g_string_append_unichar(labels, g_utf8_get_char(value));
	}
	g_string_append_c(labels, '"');
}

/* Prometheus keeps the label "job" for the name of the scrape. */
static char *labels_of(const struct live_process *process)
{
	g_autofree char *uid = g_strdup_printf("%" PRId64, process->uid);
	g_autofree char *rank =
		process->rank < 0 ? NULL : g_strdup_printf("%" PRId64, process->rank);
	GString *labels = g_string_new(NULL);

	append_label(labels, "jobid", process->job);
	append_label(labels, "user", process->user ?: uid);
	append_label(labels, "rank", rank);
	return g_string_free(g_string_append_c(labels, '}'), false);
}

/* Counts one more, and returns the sum. */
static size_t count_for(GHashTable *counts, int64_t uid)
{
	size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(counts, GSIZE_TO_POINTER(uid))) + 1;

	g_hash_table_insert(counts, GSIZE_TO_POINTER(uid), GSIZE_TO_POINTER(count));
	return count;
}

/* counts are by uid. Any user can make up jobs, and so may have only half of the room. */
static struct series *series_of(struct metrics *metrics, const struct live_process *process,
				GHashTable *counts, size_t max_series)
{
	g_autofree char *own_labels = labels_of(process);
	const char *labels = own_labels;
	struct series *series = g_tree_lookup(metrics->series, labels);

	if (!series && (count_for(counts, process->uid) > (max_series + 1) / 2 ||
			(size_t)g_tree_nnodes(metrics->series) >= max_series))
		series = g_tree_lookup(metrics->series, labels = OVERFLOW_LABELS);
	if (!series) {
		series = g_new(struct series, 1);
		*series = (struct series){ .gpu_ns = -1,
					   .resident_bytes = -1,
					   .uid = labels == own_labels ? process->uid : -1 };
		g_tree_insert(metrics->series, g_strdup(labels), series);
	}
	return series;
}

static void add_measured(int64_t *sum, int64_t more)
{
	*sum = more < 0 ? *sum : MAX(*sum, 0) + more;
}

void metrics_add(struct metrics *metrics, const struct snapshot *snapshot, size_t max_series)
{
	g_autoptr(GPtrArray) gone = g_ptr_array_new();
	g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);

	for (GTreeNode *node = g_tree_node_first(metrics->series); node;
	     node = g_tree_node_next(node)) {
		struct series *series = g_tree_node_value(node);

		count_for(counts, series->uid);
		series->processes = 0;
		series->resident_bytes = -1;
		if (series->idle_ns > LINGER_NS)
			g_ptr_array_add(gone, g_tree_node_key(node));
		series->idle_ns += snapshot->span_ns;
	}
	for (guint i = 0; i < gone->len; i++)
		g_tree_remove(metrics->series, gone->pdata[i]);
	for_each_row (const struct live_process, process, snapshot->processes) {
		struct series *series = series_of(metrics, process, counts, max_series);

		add_measured(&series->cpu_ns, process->cpu_ns);
		add_measured(&series->mpi_ns, process->mpi_ns);
		add_measured(&series->gpu_ns, process->gpu_ns);
		add_measured(&series->resident_bytes, process->resident_bytes);
		series->processes += process->is_alive > 0;
		series->idle_ns = 0;
	}
}

static void append_head(GString *text, const struct family *family)
{
	g_string_append_printf(text, "# HELP rankflame_%s %s\n# TYPE rankflame_%s %s\n",
			       family->name, family->help, family->name,
			       g_str_has_suffix(family->name, "_total") ? "counter" : "gauge");
}

static void append_value(GString *text, const struct family *family, const char *labels,
			 const void *figures)
{
	int64_t value = *(const int64_t *)((const char *)figures + family->offset);

	if (value < 0)
		return;
	g_string_append_printf(text, "rankflame_%s%s ", family->name, labels);
	if (g_str_has_suffix(family->name, "_seconds_total"))
		g_string_append_printf(text, "%" PRId64 ".%06" PRId64 "\n", value / NS_PER_S,
				       value % NS_PER_S / NS_PER_US);
	else
		g_string_append_printf(text, "%" PRId64 "\n", value);
}

char *metrics_format(const struct metrics *metrics, const struct health *health)
{
	GString *text = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(job_families); i++) {
		append_head(text, &job_families[i]);
		for (GTreeNode *node = g_tree_node_first(metrics->series); node;
		     node = g_tree_node_next(node))
			append_value(text, &job_families[i], g_tree_node_key(node),
				     g_tree_node_value(node));
	}
	for (size_t i = 0; i < G_N_ELEMENTS(own_families); i++) {
		append_head(text, &own_families[i]);
		append_value(text, &own_families[i], "", health);
	}
	return g_string_free(text, false);
}
