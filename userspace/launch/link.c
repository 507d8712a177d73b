#include "launch/link.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "base/progress.h"
#include "collect/control.h"
#include "launch/meeting.h"
#include "launch/relay.h"

#define SILENCE_LIMIT_S 15
/* The wrapper that started the collector gives up first. */
#define GUEST_SILENCE_LIMIT_S 60
#define MEETING_ATTEMPTS 200
#define MEETING_PAUSE_US 5000

static void hang_up(struct link *link, bool will_exit)
{
	close_fd(&link->socket);
	if (will_exit && link->pid > 0)
		waitpid(link->pid, NULL, 0);
}

static int silence_limit_s(const struct link *link)
{
	return link->pid ? SILENCE_LIMIT_S : GUEST_SILENCE_LIMIT_S;
}

/* Passes on warnings. Progress only shows that the collector is alive. */
static int receive_answer(const struct link *link, struct control_message *message)
{
	for (;;) {
		int code = control_receive_unless_stuck(link->socket, message, link->pid,
							silence_limit_s(link), NULL);

		if (code || (message->kind != CONTROL_WARNING && message->kind != CONTROL_PROGRESS))
			return code;
		if (message->kind == CONTROL_WARNING)
			complain("%s", message->text);
	}
}

/* All of a node's wrappers see its collector fail, and the first to take this name says so. */
static bool takes_the_floor(struct link *link)
{
	if (!link->meeting || link->floor >= 0)
		return true;

	g_autofree char *name = g_strconcat(link->meeting, "-floor", NULL);

	link->floor = meeting_listen(name);
	return link->floor != -EADDRINUSE;
}

static int await_answer(struct link *link, struct control_message *message, struct error *err)
{
	int code = receive_answer(link, message);

	if (!code && (message->kind == CONTROL_WELCOME || message->kind == CONTROL_READY))
		return 0;
	if (!code && message->kind != CONTROL_REFUSED) {
		/* --duration has run out. Whoever was not released has the summary coming. */
		link->has_stopped = true;
		if (message->kind != CONTROL_STOPPED)
			hang_up(link, false);
		return 0;
	}
	if (code == -ETIMEDOUT && link->pid)
		kill(link->pid, SIGKILL);
	control_send(link->socket, CONTROL_ABANDON, 0, "a rank could not be recorded");
	hang_up(link, code == -EPIPE);
	if (code == -ETIMEDOUT)
		return fail(err, code,
			    "the collector was stuck for %d s as it started: if the file system of "
			    "%s does not answer, choose another with -o",
			    silence_limit_s(link), link->directory);
	if (code)
		return fail(err, code,
			    "the collector died as it started: check the limits on memory and "
			    "processes, and any seccomp filter");
	return fail(err, -ECANCELED, "%s", message->text);
}

static int await_welcome(struct link *link, struct error *err)
{
	struct control_message message;
	int code = await_answer(link, &message, err);

	if (code)
		return code;
	link->way = message.value;
	link->frequency_hz = message.total;
	link->agent_address = *message.text ? g_strdup(message.text) : NULL;
	return 0;
}

static int start_collector(struct link *link, const struct collector_options *options, int listener,
			   struct error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) || (link->pid = fork()) < 0)
		return fail(err, -errno,
			    "cannot start the collector: %s; raise the limits on processes and "
			    "open files",
			    strerror(errno));
	if (!link->pid)
		collector_run(options, ends[1], listener);
	close(ends[1]);
	link->socket = ends[0];

	int code = await_welcome(link, err);

	if (code == -ECANCELED)
		waitpid(link->pid, NULL, 0);
	return code;
}

/* Stands in for a collector that did not start, so that the others neither try nor say it again. */
static void turn_others_away(int listener, int count)
{
	if (count < 1 || fork())
		return;
	setsid();
	prctl(PR_SET_NAME, "rf-collector");
	descriptors_keep_only(&listener, 1);
	while (count && poll(&(struct pollfd){ listener, POLLIN, 0 }, 1,
			     STRAGGLER_GRACE_NS / NS_PER_MS) > 0) {
		cleanup(close_fd) int socket = meeting_accept(listener);

		if (socket < 0)
			break;
		control_send(socket, CONTROL_REFUSED, 0, NULL);
		count--;
	}
	_exit(0);
}

/* Returns -EAGAIN if the node's collector is just coming or going. */
static int start_or_join(struct link *link, const struct collector_options *options,
			 struct error *err)
{
	cleanup(close_fd) int listener = meeting_listen(link->meeting);
	int code;

