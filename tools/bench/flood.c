/*
 * flood.c - run the collector's loop on the events of 256 cores, as 128 ranks start at once.
 *
 *   flood LIBRARY DIRECTORY SECONDS
 *
 * Every rank maps all that this process has mapped once it has loaded LIBRARY. It prints its
 * figures as JSON and leaves a store in DIRECTORY. It needs no privileges.
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "binary/worker.h"
#include "collect/loop.h"
#include "collect/samples.h"
#include "flood_events.h"
#include "process/procfs.h"

struct flood_source {
	struct source source;
	struct flood flood;
	struct samples *samples;
};

static GArray *read_own_mappings(GStringChunk *paths)
{
	GArray *mappings = g_array_new(false, false, sizeof(struct mapping_event));
	g_autofree char *text = NULL;
	struct mapping_event event;

	if (!g_file_get_contents("/proc/self/maps", &text, NULL, NULL))
		g_error("cannot read /proc/self/maps");

	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

	for (char **line = lines; *line; line++) {
		if (!procfs_parse_mapping(*line, &event))
			continue;
		event.path = g_string_chunk_insert(paths, event.path);
		g_array_append_val(mappings, event);
	}
	return mappings;
}

static void start_rank(struct processes *processes, const struct flood *flood, int rank)
{
	g_autofree char *variable = g_strdup_printf("PMI_RANK=%d", rank);
	pid_t pid = FLOOD_FIRST_PID + rank;
	struct process *process = process_fork(processes, 0, pid, flood->start_ns);

	process_exec(processes, process,
		     &(struct exec){ .time_ns = flood->start_ns,
				     .pid = pid,
				     .path = "lmp",
				     .arguments = (char *[]){ "lmp", NULL },
				     .environment = (char *[]){ variable, NULL } });
	for (size_t i = 0; i < flood->mappings->len; i++) {
		struct mapping_event event =
			g_array_index(flood->mappings, struct mapping_event, i);

		event.pid = pid;
		event.time_ns = flood->start_ns;
		process_map(processes, process, &event);
	}
}

static void drain(struct source *base, struct timeline *timeline)
{
	struct flood_source *source = (struct flood_source *)base;
	eventfd_t wakeups;

	eventfd_read(base->wake_fd, &wakeups);
	for (int i = 0; i < FLOOD_RINGS; i++)
		samples_drain(source->samples, &source->flood.rings[i], timeline);
}

static void publish(struct source *base)
{
	struct flood_source *source = (struct flood_source *)base;

	samples_refill_budget(source->samples, &source->flood.slice_page_budget);
}

static void close_source(struct source *base)
{
	samples_free(((struct flood_source *)base)->samples);
}

static void run(struct recording *recording, struct flood_source *source, int seconds)
{
	struct flood *flood = &source->flood;
	struct loop *loop = loop_new(recording);

	flood->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	source->source = (struct source){
		.wake_fd = flood->wake_fd, .drain = drain, .publish = publish, .close = close_source
	};
	source->samples = samples_new(recording);
	loop_add_source(loop, &source->source);
	publish(&source->source);
	flood->start_ns = now_ns();
	flood->warm_ns = flood->start_ns + NS_PER_S;
	flood->end_ns = flood->start_ns + seconds * NS_PER_S;

	GThread *generator = g_thread_new("generator", flood_generate, flood);

	for (int rank = 0; rank < FLOOD_RANKS; rank++)
		start_rank(recording->processes, flood, rank);
	while (now_ns() < flood->end_ns) {
		loop_wait(loop, -1, UINT64_MAX);
		loop_round(loop);
	}
	g_thread_join(generator);
	loop_round(loop);
	while (loop_settle(loop))
		;
	loop_end(loop);
	loop_free(loop);
}

static double cpu_seconds(int who)
{
	struct rusage usage;

	getrusage(who, &usage);
	return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
	       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

int main(int argc, char **argv)
{
	if (argc == 2 && g_str_equal(argv[1], WORKER_COMMAND))
		return worker_main();
	if (argc != 4 || !dlopen(argv[1], RTLD_LAZY)) {
		fprintf(stderr, "%s\n",
			argc != 4 ? "Usage: flood LIBRARY DIRECTORY SECONDS" : dlerror());
		return EXIT_FAILURE;
	}

	g_autoptr(GStringChunk) paths = g_string_chunk_new(4096);
	g_autoptr(GArray) mappings = read_own_mappings(paths);
	g_autofree uint64_t *pool = g_new0(uint64_t, UNWIND_POOL_WORDS);
	g_autofree char *log = NULL;
	struct flood_source source = { .flood.mappings = mappings };
	struct run_row row = { .id = "flood",
			       .host = "node",
			       .command = "flood",
			       .version = RANKFLAME_VERSION,
			       .sampler = "generated",
			       .frequency_hz = FLOOD_HZ,
			       .start_ns = now_ns(),
			       .end_ns = STORE_NONE,
			       .state = "finished" };
	struct recording_parts parts = { .pool_words = pool, .frequency_hz = FLOOD_HZ };
	double before_s = cpu_seconds(RUSAGE_SELF);
	struct error err;

	flood_make_rings(&source.flood);
	if (store_writer_open(argv[2], &row, &parts.store, &err))
		g_error("%s", err.text);

	struct recording *recording = recording_new(&parts);

	run(recording, &source, atoi(argv[3]));
	recording_free(recording);
	if (store_writer_close(parts.store, &log, &err))
		g_error("%s", err.text);
	printf("{\"generated\": %" PRIu64 ", \"lost\": %" PRIu64 ", \"slices\": %" PRIu64
	       ", \"mappings\": %u, \"collector_cpu_s\": %.3f, \"worker_cpu_s\": %.3f}\n",
	       source.flood.generated, source.flood.lost, source.flood.slices, mappings->len,
	       cpu_seconds(RUSAGE_SELF) - before_s - (double)source.flood.cpu_ns / NS_PER_S,
	       cpu_seconds(RUSAGE_CHILDREN));
	return EXIT_SUCCESS;
}
