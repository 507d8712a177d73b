#include "daemon/daemon.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/child.h"
#include "daemon/own_use.h"
#include "daemon/push.h"
#include "daemon/recorder.h"
#include "daemon/retention.h"
#include "daemon/spool.h"
#include "daemon/wire.h"
#include "history/shelf.h"
#include "store/paths.h"

#define CHORE_LIMIT_S 1800
#define LAST_CHORE_LIMIT_S 25
/* So that old windows go, and a failed spool is tried again, even if no window ends. */
#define CHORE_PAUSE_NS (300 * NS_PER_S)
#define SILENCE_LIMIT_NS (60 * NS_PER_S)
#define FIRST_RESTART_NS (NS_PER_S / 4)
#define LAST_RESTART_NS (60 * NS_PER_S)

struct chore {
	pid_t child;
	uint64_t due_ns;
};

struct daemon {
	struct settings settings;
	int signals;
	bool is_ending, has_recorded, has_failed;

	struct recorder recorder;
	uint64_t started_ns, heard_ns, restart_ns, restart_pause_ns;
	struct snapshot *snapshot; /* the latest of this collector, or NULL */

	struct chore tending, spooling;
	struct sightings *sightings;
	struct pusher pusher;
	struct metrics *metrics;
	struct health health;
};

static char *write_metrics(void *context)
{
	struct daemon *daemon = context;
	const struct snapshot *snapshot = daemon->snapshot;
	struct health *health = &daemon->health;
	struct own_use use = own_use_read();

	health->is_recording = snapshot != NULL;
	health->is_writing = snapshot && snapshot->is_writing;
	health->own_cpu_ns = MAX(health->own_cpu_ns,
				 (int64_t)use.cpu_ns + (snapshot ? snapshot->own_cpu_ns : 0));
	health->own_bytes = (int64_t)use.bytes + (snapshot ? snapshot->own_bytes : 0);
	return metrics_format(daemon->metrics, health);
}

static void take_snapshot(void *context, struct snapshot *snapshot)
{
	struct daemon *daemon = context;
	const struct config *config = daemon->settings.config;
	g_autoptr(owned_snapshot) last = daemon->snapshot;

	daemon->snapshot = snapshot;
	daemon->has_recorded = true;
	daemon->heard_ns = now_ns();
	if (!last)
		complain("recording %s%s into %s", config->cgroup ? "cgroup " : "the node",
			 config->cgroup ?: "", config->directory);
	if (!last || g_strcmp0(last->oldest_open, snapshot->oldest_open))
		daemon->tending.due_ns = 0;
	if (sightings_add(daemon->sightings, snapshot))
		daemon->spooling.due_ns = 0;
	daemon->health.samples += snapshot->samples - (last ? last->samples : 0);
	daemon->health.lost_samples += snapshot->lost_samples - (last ? last->lost_samples : 0);
	if (config->metrics)
		metrics_add(daemon->metrics, snapshot, config->metrics_max_series);
}

static void stop_collector(struct daemon *daemon)
{
	recorder_stop(&daemon->recorder);
	g_clear_pointer(&daemon->snapshot, snapshot_free);
}

static void lose_collector(struct daemon *daemon, const struct error *err)
{
	bool lasted = now_ns() - daemon->started_ns > LAST_RESTART_NS;

	stop_collector(daemon);
	daemon->restart_pause_ns =
		lasted ? FIRST_RESTART_NS
		       : CLAMP(2 * daemon->restart_pause_ns, FIRST_RESTART_NS, LAST_RESTART_NS);
	daemon->restart_ns = now_ns() + daemon->restart_pause_ns;
	daemon->has_failed = !daemon->has_recorded;
	daemon->is_ending |= daemon->has_failed;
	complain("%s%s", err->text, daemon->has_recorded ? "; starting a new one" : "");
}

static void end_collector_if_stuck(struct daemon *daemon)
{
	struct error err;

	if (daemon->recorder.socket < 0 || now_ns() - daemon->heard_ns < SILENCE_LIMIT_NS)
		return;
	kill(daemon->recorder.pid, SIGKILL);
	fail(&err, -1,
	     "the collector has been stuck for a minute: look for a file system that does not "
	     "answer");
	lose_collector(daemon, &err);
}

