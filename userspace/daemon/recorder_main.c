#include "daemon/recorder_main.h"

#include <malloc.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/attachment.h"
#include "collect/binaries.h"
#include "collect/naming.h"
#include "collect/session.h"
#include "daemon/own_use.h"
#include "daemon/wire.h"
#include "history/windows.h"
#include "output/units.h"

/* A row outlasts its last use by this at least, which no GPU job's stack should outwait. */
#define SWEEP_MIN_NS (10 * NS_PER_S)
#define CHECK_NS (10 * NS_PER_S)
#define RETRY_NS (5 * NS_PER_S)
/* How long a window that has ended waits for late stacks and names. */
#define GRACE_MIN_NS (NS_PER_S / 2)
#define GRACE_MAX_NS (30 * NS_PER_S)
#define LAST_NAMES_NS (5 * NS_PER_S)

struct endless {
	const struct config *config;
	const struct scope *scope;
	int socket;
	struct session session;
	struct windows *windows;
	uint64_t turned_ns, turn_ns, swept_ns, checked_ns, told_ns;
	int64_t settled_ns, whole_until_ns; /* real */
	struct own_use use;
	bool is_in_trouble;
};

static void warn(const struct endless *endless, const struct error *err)
{
	wire_send(endless->socket, wire_text("warning", err->text));
}

static void plan_turn(struct endless *endless)
{
	uint64_t window_ns = endless->config->window_ns;

	endless->turn_ns = now_ns() + window_ns - (uint64_t)real_now_ns() % window_ns;
	if (endless->turn_ns - endless->turned_ns < window_ns / 8)
		endless->turn_ns += window_ns;
}

static void turn(struct endless *endless)
{
	struct session *session = &endless->session;
	uint64_t time_ns = endless->turned_ns = loop_end_window(session->loop);
	struct error err;
	int code = windows_turn(endless->windows, time_ns, &err);

	loop_begin_window(session->loop, time_ns);
	if (code && !endless->is_in_trouble)
		warn(endless, &err);
	endless->is_in_trouble = code;
	plan_turn(endless);
	if (code)
		endless->turn_ns = MIN(endless->turn_ns, time_ns + RETRY_NS);
	if (time_ns - endless->swept_ns < SWEEP_MIN_NS)
		return;
	endless->swept_ns = time_ns;
	session_sweep(session, windows_rows(endless->windows));
	malloc_trim(0);
}

static void close_previous_if_whole(struct endless *endless)
{
	const struct recording *recording = endless->session.recording;
	uint64_t age_ns = now_ns() - endless->turned_ns;
	struct error err;

	if (age_ns < GRACE_MIN_NS ||
	    (age_ns < GRACE_MAX_NS && naming_files_left(recording->binaries)))
		return;
	if (windows_close_previous(endless->windows, &err))
		warn(endless, &err);
}

static void tell(struct endless *endless)
{
	const struct recording *recording = endless->session.recording;
	const GPtrArray *current = recording->processes->current;
	struct live *live = windows_live(endless->windows);
	int64_t real_ns = real_now_ns();

	endless->told_ns = now_ns();
	/* What had its stacks and names by the last snapshot has been committed since. */
	if (windows_are_written(endless->windows))
		endless->whole_until_ns = MAX(endless->settled_ns, real_ns - GRACE_MAX_NS);
	if (!loop_settle(endless->session.loop))
		endless->settled_ns = real_ns;
	for (guint i = 0; i < current->len; i++) {
		const struct process *process = current->pdata[i];

		if (process_has_code(process))
			live_list(live, process->id, !process->forget_ns);
	}

	g_autoptr(owned_snapshot) snapshot = live_take_snapshot(live, (int64_t)endless->told_ns);

	snapshot->cgroup = endless->scope->cgroup;
	snapshot->lost_samples = (int64_t)recording->lost_samples;
	snapshot->own_cpu_ns = (int64_t)endless->use.cpu_ns;
	snapshot->own_bytes = (int64_t)endless->use.bytes;
	snapshot->is_writing = windows_are_written(endless->windows);
	snapshot->whole_until_ns = endless->whole_until_ns;
	snapshot->oldest_open = windows_oldest_open(endless->windows);
	wire_send(endless->socket, snapshot_to_json(snapshot, 0));
}

