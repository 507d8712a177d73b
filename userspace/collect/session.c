#include "collect/session.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/agent_source.h"
#include "collect/allotment_source.h"
#include "collect/attach_source.h"
#include "collect/binaries.h"
#include "collect/coverage.h"
#include "collect/device_source.h"
#include "collect/doorbell_source.h"
#include "collect/driver_source.h"
#include "collect/heap_probe_source.h"
#include "collect/lifecycle_source.h"
#include "collect/mapping_source.h"
#include "collect/memory_source.h"
#include "collect/perf_source.h"
#include "collect/probe_source.h"
#include "collect/process_watch.h"
#include "device/attributes.h"

#define HOTPLUG_CHECK_NS NS_PER_S

static bool is_attached(const struct collector_options *options)
{
	return options->scope->kind != SCOPE_COMMAND;
}

static bool uses_bpf(const struct collector_options *options)
{
	return options->way != WAY_PERF && options->way != WAY_TIMER;
}

static void *read_kernel_names(void *unused G_GNUC_UNUSED)
{
	return kernel_names_read("/proc/kallsyms");
}

/* The names and addresses of the kernel's modules, for g_free(). */
static char *list_kernel_modules(void)
{
	g_autofree char *text = attribute_text("/proc/modules");
	g_autoptr(GRegex) counts = g_regex_new(" .* (0x[0-9a-f]+)", G_REGEX_RAW, 0, NULL);

	return g_regex_replace(counts, text ?: "", -1, 0, " \\1", 0, NULL);
}

/* Events carry the host's time, and would all seem to come from the future or the past. */
static int check_clock(struct error *err)
{
	g_autofree char *offsets = NULL;

	if (g_file_get_contents("/proc/self/timens_offsets", &offsets, NULL, NULL) &&
	    !g_regex_match_simple("^(monotonic|1) +0 +0$", offsets, G_REGEX_MULTILINE, 0))
		return fail(err, -ENOTSUP,
			    "this time namespace has shifted the monotonic clock: start rankflame "
			    "outside it");
	return 0;
}

static int load_kernel_parts(struct session *session, const struct collector_options *options,
			     struct error *err)
{
	struct error timer_err;
	/* Then the job may be in other cpusets than we are. */
	bool is_node_wide = is_attached(options) || options->place || options->way == WAY_DAEMON;
	/* First, since it frees this process from the binding that it inherited. */
	int timer_code = cpu_timers_open(&session->timers, NS_PER_S / options->frequency_hz,
					 is_node_wide, &timer_err);

	session->kernel_modules = options->windows ? list_kernel_modules() : NULL;

	GThread *reader = g_thread_new("rf-kallsyms", read_kernel_names, NULL);
	int code = sampler_load(&session->sampler, err);

	session->kernel_names = g_thread_join(reader);
	return code || !timer_code ? code : fail(err, timer_code, "%s", timer_err.text);
}

static int prepare_without_bpf(struct session *session, const struct collector_options *options,
			       struct error *err)
{
	if (is_attached(options))
		return fail(err, -ENOTSUP,
			    "--sampler %s cannot attach to what is already running: start the job "
			    "with rankflame record -- COMMAND, or attach with BPF",
			    way_name(options->way));
	if (options->way == WAY_TIMER && !options->agent_address)
		return fail(err, -ENOTSUP,
			    "the timer is an agent in the job: record without --no-agent");
	cpu_timers_unbind();
	session->pool_words = g_malloc0(UNWIND_POOL_BYTES);
	if (options->way == WAY_TIMER)
		return 0;
	return task_events_open(&session->task_events, NS_PER_S / options->frequency_hz, err);
}

struct run_row session_describe(const struct collector_options *options)
{
	return (struct run_row){ .id = options->run,
				 .host = g_get_host_name(),
				 .command = options->command,
				 .version = RANKFLAME_VERSION,
				 .sampler = way_name(options->way),
				 .nodes = options->nodes,
				 .frequency_hz = options->frequency_hz,
				 .start_ns = now_ns(),
				 .end_ns = STORE_NONE,
				 .state = "recording",
				 .is_attached = is_attached(options) };
}

static int open_store(struct session *session, const struct collector_options *options,
		      struct error *err)
{
	session->run = session_describe(options);
	if (options->windows)
		return 0;
	identity_borrow_to_write(options->user);
	session->made_directory = access(options->directory, F_OK) != 0;

	int code = store_writer_open(options->directory, &session->run, &session->store, err);

	identity_return();
	return code;
}

static void add_if_open(struct session *session, struct source *source)
{
	if (source)
		loop_add_source(session->loop, source);
}

/* Each says in the recording if it fails. */
static void open_optional_sources(struct session *session, const struct collector_options *options)
{
	struct source_parts parts = { session->recording, &session->sampler, &session->timers };
	struct source *memory = memory_source_open(&parts);

	add_if_open(session, memory);
	add_if_open(session, heap_probe_source_open(&parts, memory_source_calls_fd(memory)));
	add_if_open(session, driver_source_open(&parts));
	if (!options->has_probes)
		return;
	add_if_open(session, probe_source_open(&parts));
	add_if_open(session, doorbell_source_open(&parts));
}

static int open_bpf_sources(struct session *session, const struct collector_options *options,
			    struct error *err)
{
	struct recording *recording = session->recording;
	struct source *source;
	int code;

	if ((code = lifecycle_source_open(recording, session->sampler.targets_fd, options->scope,
					  &source, err)))
		return code;
	loop_add_source(session->loop, session->lifecycle = source);
	if (is_attached(options)) {
		session->attach = attach_source_open(recording, options->scope, session->lifecycle);
		loop_add_source(session->loop, session->attach);
	}
	if ((code = mapping_source_open(recording, &session->timers, &source, err)))
		return code;
	loop_add_source(session->loop, source);
	if ((code = sample_source_open(recording, &session->sampler, &session->timers, &source,
				       err)))
		return code;
	loop_add_source(session->loop, source);
	open_optional_sources(session, options);
	return 0;
}