static void start_collector(struct daemon *daemon)
{
	const struct settings *settings = &daemon->settings;
	g_autoptr(GPtrArray) windows = shelf_list(settings->config->directory);
	const struct shelved *last = windows->len ? windows->pdata[windows->len - 1] : NULL;
	struct error err;

	daemon->started_ns = daemon->heard_ns = now_ns();
	daemon->health.collector_starts++;
	if (recorder_start(&daemon->recorder, settings->config, &settings->scope,
			   last ? MAX(last->end_ns, store_run_time(last->file->run)) : 0, &err))
		lose_collector(daemon, &err);
}

/* A window may open while this runs, so with a collector there is always a bound. */
static int tend(const void *context, int unused G_GNUC_UNUSED)
{
	const struct daemon *daemon = context;
	const struct snapshot *snapshot = daemon->snapshot;
	g_autofree char *recent = store_run_id(real_now_ns() - 2 * (int64_t)SNAPSHOT_NS, "");

	return !retention_tend(daemon->settings.config, daemon->is_ending ? NULL : snapshot->oldest_open ?: recent);
}

static int spool(const void *context, int unused G_GNUC_UNUSED)
{
	const struct daemon *daemon = context;

	return !spool_write(daemon->settings.config, daemon->sightings, daemon->is_ending);
}

/* Returns when to call again. */
static uint64_t run_if_due(struct daemon *daemon, struct chore *chore, const char *name,
			   int (*run)(const void *, int), uint64_t pause_ns)
{
	if (chore->child)
		return UINT64_MAX;
	if (now_ns() >= chore->due_ns) {
		pid_t child = child_start(&(struct child_plan){
			name, -1, daemon->is_ending ? LAST_CHORE_LIMIT_S : CHORE_LIMIT_S, run,
			daemon });

		*chore = (struct chore){ MAX(child, 0), now_ns() + pause_ns };
	}
	return chore->due_ns;
}

/* Returns when there is more to do. */
static uint64_t start_what_is_due(struct daemon *daemon)
{
	const struct config *config = daemon->settings.config;
	uint64_t next_ns = pusher_run(&daemon->pusher, config), due_ns;

	if (daemon->recorder.socket < 0 && now_ns() >= daemon->restart_ns)
		start_collector(daemon);
	if (!daemon->snapshot)
		return daemon->recorder.socket < 0 ? MIN(next_ns, daemon->restart_ns) : next_ns;
	due_ns = run_if_due(daemon, &daemon->tending, "rf-tend", tend, CHORE_PAUSE_NS);
	next_ns = MIN(next_ns, due_ns);
	if (config->spool) {
		due_ns = run_if_due(daemon, &daemon->spooling, "rf-spool", spool,
				    MIN(CHORE_PAUSE_NS, config->spool_every_ns));
		next_ns = MIN(next_ns, due_ns);
	}
	return next_ns;
}

static void look_at_history(struct daemon *daemon)
{
	const struct config *config = daemon->settings.config;
	g_autoptr(GPtrArray) windows =
		config->metrics || config->pyroscope ? shelf_list(config->directory) : NULL;

	if (windows)
		daemon->health.history_bytes = shelf_bytes(windows);
	if (config->pyroscope)
		pusher_offer(&daemon->pusher, windows, &daemon->health);
	else
		daemon->pusher.queued_until_ns = real_now_ns() - (int64_t)config->window_ns;
}

static void note_end(struct daemon *daemon, pid_t child, int status)
{
	if (WIFSIGNALED(status) &&
	    (child == daemon->tending.child || child == daemon->spooling.child))
		complain("writing the %s was cut short (%s): see that its file system answers",
			 child == daemon->tending.child ? "history" : "spool",
			 strsignal(WTERMSIG(status)));
	if (child == daemon->tending.child) {
		daemon->tending.child = 0;
		daemon->health.history_failures += status != 0;
		look_at_history(daemon);
	} else if (child == daemon->spooling.child) {
		daemon->spooling.child = 0;
		daemon->health.spool_failures += status != 0;
	} else if (child == daemon->pusher.child) {
		pusher_note_end(&daemon->pusher, status, &daemon->health);
	} else if (daemon->settings.server) {
		server_note_end(daemon->settings.server, child);
	}
}

static void reload(struct daemon *daemon, const struct daemon_options *options)
{
	bool needs_new_collector;
	struct error err;

	if (settings_load(&daemon->settings, options, &needs_new_collector, &err)) {
		complain("%s; the old settings stay", err.text);
		return;
	}
	if (needs_new_collector)
		stop_collector(daemon);
	daemon->restart_ns = daemon->tending.due_ns = daemon->spooling.due_ns = 0;
	complain("the settings are reloaded");
}

