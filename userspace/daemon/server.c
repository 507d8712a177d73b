#include "daemon/server.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/answer.h"
#include "daemon/child.h"
#include "daemon/client.h"
#include "daemon/wire.h"

#define ANSWERS_MAX 16
#define ANSWERS_OF_USER_MAX 4
/* A user may ask so often, after a burst. */
#define REQUEST_PAUSE_NS (100 * NS_PER_MS)
#define BURST_NS (50 * REQUEST_PAUSE_NS)
#define BACKLOG 64

struct server {
	int fd;
	char *path;
	struct seats *seats;
	GHashTable *answers; /* the uid of each child */
	GHashTable *debts;   /* by uid, the time by which their requests will have been paid for */
};

static int listen_at(int fd, const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	g_autofree char *directory = g_path_get_dirname(path);
	cleanup(close_fd) int other = client_connect(path);
	struct stat status;

	if (other >= 0 || other == -EAGAIN)
		return -EADDRINUSE;
	if (!lstat(path, &status) && S_ISSOCK(status.st_mode))
		unlink(path);
	g_strlcpy(address.sun_path, path, sizeof(address.sun_path));

	mode_t mask = umask(0);
	int code = g_mkdir_with_parents(directory, 0755) ||
				   bind(fd, (const void *)&address, sizeof(address)) ||
				   listen(fd, BACKLOG)
			   ? -errno
			   : 0;

	umask(mask);
	return code;
}

int server_open(const char *path, struct server **server, struct error *err)
{
	cleanup(close_fd) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct seats *seats = fd < 0 ? NULL : seats_new();
	int code = seats ? listen_at(fd, path) : -errno;

	if (code && seats)
		seats_free(seats);
	if (code)
		return fail(err, code,
			    "cannot listen at %s: %s; %sset socket to another path, or to off",
			    path, strerror(-code),
			    code == -EADDRINUSE ? "stop the other daemon, or " : "");
	*server = g_new(struct server, 1);
	**server = (struct server){ take_fd(&fd), g_strdup(path), seats,
				    g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL) };
	return 0;
}

static void end_answer(void *pid, void *uid G_GNUC_UNUSED, void *unused G_GNUC_UNUSED)
{
	kill(GPOINTER_TO_INT(pid), SIGKILL);
}

void server_close(struct server *server)
{
	g_hash_table_foreach(server->answers, end_answer, NULL);
	unlink(server->path);
	close(server->fd);
	g_hash_table_unref(server->answers);
	g_hash_table_unref(server->debts);
	seats_free(server->seats);
	g_free(server->path);
	g_free(server);
}

int server_fd(const struct server *server)
{
	return server->fd;
}

static gboolean is_paid(void *uid G_GNUC_UNUSED, void *debt_ns, void *time_ns)
{
	return debt_ns <= time_ns;
}

static const char *refusal(struct server *server, uid_t uid)
{
	uint64_t time_ns = now_ns();
	unsigned int own = 0, all = 0;
	GHashTableIter each;
	void *child, *asker;

	g_hash_table_foreach_remove(server->debts, is_paid, GSIZE_TO_POINTER(time_ns));

	uint64_t debt_ns =
		GPOINTER_TO_SIZE(g_hash_table_lookup(server->debts, GUINT_TO_POINTER(uid)))
			?: time_ns;

	g_hash_table_iter_init(&each, server->answers);
	while (g_hash_table_iter_next(&each, &child, &asker)) {
		if (seats_has(server->seats, GPOINTER_TO_INT(child)))
			continue;
		all++;
		own += GPOINTER_TO_UINT(asker) == uid;
	}
	if (own >= ANSWERS_OF_USER_MAX || debt_ns > time_ns + BURST_NS)
		return "you have too many requests with the daemon: wait a moment, and ask again";
	if (uid && all >= ANSWERS_MAX)
		return "the daemon is busy: wait a moment, and ask again";
	g_hash_table_insert(server->debts, GUINT_TO_POINTER(uid),
			    GSIZE_TO_POINTER(debt_ns + REQUEST_PAUSE_NS));
	return NULL;
}

bool server_accept(struct server *server, const struct config *config,
		   const struct snapshot *snapshot)
{
	cleanup(close_fd) int fd = accept4(server->fd, NULL, NULL, SOCK_CLOEXEC);
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return true;

	const char *why = refusal(server, peer.uid);
	struct asking asking = { config, snapshot, server->seats, peer };
	pid_t pid =
		why ? 0 : child_start(&(struct child_plan){ "rf-answer", fd, 0, answer, &asking });

	/* So short a line fits into the empty socket, and cannot block. */
	if (pid <= 0)
		wire_send(fd,
			  wire_text("error",
				    why ?: "the daemon cannot start a process: ask again later"));
	else
		g_hash_table_insert(server->answers, GINT_TO_POINTER(pid),
				    GUINT_TO_POINTER(peer.uid));
	return pid > 0;
}

void server_note_end(struct server *server, pid_t child)
{
	seats_clear(server->seats, child);
	g_hash_table_remove(server->answers, GINT_TO_POINTER(child));
}
