/* monitor_client.c - the collector's side of the monitor: start it, ask it, and never wait. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "device/monitor.h"

#define DYING_NS (100 * NS_PER_MS)

int monitor_start(struct monitor *monitor)
{
	char *arguments[] = { "rankflame", MONITOR_COMMAND, NULL };
	posix_spawn_file_actions_t actions;
	int ends[2];

	*monitor = (struct monitor){ .socket = -1 };
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;

	cleanup(close_fd) int ours = ends[0];
	cleanup(close_fd) int theirs = ends[1];
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, theirs, MONITOR_SOCKET_FD);
	for (int fd = 0; fd < MONITOR_SOCKET_FD; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);

	int error = posix_spawn(&pid, "/proc/self/exe", &actions, NULL, arguments, environ);

	posix_spawn_file_actions_destroy(&actions);
	if (!error)
		*monitor = (struct monitor){ pid, take_fd(&ours) };
	return -error;
}

bool monitor_send(const struct monitor *monitor, const struct monitor_orders *orders,
		  size_t watch_count)
{
	size_t size =
		offsetof(struct monitor_orders, watches) + watch_count * sizeof(*orders->watches);

	return send(monitor->socket, orders, size, MSG_DONTWAIT | MSG_NOSIGNAL) > 0 ||
	       (errno != EAGAIN && errno != ENOBUFS);
}

bool monitor_receive(const struct monitor *monitor, struct monitor_report *report,
		     uint64_t deadline_ns)
{
	for (;;) {
		ssize_t size = recv(monitor->socket, report, sizeof(*report), MSG_DONTWAIT);

		if (size >= 0 || errno != EAGAIN)
			return size == sizeof(*report);

		uint64_t time_ns = now_ns();

		if (time_ns >= deadline_ns)
			return false;
		poll(&(struct pollfd){ monitor->socket, POLLIN, 0 }, 1,
		     (int)((deadline_ns - time_ns) / NS_PER_MS) + 1);
	}
}

void monitor_stop(struct monitor *monitor)
{
	uint64_t deadline_ns = now_ns() + DYING_NS;

	close_fd(&monitor->socket);
	if (!monitor->pid)
		return;
	kill(monitor->pid, SIGKILL);
	while (!waitpid(monitor->pid, NULL, WNOHANG) && now_ns() < deadline_ns)
		g_usleep(500);
	monitor->pid = 0;
}