static void open_sources_without_bpf(struct session *session, enum way way)
{
	struct recording *recording = session->recording;

	recording->has_timer = way == WAY_TIMER;
	coverage_note_way(recording, way);
	loop_add_source(session->loop, process_watch_open(recording));
	if (way == WAY_PERF)
		loop_add_source(session->loop, perf_source_open(recording, &session->task_events));
}

static int open_sources(struct session *session, const struct collector_options *options,
			struct error *err)
{
	struct recording *recording = session->recording;
	struct source_parts parts = { .recording = recording };
	struct source *source;
	int code;

	if (!uses_bpf(options))
		open_sources_without_bpf(session, options->way);
	else if ((code = open_bpf_sources(session, options, err)))
		return code;
	add_if_open(session, allotment_source_open(&parts));
	add_if_open(session, device_source_open(&parts));
	if (!options->agent_address)
		return 0;
	if ((code = agent_source_open(recording, options->agent_address, &source, err)))
		return code;
	loop_add_source(session->loop, source);
	return 0;
}

int session_open(struct session *session, const struct collector_options *options,
		 struct error *err)
{
	int code;

	*session = (struct session){ 0 };
	if ((code = check_clock(err)) ||
	    (code = (uses_bpf(options) ? load_kernel_parts : prepare_without_bpf)(session, options,
										  err)) ||
	    (code = open_store(session, options, err)))
		return code;
	session->recording = recording_new(&(struct recording_parts){
		options->windows ?: session->store,
		session->pool_words ?: session->sampler.pool_words, session->kernel_names,
		options->user, options->frequency_hz, is_attached(options), options->ranks,
		options->has_memory, options->heap_interval });
	session->recording->place = options->place;
	session->recording->is_endless = options->windows;
	session->recording->spares_system_calls = options->spares_system_calls;
	session->recording->binaries->skips_lines = !options->has_lines;
	session->loop = loop_new(session->recording);
	if ((code = open_sources(session, options, err)) || !uses_bpf(options))
		return code;
	sampler_pause(&session->sampler, is_attached(options));
	cpu_timers_start(&session->timers);
	session->hotplug_checked_ns = now_ns();
	return 0;
}

int session_invite(struct session *session, pid_t pid, struct error *err)
{
	if (session->lifecycle)
		return lifecycle_source_invite(session->lifecycle, pid, err);

	int code = session->task_events.cpus ? task_events_add(&session->task_events, pid, err) : 0;

	if (!code)
		process_watch_fork(session->recording->watch, 0, pid, now_ns());
	return code;
}

void session_begin(struct session *session)
{
	if (session->sampler.bpf)
		sampler_pause(&session->sampler, false);
}

void session_stop(struct session *session)
{
	if (session->timers.list)
		cpu_timers_stop(&session->timers);
	loop_stop(session->loop);
}

static void follow_hotplug(struct session *session)
{
	struct error err;
	int added = cpu_timers_follow_hotplug(&session->timers, &err);

	session->hotplug_checked_ns = now_ns();
	if (added < 0)
		recording_note(session->recording,
			       "What ran on a CPU that came online is unseen, because %s.",
			       err.text);
	else if (added)
		recording_note_event(session->recording,
				     "A CPU came online during the recording, and up "
				     "to its first second is unseen.");
}

void session_step(struct session *session, int other_fd, uint64_t deadline_ns)
{
	loop_wait(session->loop, other_fd, deadline_ns);
	if (session->timers.list && now_ns() - session->hotplug_checked_ns >= HOTPLUG_CHECK_NS)
		follow_hotplug(session);
	loop_round(session->loop);
}

void session_sweep(struct session *session, struct row_cache *rows)
{
	struct recording *recording = session->recording;
	const GPtrArray *current = recording->processes->current;
	g_autofree char *modules = g_steal_pointer(&session->kernel_modules);

	for (guint i = 0; i < current->len; i++)
		row_cache_keep(rows, TABLE_PROCESSES,
			       ((const struct process *)current->pdata[i])->id);
	binaries_sweep(recording->binaries, rows);
	stacks_sweep(recording->stacks, rows);
	row_cache_sweep(rows);
	catalog_sweep(recording->catalog, rows);
	processes_sweep(recording->processes, rows);
	session->kernel_modules = list_kernel_modules();
	if (g_strcmp0(modules, session->kernel_modules) != 0) {
		kernel_names_free(session->kernel_names);
		recording->kernel_names = session->kernel_names = read_kernel_names(NULL);
	}
}

void session_release(struct session *session)
{
	g_clear_pointer(&session->loop, loop_free);
	cpu_timers_close(&session->timers);
	task_events_close(&session->task_events);
	g_clear_pointer(&session->recording, recording_free);
	g_clear_pointer(&session->pool_words, g_free);
	g_clear_pointer(&session->kernel_names, kernel_names_free);
	g_clear_pointer(&session->kernel_modules, g_free);
	sampler_unload(&session->sampler);
}

void session_discard(struct session *session, const struct collector_options *options)
{
	g_autofree char *log = NULL;

	session_release(session);
	if (!session->store)
		return;
	store_writer_close(g_steal_pointer(&session->store), &log, NULL);

	g_autofree char *data = g_path_get_dirname(log);

	identity_borrow_to_write(options->user);
	if (!unlink(log) && !rmdir(data) && session->made_directory)
		rmdir(options->directory);
	identity_return();
}
