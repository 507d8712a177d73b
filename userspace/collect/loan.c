#include "collect/loan.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/client.h"
#include "daemon/config.h"
#include "daemon/order.h"
#include "fd_passing.h"
#include "store/paths.h"

/* Together they stay below the silence after which record gives up on us. */
#define DAEMON_PATIENCE_NS (4 * NS_PER_S)
#define ANSWER_PATIENCE_S 10
#define ROUND_MS 100
#define ENDED_EARLY                                                                              \
	"the daemon has ended the recording early, as when it is stopped or out of memory; the " \
	"job is not harmed"

static int fail_unanswered(struct error *err)
{
	return fail(err, -ECANCELED, "the daemon did not answer: ask an admin to look at its log");
}

/* It knows the directory only by a descriptor. */
static void name_directory(const struct loan *loan, struct control_message *message)
{
	g_autoptr(GRegex) pattern = g_regex_new("/proc/self/fd/[0-9]+", G_REGEX_RAW, 0, NULL);
	g_autofree char *text =
		g_regex_replace_literal(pattern, message->text, -1, 0, loan->directory, 0, NULL);

	g_strlcpy(message->text, text, sizeof(message->text));
}

/* One that is stuck is given up, or each rank in turn would wait for it. */
static int take_message(struct loan *loan, struct control_message *message)
{
	int code = control_receive_unless_stuck(loan->socket, message, loan->pid, ANSWER_PATIENCE_S,
						loan->note_life);

	if (code || message->kind == CONTROL_DONE)
		close_fd(&loan->socket);
	loan->has_stopped |= loan->socket < 0;
	if (code)
		return code;
	if (message->kind == CONTROL_WARNING || message->kind == CONTROL_REFUSED)
		name_directory(loan, message);
	if (message->kind == CONTROL_WARNING || message->kind == CONTROL_PROGRESS)
		loan->pass_on(message);
	loan->has_stopped |= message->kind == CONTROL_STOPPED;
	loan->is_stuck |= message->kind == CONTROL_DONE && message->value;
	return 0;
}

static int await_answer(struct loan *loan, struct error *err)
{
	struct control_message message;

	while (!loan->has_stopped) {
		if (take_message(loan, &message))
			return fail_unanswered(err);
		if (message.kind == CONTROL_REFUSED)
			return fail(err, -ECANCELED, "%s", message.text);
		if (message.kind == CONTROL_WELCOME || message.kind == CONTROL_READY)
			break;
	}
	return 0;
}

static int connect_to_daemon(const struct collector_options *options, struct error *err)
{
	if (options->scope->kind == SCOPE_CGROUP || options->scope->kind == SCOPE_ALL)
		return fail(err, -ENOTCONN,
			    "the daemon records only your own processes: give --pid or --job");

	g_autoptr(owned_config) config = config_read(NULL, err);
	int fd = config && config->socket ? client_connect(config->socket) : -ENOENT;

	if (fd >= 0 || !config)
		return fd >= 0 ? fd : -ENOTCONN;
	return fail(err, -ENOTCONN,
		    "no daemon listens at %s: ask an admin to start it, or leave out --sampler",
		    config->socket ?: "a socket");
}

/* *host is the name that the log will have. */
static int ask(int daemon, uint64_t deadline_ns, char **host, struct error *err)
{
	g_autoptr(GString) buffer = g_string_new(NULL);

	wire_send(daemon, wire_text("ask", "record"));

	g_autoptr(json_object) reply = wire_receive(daemon, buffer, ORDER_BYTES_MAX, deadline_ns);

	if (wire_get_text(reply, "off"))
		return fail(err, -ENOTCONN,
			    "this node's daemon does not record for users: ask an admin to set "
			    "user_recordings, or leave out --sampler");
	if (wire_get_text(reply, "error"))
		return fail(err, -ECANCELED, "%s", wire_get_text(reply, "error"));
	return (*host = g_strdup(wire_get_text(reply, "host"))) ? 0 : fail_unanswered(err);
}

static int open_directory(struct loan *loan, const struct identity *user, struct error *err)
{
	identity_borrow_to_write(user);
	loan->made_directory = access(loan->directory, F_OK) != 0;

	int fd = g_mkdir_with_parents(loan->directory, 0777)
			 ? -1
			 : open(loan->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);

	identity_return();
	return fd >= 0 ? fd
		       : fail(err, -errno, "cannot write %s: %s; %s", loan->directory,
			      strerror(errno), store_cure_for(-errno));
}

static int place_order(struct loan *loan, int daemon, const struct collector_options *options,
		       uint64_t deadline_ns, struct error *err)
{
	cleanup(close_fd) int directory = open_directory(loan, options->user, err);
	mode_t mask = umask(0);
	struct ucred lender = { 0 };
	int fds[PASSED_FDS_MAX];

	umask(mask);
	if (directory < 0)
		return directory;
	if (send_with_fds(daemon, "", 1, &directory, 1, 0) != 1 ||
	    !wire_send(daemon, order_format(options, mask)) || !wire_wait(daemon, deadline_ns) ||
	    receive_with_fds(daemon, &(char){ 0 }, 1, fds, 0) != 1 || fds[0] < 0)
		return fail_unanswered(err);
	loan->socket = fds[0];
	getsockopt(loan->socket, SOL_SOCKET, SO_PEERCRED, &lender, &(socklen_t){ sizeof(lender) });
	loan->pid = lender.pid;
	return await_answer(loan, err);
}

int loan_open(struct loan *loan, const struct collector_options *options, struct error *err)
{
	uint64_t deadline_ns = now_ns() + DAEMON_PATIENCE_NS;
	cleanup(close_fd) int daemon = connect_to_daemon(options, err);
	g_autofree char *host = NULL;
	int code;

	*loan = (struct loan){ .socket = -1,
			       .directory = options->directory,
			       .pass_on = loan->pass_on,
			       .note_life = loan->note_life };
	if (daemon < 0)
		return daemon;
	if ((code = ask(daemon, deadline_ns, &host, err)) ||
	    (code = place_order(loan, daemon, options, now_ns() + DAEMON_PATIENCE_NS, err))) {
		close_fd(&loan->socket);
		loan_discard(loan);
		return code;
	}

	g_autofree char *name = store_log_name(host, options->run);

	loan->log = g_build_filename(options->directory, STORE_DIRECTORY, name, NULL);
	return 0;
}

int loan_invite(struct loan *loan, pid_t pid, struct error *err)
{
	control_send(loan->socket, CONTROL_INVITE, pid, NULL);
	return await_answer(loan, err);
}

void loan_listen(struct loan *loan, int other_fd)
{
	struct pollfd fds[] = { { loan->socket, POLLIN, 0 }, { other_fd, POLLIN, 0 } };
	struct control_message message;

	if (poll(fds, G_N_ELEMENTS(fds), ROUND_MS) > 0 && fds[0].revents &&
	    take_message(loan, &message)) {
		message = (struct control_message){ .kind = CONTROL_WARNING, .text = ENDED_EARLY };
		loan->pass_on(&message);
	}
}

void loan_discard(struct loan *loan)
{
	struct control_message message;

	control_send(loan->socket, CONTROL_ABANDON, 0, NULL);
	while (loan->socket >= 0 && !take_message(loan, &message))
		;
	if (loan->made_directory)
		rmdir(loan->directory);
}
