#include "daemon/recorder.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/child.h"
#include "daemon/recorder_main.h"
#include "daemon/wire.h"

#define END_PATIENCE_NS (20 * NS_PER_S)

int recorder_start(struct recorder *recorder, const struct config *config,
		   const struct scope *scope, int64_t last_end_ns, struct error *err)
{
	struct recorder_plan plan = { config, scope, last_end_ns };
	int ends[2] = { -1, -1 };
	pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
			    ? -errno
			    : child_start(&(struct child_plan){ "rf-collector", ends[1], 0,
								recorder_main, &plan });

	close_fd(&ends[1]);
	if (pid < 0) {
		close_fd(&ends[0]);
		return fail(err, pid,
			    "cannot start the collector: %s; raise the limits on processes and "
			    "open files",
			    strerror(-pid));
	}
	*recorder = (struct recorder){ pid, ends[0], g_string_new(NULL) };
	return 0;
}

bool recorder_listen(struct recorder *recorder,
		     void (*take)(void *context, struct snapshot *snapshot), void *context,
		     struct error *err)
{
	if (!wire_read(recorder->socket, recorder->buffer))
		return !fail(err, -EPIPE,
			     "the collector has died: see the kernel's log for a kill or a crash");
	for (;;) {
		g_autoptr(json_object) message = wire_take(recorder->buffer);

		if (!message)
			return true;
		if (wire_get_text(message, "error"))
			return !fail(err, -ECANCELED, "%s", wire_get_text(message, "error"));

		struct snapshot *snapshot = snapshot_from_json(message);

		if (snapshot)
			take(context, snapshot);
		else
			complain("%s", wire_get_text(message, "warning")
					       ?: "the collector is not understood");
	}
}

void recorder_stop(struct recorder *recorder)
{
	uint64_t deadline_ns = now_ns() + END_PATIENCE_NS;

	if (recorder->socket < 0)
		return;
	shutdown(recorder->socket, SHUT_WR);
	while (wire_wait(recorder->socket, deadline_ns) &&
	       wire_read(recorder->socket, recorder->buffer))
		g_string_truncate(recorder->buffer, 0);
	if (now_ns() >= deadline_ns)
		kill(recorder->pid, SIGKILL);
	waitpid(recorder->pid, NULL, now_ns() >= deadline_ns ? WNOHANG : 0);
	close_fd(&recorder->socket);
	g_string_free(recorder->buffer, true);
	*recorder = NO_RECORDER;
}
