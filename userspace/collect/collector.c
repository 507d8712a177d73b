#include "collect/collector.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "analyze/rank_list.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "base/progress.h"
#include "collect/attachment.h"
#include "collect/binaries.h"
#include "collect/control.h"
#include "collect/session.h"
#include "output/results.h"

/* A batch system sends TERM to all of a job, whose own end is then most often moments away. */
#define TERMINATION_GRACE_NS NS_PER_S
#define DESCRIPTORS_WANTED 65536
#define RANGES_LISTED_MAX 8

static int control = -1;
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
static void leave_the_job(void)
{
	sigset_t blocked;

	setsid();
	prctl(PR_SET_NAME, "rf-collector");
	descriptors_keep_only(&control, 1);
	collector_raise_limits();
	signal(SIGTERM, note_termination);
	sigfillset(&blocked);
	sigdelset(&blocked, SIGTERM);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
}

static void warn(const struct error *err)
{
	control_send(control, CONTROL_WARNING, 0, err->text);
}

static void pass_on_disk_trouble(struct session *session)
{
	struct error err;

	if (store_writer_has_new_trouble(session->store, &err))
		warn(&err);
}

static void pass_on_progress(const char *activity, uint64_t done, uint64_t total)
{
	control_send_progress(control, activity, done, total);
}

static __attribute__((noreturn)) void give_up(struct session *session,
					      const struct collector_options *options,
					      enum control_kind kind, const char *why)
{
	session_discard(session, options);
	control_send(control, kind, 0, why);
	_exit(EXIT_FAILURE);
}

static int invite_command(struct session *session, const struct collector_options *options,
			  struct error *err)
{
	struct control_message message;

	control_send(control, CONTROL_READY, options->way, NULL);
	if (control_receive(control, &message, -1) || message.kind != CONTROL_INVITE)
		give_up(session, options, CONTROL_DONE, NULL);
	return session_invite(session, message.value, err);
}

/* Sets options->way. If none is allowed, err is about the best. */
static int open_best_way(struct session *session, struct collector_options *options,
			 struct error *err)
{
	if (options->way != WAY_BEST)
		return session_open(session, options, err);
	options->way = WAY_BPF;

	int code = session_open(session, options, err);

	while (code && !session->store && options->way < WAY_TIMER) {
		struct error later;

		session_discard(session, options);
		options->way = MAX(options->way + 1, WAY_PERF);
		if (!(code = session_open(session, options, &later)) || session->store)
			*err = later;
	}
	return code;
}

static void start(struct session *session, struct collector_options *options)
{
	g_autofree char *greeting = NULL;
	struct error err;

	if (open_best_way(session, options, &err) ||
	    (session->attach ? attachment_begin(session, options, &greeting, &err)
			     : invite_command(session, options, &err)))
		give_up(session, options, CONTROL_REFUSED, err.text);
	session->run.start_ns = now_ns();
	session_begin(session);
	store_put_run(session->store, &session->run);
	control_send(control, CONTROL_READY, 0, greeting);
}

static char *describe_failure(int status)
{
	if (WIFSIGNALED(status))
		return g_strdup_printf("the command was ended by signal %d (%s)", WTERMSIG(status),
				       strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status))
		return g_strdup_printf("the command exited with status %d", WEXITSTATUS(status));
	return NULL;
}

/* Returns why the run was interrupted, for g_free(), or NULL if it finished. */
static char *record_until_end(struct session *session, const struct collector_options *options)
{
	uint64_t end_ns =
		options->duration_ns ? session->run.start_ns + options->duration_ns : UINT64_MAX;
	uint64_t deadline_ns = UINT64_MAX;

	while (now_ns() < deadline_ns) {
		struct control_message message;

		session_step(session, control, end_ns);
		pass_on_disk_trouble(session);
		if (was_terminated)
			deadline_ns = MIN(deadline_ns, now_ns() + TERMINATION_GRACE_NS);

		int code = control_receive(control, &message, 0);

		if (code == -EPIPE)
			return g_strdup(session->attach
						? "rankflame was killed"
						: "rankflame was killed before the command ended");
		if (!code && message.kind == CONTROL_ABANDON)
			give_up(session, options, CONTROL_DONE, NULL);
		if (!code && message.kind == CONTROL_ENDED)
			return describe_failure(message.value);
		if (now_ns() >= end_ns || (session->attach && attachment_is_over(session, options)))
			return NULL;
	}
	return g_strdup(session->attach
				? "the collector was told to stop"
				: "the collector was told to stop before the command ended");
}

static void note_survivors(struct recording *recording)
{
	const GPtrArray *current = recording->processes->current;
	unsigned int count = 0;

	for (size_t i = 0; i < current->len; i++) {
		const struct process *process = current->pdata[i];

		count += !process->forget_ns && !process->is_left_out;
	}
	if (count)
		recording_note(
			recording,
			"%u of the job's processes outlived the recording, and what they did "
			"after it is unseen.",
			count);
}

static void note_chosen_ranks(struct recording *recording, const GArray *ranks)
{
	g_autofree char *list = rank_list_format(ranks, RANGES_LISTED_MAX);

	recording_note(recording,
		       "It was recorded with --ranks %s, so all other processes are unseen.", list);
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
		if (!control_receive(control, &message, 0) && message.kind == CONTROL_HURRY)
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
	control_send(control, CONTROL_STOPPED, 0, NULL);
	if (!session->attach)
		note_survivors(session->recording);
	if (options->ranks)
		note_chosen_ranks(session->recording, options->ranks);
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
		control_send(control, CONTROL_SUMMARY, 0, summary + sent);
	free(summary);
	if (code)
		control_send(control, CONTROL_WARNING, true, err.text);
}

/* Returns false if the disk does not answer, so that nothing more can be done. */
static bool finish_profile(struct session *session, const struct collector_options *options)
{
	g_autofree char *log = NULL;
	struct error err;
	int code = store_writer_close(session->store, &log, &err);

	if (code)
		warn(&err);
	if (code == -ETIMEDOUT)
		return false;
	if (identity_become(options->user, &err)) {
		warn(&err);
		return true;
	}
	progress_listen(pass_on_progress);
	if (store_seal(log, &err))
		warn(&err);
	write_results(options);
	return true;
}

void collector_run(const struct collector_options *given, int control_socket)
{
	struct collector_options chosen = *given, *options = &chosen;
	struct session session;

	control = control_socket;
	leave_the_job();
	start(&session, options);

	g_autofree char *interruption = record_until_end(&session, options);

	end_recording(&session, options, interruption);
	control_send(control, CONTROL_DONE, !finish_profile(&session, options), NULL);
	_exit(EXIT_SUCCESS);
}
