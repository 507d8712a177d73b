#include "daemon/lending.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "binary/confinement.h"
#include "collect/control.h"
#include "daemon/order.h"
#include "fd_passing.h"

#define ORDER_PATIENCE_NS (5 * NS_PER_S)

static bool shares_namespace(pid_t pid, const char *kind)
{
	g_autofree char *our_path = g_strconcat("/proc/self/ns/", kind, NULL);
	g_autofree char *their_path = g_strdup_printf("/proc/%d/ns/%s", pid, kind);
	struct stat ours, theirs;

	return !stat(our_path, &ours) && !stat(their_path, &theirs) && ours.st_ino == theirs.st_ino;
}

static const char *refusal(const struct asking *asking)
{
	/* Pids and the agent's address would mean other things here. */
	if (!shares_namespace(asking->peer.pid, "pid") ||
	    !shares_namespace(asking->peer.pid, "net"))
		return "the daemon does not record for a rankflame in another PID or network "
		       "namespace: start rankflame outside the container";
	if (!seats_take(asking->seats, asking->config->user_recordings, asking->peer.uid))
		return "the daemon has as many recordings as it allows: wait for one to end, or "
		       "ask an admin to raise user_recordings";
	return NULL;
}

/* With the groups that the asker has now, which may be fewer than the user database gives. */
static struct identity identity_of_peer(const struct ucred *peer, int socket)
{
	socklen_t size = NGROUPS_MAX * sizeof(gid_t);
	struct identity identity = { peer->uid, peer->gid, g_malloc(size), 0 };

	if (!getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, identity.groups, &size))
		identity.group_count = size / sizeof(gid_t);
	return identity;
}

static int receive_directory(int socket, uint64_t deadline_ns)
{
	int fds[PASSED_FDS_MAX];

	if (!wire_wait(socket, deadline_ns) ||
	    receive_with_fds(socket, &(char){ 0 }, 1, fds, 0) != 1)
		return -1;
	for (int i = 1; i < PASSED_FDS_MAX; i++)
		close_fd(&fds[i]);
	return fds[0];
}

static __attribute__((noreturn)) void collect(const struct asking *asking, struct order *order,
					      int socket, int directory, int control)
{
	/* Through the user's own mount, since the unit's are read-only, and as the user. */
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", directory);
	struct identity user = asking->peer.uid || !order->uid
				       ? identity_of_peer(&asking->peer, socket)
				       : identity_of_user(order->uid);
	struct collector_options *options = &order->options;

	close(socket);
	volunteer_for_oom_killer();
	umask(order->mask);
	order->scope.helper = asking->peer.pid;
	options->directory = path;
	options->user = &user;
	options->only_uid = asking->peer.uid || order->scope.is_own ? user.uid : 0;
	options->max_bytes = asking->config->max_memory_bytes;
	options->has_lines = true;
	options->has_probes = asking->config->has_probes;
	options->spares_system_calls = !asking->config->slows_all_calls;
	collector_run_on_loan(options, control);
}

static int take_order(const struct asking *asking, int socket)
{
	uint64_t deadline_ns = now_ns() + ORDER_PATIENCE_NS;
	cleanup(close_fd) int directory = receive_directory(socket, deadline_ns);
	g_autoptr(GString) buffer = g_string_new(NULL);
	g_autoptr(json_object) message =
		directory < 0 ? NULL : wire_receive(socket, buffer, ORDER_BYTES_MAX, deadline_ns);
	cleanup(order_release) struct order order = { 0 };
	struct error err;
	int ends[2];

	if (!message || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return EXIT_FAILURE;
	send_with_fds(socket, "", 1, &ends[0], 1, 0);
	close(ends[0]);
	if (!order_parse(message, &order, &err))
		collect(asking, &order, socket, directory, ends[1]);
	control_send(ends[1], CONTROL_REFUSED, 0, err.text);
	return EXIT_FAILURE;
}

int lend_collector(const struct asking *asking, int socket)
{
	if (!asking->config->user_recordings)
		return !wire_send(socket, wire_text("off", "user_recordings"));

	const char *why = refusal(asking);

	if (!wire_send(socket,
		       why ? wire_text("error", why) : wire_text("host", g_get_host_name())))
		return EXIT_FAILURE;
	return why ? EXIT_FAILURE : take_order(asking, socket);
}