	if (listener >= 0) {
		if (!start_collector(link, options, listener, err))
			return 0;
		turn_others_away(listener, options->place->local_size - 1);
		return -ECANCELED;
	}
	code = listener == -EADDRINUSE ? meeting_connect(link->meeting) : listener;
	if (code < 0)
		return fail(err, code == -ECONNREFUSED ? -EAGAIN : code,
			    "cannot reach this node's collector: %s; record into another directory "
			    "with -o",
			    code == -EPERM ? "another user holds its socket" : strerror(-code));
	link->socket = code;
	code = await_welcome(link, err);
	return code == -EPIPE ? -EAGAIN : code;
}

static int keep_to_one_voice(struct link *link, int code, struct error *err)
{
	if (code && *err->text && !takes_the_floor(link))
		*err->text = '\0';
	return code;
}

int link_open(struct link *link, const struct collector_options *options, struct error *err)
{
	int code;

	*link = (struct link){ .socket = -1,
			       .floor = -1,
			       .directory = options->directory,
			       .summary = g_string_new(NULL) };
	if (!options->place)
		return start_collector(link, options, -1, err);
	link->meeting = meeting_name(options);
	for (int i = 0;
	     (code = start_or_join(link, options, err)) == -EAGAIN && i < MEETING_ATTEMPTS; i++)
		g_usleep(MEETING_PAUSE_US);
	return keep_to_one_voice(link, code, err);
}

int link_invite(struct link *link, pid_t job, struct error *err)
{
	struct control_message message;

	control_send(link->socket, CONTROL_INVITE, job, NULL);
	return keep_to_one_voice(link, await_answer(link, &message, err), err);
}

void link_listen(struct link *link)
{
	struct control_message message;
	int code = control_receive(link->socket, &message, 0);

	if (code == -EPIPE) {
		progress_clear();
		link->has_failed = true;
		if (takes_the_floor(link))
			complain("the collector%s%s has died, and the job is not harmed: "
				 "'rankflame report %s' reads what was recorded",
				 link->meeting ? " on " : "",
				 link->meeting ? g_get_host_name() : "", link->directory);
		hang_up(link, false);
	} else if (code) {
		return;
	} else if (message.kind == CONTROL_WARNING) {
		progress_clear();
		complain("%s", message.text);
		link->has_failed |= message.value;
	} else if (message.kind == CONTROL_RELEASED) {
		hang_up(link, false);
	} else if (message.kind == CONTROL_STOPPED) {
		link->has_stopped = true;
	} else if (message.kind == CONTROL_PROGRESS) {
		progress_show(message.text, message.value, message.total);
	} else if (message.kind == CONTROL_SUMMARY) {
		g_string_append(link->summary, message.text);
	} else if (message.kind == CONTROL_DONE) {
		link->has_failed |= message.value;
		hang_up(link, !message.value);
	}
}

void link_abandon(struct link *link)
{
	struct control_message message;

	if (link->socket < 0)
		return;
	control_send(link->socket, CONTROL_ABANDON, 0, NULL);
	hang_up(link, !control_receive(link->socket, &message, SILENCE_LIMIT_S * 1000) &&
			      message.kind == CONTROL_DONE);
}

static void leave_behind(struct link *link, const char *why)
{
	progress_clear();
	if (takes_the_floor(link))
		complain("%s; the collector goes on by itself, and 'rankflame report %s' reads "
			 "what it has written",
			 why, link->directory);
	link->has_failed = true;
	hang_up(link, false);
}

void link_finish(struct link *link, int signals, int wait_status)
{
	uint64_t heard_ns = now_ns();
	bool is_hurried = false;

	control_send(link->socket, CONTROL_ENDED, wait_status, NULL);
	while (link->socket >= 0) {
		struct pollfd fds[] = { { link->socket, POLLIN, 0 }, { signals, POLLIN, 0 } };

		poll(fds, G_N_ELEMENTS(fds), 1000);
		if (fds[0].revents) {
			heard_ns = now_ns();
			link_listen(link);
		} else if (now_ns() - heard_ns > SILENCE_LIMIT_S * NS_PER_S) {
			leave_behind(link,
				     "the profile is slow to finish, as on a file system that "
				     "does not answer");
		} else if (signals_ask_to_stop(signals)) {
			if (is_hurried)
				leave_behind(link, "not waiting for the summary");
			is_hurried = control_send(link->socket, CONTROL_HURRY, 0, NULL);
		}
	}
	progress_clear();
	if (link->summary && link->summary->len)
		fprintf(stderr, "\n%s", link->summary->str);
}
