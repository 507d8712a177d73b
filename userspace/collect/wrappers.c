#include "collect/wrappers.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "collect/control.h"
#include "launch/meeting.h"

/* Anybody on the node may connect, and must not be able to keep a round from coming. */
#define EVENTS_PER_ROUND 256

static int watch(const struct wrappers *wrappers, int fd)
{
	return epoll_ctl(wrappers->wake_fd, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ .events = EPOLLIN, .data.fd = fd });
}

static void unwatch(const struct wrappers *wrappers, int fd)
{
	epoll_ctl(wrappers->wake_fd, EPOLL_CTL_DEL, fd, NULL);
}

static void let_go(int *socket)
{
	control_send(*socket, CONTROL_RELEASED, 0, NULL);
	close_fd(socket);
}

static void add(struct wrappers *wrappers, int socket)
{
	let_go(&wrappers->last);
	g_array_append_val(wrappers->present, socket);
	wrappers->arrived++;
	wrappers->arrived_ns = now_ns();
}

int wrappers_open(struct wrappers *wrappers, const struct collector_options *options, int first,
		  int listener, struct error *err)
{
	*wrappers = (struct wrappers){ .options = options,
				       .wake_fd = epoll_create1(EPOLL_CLOEXEC),
				       .listener = listener,
				       .present = g_array_new(false, false, sizeof(int)),
				       .last = -1 };
	add(wrappers, first);
	if (wrappers->wake_fd < 0 || watch(wrappers, first) ||
	    (listener >= 0 && watch(wrappers, listener)))
		return fail(err, -errno,
			    "cannot wait for the command: %s; raise the limit on open files",
			    strerror(errno));
	return 0;
}

static void turn_away(struct wrappers *wrappers, int socket)
{
	g_autofree char *why = g_strdup_printf(
		"ranks on %s run unprofiled, since each has a PID namespace of its own: put "
		"'rankflame record' before the container's command",
		g_get_host_name());

	if (!wrappers->turned_away++)
		control_send(socket, CONTROL_WARNING, 0, why);
	control_send(socket, CONTROL_REFUSED, 0, NULL);
}

static void let_in(struct wrappers *wrappers)
{
	for (int i = 0; i < EVENTS_PER_ROUND; i++) {
		cleanup(close_fd) int socket = meeting_accept(wrappers->listener);

		if (socket < 0 && socket != -EPERM)
			return;
		if (socket >= 0 && !meeting_shares_pids(socket)) {
			turn_away(wrappers, socket);
		} else if (socket >= 0 && !watch(wrappers, socket)) {
			control_send_welcome(socket, wrappers->options);
			add(wrappers, take_fd(&socket));
		}
	}
}

/* Takes interruption. The last to leave stays for the summary, if it is alive. */
static void see_off(struct wrappers *wrappers, int socket, char *interruption)
{
	for (guint i = 0; i < wrappers->present->len; i++)
		if (g_array_index(wrappers->present, int, i) == socket)
			g_array_remove_index(wrappers->present, i);
	unwatch(wrappers, socket);
	if (wrappers->present->len)
		let_go(&socket);
	else
		wrappers->last = socket;
	if (wrappers->interruption)
		g_free(interruption);
	else
		wrappers->interruption = interruption;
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

static void listen_to(struct wrappers *wrappers, int socket)
{
	struct control_message message;
	struct error err;
	int code = control_receive(socket, &message, 0);

	if (code == -EPIPE) {
		see_off(wrappers, socket,
			g_strdup(wrappers->options->scope->kind == SCOPE_COMMAND
					 ? "rankflame was killed before the command ended"
					 : "rankflame was killed"));
	} else if (code) {
		return;
	} else if (message.kind == CONTROL_INVITE) {
		code = wrappers->invite(wrappers->context, message.value, &err);
		control_send(socket, code ? CONTROL_REFUSED : CONTROL_READY, 0,
			     code ? err.text : NULL);
	} else if (message.kind == CONTROL_ABANDON) {
		wrappers->abandoned++;
		see_off(wrappers, socket,
			g_strdup(*message.text ? message.text
					       : "a rank's command could not be run"));
	} else if (message.kind == CONTROL_ENDED) {
		see_off(wrappers, socket,
			*message.text ? g_strdup(message.text) : describe_failure(message.value));
	}
}

void wrappers_serve(struct wrappers *wrappers)
{
	struct epoll_event events[EVENTS_PER_ROUND];
	int count = epoll_wait(wrappers->wake_fd, events, EVENTS_PER_ROUND, 0);

	for (int i = 0; i < count; i++)
		if (events[i].data.fd == wrappers->listener)
			let_in(wrappers);
		else
			listen_to(wrappers, events[i].data.fd);
}

unsigned int wrappers_count(const struct wrappers *wrappers)
{
	return wrappers->arrived + wrappers->turned_away;
}

bool wrappers_have_ended(const struct wrappers *wrappers)
{
	return !wrappers->present->len &&
	       (wrappers->listener < 0 ||
		wrappers_count(wrappers) >= (unsigned int)wrappers->options->place->local_size ||
		now_ns() >= wrappers->arrived_ns + STRAGGLER_GRACE_NS);
}

int wrappers_speaker(const struct wrappers *wrappers)
{
	return wrappers->present->len ? g_array_index(wrappers->present, int, 0) : wrappers->last;
}

void wrappers_dismiss(struct wrappers *wrappers)
{
	close_fd(&wrappers->listener);
	for (guint i = 1; i < wrappers->present->len; i++)
		let_go(&g_array_index(wrappers->present, int, i));
	g_array_set_size(wrappers->present, MIN(wrappers->present->len, 1));
}
