#include "collect/collector.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/progress.h"
#include "collect/attachment.h"
#include "collect/binaries.h"
#include "collect/closing_notes.h"
#include "collect/control.h"
#include "collect/loan.h"
#include "collect/session.h"
#include "collect/wrappers.h"
#include "daemon/own_use.h"
#include "launch/roll.h"
#include "output/results.h"
#include "process/description.h"

/* A batch system sends TERM to all of a job, whose own end is then most often moments away. */
#define TERMINATION_GRACE_NS NS_PER_S
#define SIZE_CHECK_NS NS_PER_S
#define DESCRIPTORS_WANTED 65536

static struct wrappers wrappers;
static struct roll roll;		    /* has no path outside a launcher */
static struct loan loan = { .socket = -1 }; /* has a log if the daemon records for us */
static volatile sig_atomic_t was_terminated;

static void note_termination(int number G_GNUC_UNUSED)
{
	was_terminated = true;
}

/* A privileged process may pass its hard limit too. */
static void raise_limit(int resource, rlim_t wanted)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) ||
	    (limit.rlim_max < wanted && !setrlimit(resource, &(struct rlimit){ wanted, wanted })))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(resource, &limit);
}

void collector_raise_limits(void)
{
	raise_limit(RLIMIT_NOFILE, DESCRIPTORS_WANTED);
	raise_limit(RLIMIT_MEMLOCK, RLIM_INFINITY);
}

/* Nothing aimed at the job, or at its terminal, is to end the recording. */
static void leave_the_job(int control, int listener)
{
	sigset_t blocked;

	setsid();
	prctl(PR_SET_NAME, "rf-collector");
	descriptors_keep_only((int[]){ control, listener }, 2);
	collector_raise_limits();
	signal(SIGTERM, note_termination);
	sigfillset(&blocked);
	sigdelset(&blocked, SIGTERM);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
}

static void tell(enum control_kind kind, int64_t value, const char *text)
{
	control_send(wrappers_speaker(&wrappers), kind, value, text);
}

/* A full disk fails the log, its sealing and the roll in turn, on each of a job's many nodes. */
static bool repeats_disk_trouble(const char *text)
{
	static const int causes[] = { ENOSPC, EDQUOT, EROFS, ESTALE };
	static bool was_told[G_N_ELEMENTS(causes)];

	for (size_t i = 0; roll.path && i < G_N_ELEMENTS(causes); i++) {
		if (!strstr(text, strerror(causes[i])))
			continue;
		if (was_told[i])
			return true;
		was_told[i] = true;
	}
	return false;
}

static void warn_of(const char *text)
{
	if (!repeats_disk_trouble(text))
		tell(CONTROL_WARNING, 0, text);
}

static void warn(const struct error *err)
{
	warn_of(err->text);
}

static void pass_on_disk_trouble(struct session *session)
{
	struct error err;

	if (store_writer_has_new_trouble(session->store, &err))
		warn(&err);
}

static void pass_on_progress(const char *activity, uint64_t done, uint64_t total)
{
	control_send_progress(wrappers_speaker(&wrappers), activity, done, total);
}

static void pass_on_sign_of_life(void)
{
	pass_on_progress("waiting for the daemon", 0, 0);
}

static void pass_on_from_daemon(const struct control_message *message)
{
	if (message->kind == CONTROL_PROGRESS)
		pass_on_progress(message->text, message->value, message->total);
	else
		warn_of(message->text);
}

static __attribute__((noreturn)) void give_up(struct session *session,
					      const struct collector_options *options,
					      enum control_kind kind, const char *why)
{
	session_discard(session, options);
	identity_borrow_to_write(options->user);
	if (loan.log)
		loan_discard(&loan);
	roll_withdraw(&roll);
	tell(kind, 0, why);
	_exit(EXIT_FAILURE);
}

static int invite(void *context, pid_t pid, struct error *err)
{
	struct session *session = context;
	uid_t only_uid = wrappers.options->only_uid;

	if (loan.log)
		return loan_invite(&loan, pid, err);
	if (only_uid && !description_is_open_to(pid, only_uid))
		return fail(err, -EPERM,
			    "the daemon records only your own processes that have no privileges: "
			    "record with sudo");

	int code = session_invite(session, pid, err);
	struct process *process = process_followed(session->recording->processes, pid);

	if (!code && process && wrappers.options->place) {
		role_unref(process->role);
		process->role = place_role_of_command(pid, session->run.id);
	}
	return code;
}

