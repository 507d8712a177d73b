#include "launch/link.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/progress.h"
#include "collect/control.h"
#include "launch/relay.h"

#define SILENCE_LIMIT_S 15
#define SIGN_OF_LIFE_NS (5 * NS_PER_MS)

static void hang_up(struct link *link, bool will_exit)
{
	close_fd(&link->socket);
	if (will_exit)
		waitpid(link->pid, NULL, 0);
}

/* A collector that is slow, as on a crowded or emulated CPU, is not stuck. */
static int receive_unless_stuck(const struct link *link, struct control_message *message)
{
	uint64_t worked_ns = 0;
	int code = -ETIMEDOUT;

	for (int idle_s = 0; code == -ETIMEDOUT && idle_s < SILENCE_LIMIT_S;) {
		uint64_t before_ns = worked_ns;

		code = control_receive(link->socket, message, 1000);
		worked_ns = process_cpu_ns(link->pid);
		idle_s = worked_ns - before_ns > SIGN_OF_LIFE_NS ? 0 : idle_s + 1;
	}
	return code;
}

static int await_ready(struct link *link, enum way *way, struct error *err)
{
	struct control_message message;
	int code = receive_unless_stuck(link, &message);

	if (!code && message.kind == CONTROL_READY) {
		*way = message.value;
		if (*message.text)
			complain("%s", message.text);
		return 0;
	}
	if (code == -ETIMEDOUT)
		kill(link->pid, SIGKILL);
	hang_up(link, code != -ETIMEDOUT);
	if (code == -ETIMEDOUT)
		return fail(err, code,
			    "the collector was stuck for %d s as it started: if the file system of "
			    "%s does not answer, choose another with -o",
			    SILENCE_LIMIT_S, link->directory);
	if (code)
		return fail(err, code,
			    "the collector died as it started: check the limits on memory and "
			    "processes, and any seccomp filter");
	return fail(err, -ECANCELED, "%s", message.text);
}

int link_open(struct link *link, const struct collector_options *options, struct error *err)
{
	int ends[2];

	*link = (struct link){ .socket = -1, .directory = options->directory };
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) || (link->pid = fork()) < 0)
		return fail(err, -errno,
			    "cannot start the collector: %s; raise the limits on processes and "
			    "open files",
			    strerror(errno));
	if (!link->pid)
		collector_run(options, ends[1]);
	close(ends[1]);
	link->socket = ends[0];
	link->summary = g_string_new(NULL);
	return await_ready(link, &link->way, err);
}

int link_invite(struct link *link, pid_t job, struct error *err)
{
	control_send(link->socket, CONTROL_INVITE, job, NULL);
	return await_ready(link, &(enum way){ 0 }, err);
}

void link_listen(struct link *link)
{
	struct control_message message;
	int code = control_receive(link->socket, &message, 0);

	if (code == -EPIPE) {
		progress_clear();
		link->has_failed = true;
		complain("the collector has died, and the job is not harmed: 'rankflame report "
			 "%s' reads what was recorded",
			 link->directory);
		hang_up(link, false);
	} else if (code) {
		return;
	} else if (message.kind == CONTROL_WARNING) {
		progress_clear();
		complain("%s", message.text);
		link->has_failed |= message.value;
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
	hang_up(link, !control_receive(link->socket, &message, SILENCE_LIMIT_S * 1000));
}

static void leave_behind(struct link *link, const char *why)
{
	progress_clear();
	complain("%s; the collector goes on by itself, and 'rankflame report %s' reads what it has "
		 "written",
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