/* Says why it must start afresh, if so. */
static int check_wear(struct endless *endless, struct error *err)
{
	const struct recording *recording = endless->session.recording;

	endless->checked_ns = now_ns();
	endless->use = own_use_read();
	for (int i = 0; i < LANE_COUNT; i++)
		own_use_add(&endless->use, lane_worker_pid(recording->binaries->lanes[i]));
	if (endless->use.bytes > endless->config->max_memory_bytes)
		return fail(err, -1,
			    "the collector has %s, which is over max_memory: raise that, or turn "
			    "source_lines off",
			    format_bytes((double)endless->use.bytes).text);
	if (row_cache_is_worn(windows_rows(endless->windows)) ||
	    recording->processes->last_serial > INT32_MAX)
		return fail(err, -1, "the collector has used half of its ids");
	return 0;
}

static int record(struct endless *endless, struct error *err)
{
	struct pollfd parent = { endless->socket, POLLIN, 0 };

	plan_turn(endless);
	check_wear(endless, NULL);
	tell(endless);
	while (poll(&parent, 1, 0) <= 0) {
		session_step(&endless->session, endless->socket, endless->turn_ns);
		close_previous_if_whole(endless);
		if (now_ns() - endless->told_ns >= SNAPSHOT_NS)
			tell(endless);
		if (now_ns() >= endless->turn_ns)
			turn(endless);
		if (windows_have_new_trouble(endless->windows, err))
			warn(endless, err);
		if (now_ns() - endless->checked_ns >= CHECK_NS && check_wear(endless, err))
			return -1;
	}
	return 0;
}

static void end(struct endless *endless)
{
	struct session *session = &endless->session;
	uint64_t deadline_ns = now_ns() + (endless->config->directory ? LAST_NAMES_NS : 0);

	session_stop(session);
	loop_round(session->loop);
	while (now_ns() < deadline_ns && loop_settle(session->loop))
		;
	loop_end(session->loop);
}

int recorder_main(const void *data, int socket)
{
	const struct recorder_plan *plan = data;
	const struct config *config = plan->config;
	g_autofree char *command =
		config->cgroup ? g_strconcat("--cgroup ", config->cgroup, NULL) : g_strdup("--all");
	struct identity self = { .uid = geteuid(), .gid = getegid() };
	struct collector_options options = {
		.command = command,
		.user = &self,
		.scope = plan->scope,
		.frequency_hz = config->frequency_hz,
		.has_memory = config->has_memory,
		.spares_system_calls = !config->slows_all_calls,
		.has_lines = config->has_lines,
		.has_probes = config->has_probes,
	};
	struct run_row run = session_describe(&options);
	struct endless endless = { config, plan->scope, socket,
				   .windows = windows_new(config->directory, &run,
							  plan->last_end_ns) };
	g_autofree char *greeting = NULL;
	struct error err;

	collector_raise_limits();
	/* Each thread's own arena would keep what the busiest moment needed. */
	mallopt(M_ARENA_MAX, 1);
	options.windows = windows_store(endless.windows);

	int code = session_open(&endless.session, &options, &err)
			   ?: attachment_begin(&endless.session, &options, &greeting, &err);

	if (!code) {
		session_begin(&endless.session);
		endless.swept_ns = now_ns();
		turn(&endless);
		code = record(&endless, &err);
		end(&endless);
	}
	session_release(&endless.session);
	windows_free(endless.windows);
	if (code)
		wire_send(socket, wire_text("error", err.text));
	return code ? EXIT_FAILURE : EXIT_SUCCESS;
}