/* Sets options->run to the id that all nodes use. */
static int join_other_nodes(struct collector_options *options, struct error *err)
{
	identity_borrow_to_write(options->user);

	int code = roll_join(&roll, options->directory, options->place, options->run, err);

	if (!code)
		options->run = roll.run;
	if (!code && roll.is_first && roll_follows_earlier_run(&roll, options->directory, err))
		warn(err);
	identity_return();
	return code;
}

static int open_way(struct session *session, const struct collector_options *options,
		    struct error *err)
{
	loan.pass_on = pass_on_from_daemon;
	loan.note_life = pass_on_sign_of_life;
	return options->way == WAY_DAEMON ? loan_open(&loan, options, err)
					  : session_open(session, options, err);
}

/* Sets options->way. If none is allowed, err is about the best. */
static int open_best_way(struct session *session, struct collector_options *options,
			 struct error *err)
{
	if (options->way != WAY_BEST)
		return open_way(session, options, err);
	options->way = WAY_BPF;

	int code = open_way(session, options, err);

	while (code && !session->store && options->way < WAY_TIMER) {
		struct error later;

		session_discard(session, options);
		*session = (struct session){ 0 };
		options->way++;
		if (!(code = open_way(session, options, &later)) || session->store)
			*err = later;
		if (code == -ECANCELED && options->way == WAY_DAEMON) {
			g_strlcat(later.text, "; trying without the daemon", sizeof(later.text));
			warn(&later);
		}
	}
	return code;
}

static int begin(struct session *session, const struct collector_options *options,
		 struct error *err)
{
	struct processes *processes = session->recording->processes;
	g_autofree char *greeting = NULL;
	int code;

	processes->only_uid = options->only_uid;
	if (options->place && options->scope->kind == SCOPE_JOB)
		processes->own_world = options->place->world;
	if (session->attach && (code = attachment_begin(session, options, &greeting, err)))
		return code;
	session->run.start_ns = now_ns();
	session_begin(session);
	store_put_run(session->store, &session->run);
	if (greeting)
		tell(CONTROL_WARNING, 0, greeting);
	return 0;
}

static bool has_outgrown(uint64_t max_bytes)
{
	static uint64_t checked_ns;

	if (!max_bytes || now_ns() - checked_ns < SIZE_CHECK_NS)
		return false;
	checked_ns = now_ns();
	return own_use_read().bytes > max_bytes;
}

/* Returns why the run was interrupted, or NULL if it finished. */
static const char *record_until_end(struct session *session,
				    const struct collector_options *options)
{
	uint64_t end_ns = options->duration_ns && !loan.log
				  ? session->run.start_ns + options->duration_ns
				  : UINT64_MAX;
	uint64_t deadline_ns = UINT64_MAX;

	while (now_ns() < deadline_ns) {
		if (loan.log) {
			loan_listen(&loan, wrappers.wake_fd);
		} else {
			session_step(session, wrappers.wake_fd, end_ns);
			pass_on_disk_trouble(session);
		}
		if (was_terminated)
			deadline_ns = MIN(deadline_ns, now_ns() + TERMINATION_GRACE_NS);
		wrappers_serve(&wrappers);

		bool have_ended = wrappers_have_ended(&wrappers);

		if (have_ended && wrappers.abandoned == wrappers.arrived)
			give_up(session, options, CONTROL_DONE, NULL);
		if (have_ended || loan.has_stopped || now_ns() >= end_ns ||
		    (session->attach && attachment_is_over(session, options)))
			return wrappers.interruption;
		if (has_outgrown(options->max_bytes))
			return "the daemon's collector grew past max_memory: lower -F, or ask an "
			       "admin to raise that";
	}
	return options->scope->kind != SCOPE_COMMAND
		       ? "the collector was told to stop"
		       : "the collector was told to stop before the command ended";
}

/* Says nothing while nothing moves, so that record gives up on a file system that has stalled. */
static void settle(struct session *session)
{
	const struct binaries *binaries = session->recording->binaries;
	struct control_message message;
	unsigned int left, most = 0;
	uint64_t worked_ns = 0;

	while ((left = loop_settle(session->loop))) {
		uint64_t before_ns = worked_ns;

		most = MAX(most, left);
		worked_ns = binaries_worker_cpu_ns(binaries);
		if (worked_ns != before_ns)
			pass_on_progress("reading names and source lines", most - left, most);
		if (!control_receive(wrappers_speaker(&wrappers), &message, 0) &&
		    message.kind == CONTROL_HURRY)
			lane_cancel(binaries->lanes[LANE_LINES]);
	}
}