static void take_signals(struct daemon *daemon, const struct daemon_options *options)
{
	struct signalfd_siginfo signal;
	pid_t child;
	int status;

	while (read(daemon->signals, &signal, sizeof(signal)) > 0)
		if (signal.ssi_signo == SIGHUP && !daemon->is_ending)
			reload(daemon, options);
		else
			daemon->is_ending |= signal.ssi_signo != SIGCHLD;
	while ((child = waitpid(-1, &status, WNOHANG)) > 0)
		note_end(daemon, child, status);
}

static void serve_once(struct daemon *daemon, const struct daemon_options *options)
{
	struct settings *settings = &daemon->settings;
	uint64_t next_ns = start_what_is_due(daemon), time_ns = now_ns();
	uint64_t wait_ns = MIN(next_ns - MIN(next_ns, time_ns), SILENCE_LIMIT_NS / 4);
	struct pollfd fds[] = {
		{ daemon->recorder.socket, POLLIN, 0 },
		{ settings->server ? server_fd(settings->server) : -1, POLLIN, 0 },
		{ daemon->signals, POLLIN, 0 },
		{ settings->metrics_server ? metrics_server_fd(settings->metrics_server) : -1,
		  POLLIN, 0 },
	};
	struct error err;

	if (settings->metrics_server)
		wait_ns = MIN(wait_ns, metrics_server_patience_ns(settings->metrics_server));
	if (daemon->is_ending)
		return;
	ppoll(fds, G_N_ELEMENTS(fds), &(struct timespec){ wait_ns / NS_PER_S, wait_ns % NS_PER_S },
	      NULL);
	if (fds[0].revents && !recorder_listen(&daemon->recorder, take_snapshot, daemon, &err))
		lose_collector(daemon, &err);
	if (!fds[0].revents)
		end_collector_if_stuck(daemon);
	if (fds[2].revents)
		take_signals(daemon, options);
	if (fds[1].revents)
		daemon->health.requests_refused +=
			!server_accept(settings->server, settings->config, daemon->snapshot);
	if (settings->metrics_server)
		metrics_server_run(settings->metrics_server);
}

/* One that is stuck on a file system is left behind. */
static void await_chore(struct daemon *daemon, struct chore *chore,
			const struct daemon_options *options)
{
	uint64_t deadline_ns = now_ns() + (LAST_CHORE_LIMIT_S + 1) * NS_PER_S;

	while (chore->child && wire_wait(daemon->signals, deadline_ns))
		take_signals(daemon, options);
}

static void finish_chore(struct daemon *daemon, struct chore *chore, const char *name,
			 int (*run)(const void *, int), const struct daemon_options *options)
{
	await_chore(daemon, chore, options);
	chore->due_ns = 0;
	run_if_due(daemon, chore, name, run, 0);
	await_chore(daemon, chore, options);
}

static void end(struct daemon *daemon, const struct daemon_options *options)
{
	g_clear_pointer(&daemon->settings.server, server_close);
	stop_collector(daemon);
	if (daemon->pusher.child)
		kill(daemon->pusher.child, SIGKILL);
	if (!daemon->has_recorded)
		return;
	finish_chore(daemon, &daemon->tending, "rf-tend", tend, options);
	if (daemon->settings.config->spool)
		finish_chore(daemon, &daemon->spooling, "rf-spool", spool, options);
}

static int listen_for_signals(void)
{
	sigset_t set;

	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&set);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGHUP);
	sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

int daemon_run(const struct daemon_options *options)
{
	struct daemon daemon = {
		.settings = { .lock = -1, .page = { write_metrics, &daemon, NULL } },
		.signals = listen_for_signals(),
		.recorder = NO_RECORDER,
		.sightings = sightings_new(),
		.pusher.queued_until_ns = real_now_ns(),
		.metrics = metrics_new(),
	};
	struct error err;

	umask(077);
	if (settings_load(&daemon.settings, options, &(bool){ false }, &err)) {
		complain("%s", err.text);
		daemon.is_ending = daemon.has_failed = true;
	}
	while (!daemon.is_ending)
		serve_once(&daemon, options);
	end(&daemon, options);
	settings_release(&daemon.settings);
	sightings_free(daemon.sightings);
	metrics_free(daemon.metrics);
	g_queue_clear_full(&daemon.pusher.paths, g_free);
	close_fd(&daemon.signals);
	return daemon.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