static void end_recording(struct session *session, const struct collector_options *options,
			  const char *interruption)
{
	session->run.end_ns = now_ns();
	session->run.state = interruption ? "interrupted" : "finished";
	session->run.reason = interruption;
	session_stop(session);
	loop_round(session->loop);
	tell(CONTROL_STOPPED, 0, NULL);
	closing_notes_put(session->recording, options);
	store_put_run(session->store, &session->run);
	/* A KILL may be on its way, and reading the last names can take a while. */
	store_writer_commit(session->store);
	settle(session);
	loop_end(session->loop);
	pass_on_disk_trouble(session);
	session_release(session);
}

static void write_results(const struct collector_options *options)
{
	char *summary = NULL;
	size_t size = 0;
	FILE *stream = open_memstream(&summary, &size);
	struct error err;
	int code = results_write(options->directory, options->run, stream, &err);

	fclose(stream);
	for (size_t sent = 0; sent < size; sent += sizeof((struct control_message){ 0 }.text) - 1)
		tell(CONTROL_SUMMARY, 0, summary + sent);
	free(summary);
	if (code)
		tell(CONTROL_WARNING, true, err.text);
}

/* Returns the log, for g_free(), or NULL if the disk does not answer. */
static char *close_log(struct session *session)
{
	g_autofree char *log = NULL;
	struct error err;
	int code = store_writer_close(session->store, &log, &err);

	if (code)
		warn(&err);
	return code == -ETIMEDOUT ? NULL : g_steal_pointer(&log);
}

/* As end_recording() and close_log() do, in the daemon. */
static char *end_loan(const char *interruption)
{
	struct control_message message;
	int speaker = wrappers_speaker(&wrappers);

	control_send(loan.socket, CONTROL_ENDED, 0, interruption);
	tell(CONTROL_STOPPED, 0, NULL);
	while (loan.socket >= 0) {
		loan_listen(&loan, -1);
		if (!control_receive(speaker, &message, 0) && message.kind == CONTROL_HURRY)
			control_send(loan.socket, CONTROL_HURRY, 0, NULL);
	}
	return loan.is_stuck ? NULL : g_strdup(loan.log);
}

static void finish_profile(const char *log, const struct collector_options *options)
{
	struct error err;

	if (identity_become(options->user, &err)) {
		warn(&err);
		return;
	}
	progress_listen(pass_on_progress);
	if (store_seal(log, &err))
		warn(&err);

	int is_last = roll.path ? roll_leave(&roll, wrappers_count(&wrappers), &err) : true;

	if (is_last < 0)
		warn(&err);
	else if (is_last)
		write_results(options);
}

/* Returns as close_log() does. */
static char *record(struct session *session, const struct collector_options *options)
{
	struct error err;

	if (session->recording && begin(session, options, &err))
		give_up(session, options, CONTROL_REFUSED, err.text);
	wrappers.invite = invite;
	wrappers.context = session;
	control_send_welcome(wrappers_speaker(&wrappers), options);

	const char *interruption = record_until_end(session, options);

	wrappers_dismiss(&wrappers);
	if (loan.log)
		return end_loan(interruption);
	end_recording(session, options, interruption);
	return close_log(session);
}

void collector_run(const struct collector_options *given, int control, int listener)
{
	struct collector_options chosen = *given, *options = &chosen;
	struct session session = { 0 };
	struct error err;

	leave_the_job(control, listener);
	if (wrappers_open(&wrappers, options, control, listener, &err) ||
	    (options->place && join_other_nodes(options, &err)) ||
	    open_best_way(&session, options, &err))
		give_up(&session, options, CONTROL_REFUSED, err.text);

	g_autofree char *log = record(&session, options);

	if (log)
		finish_profile(log, options);
	tell(CONTROL_DONE, !log, NULL);
	_exit(EXIT_SUCCESS);
}

void collector_run_on_loan(const struct collector_options *options, int control)
{
	struct session session = { 0 };
	struct error err;

	prctl(PR_SET_NAME, "rf-lent");
	collector_raise_limits();
	if (wrappers_open(&wrappers, options, control, -1, &err) ||
	    session_open(&session, options, &err))
		give_up(&session, options, CONTROL_REFUSED, err.text);

	g_autofree char *log = record(&session, options);

	tell(CONTROL_DONE, !log, NULL);
	_exit(EXIT_SUCCESS);
}
