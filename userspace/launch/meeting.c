#include "launch/meeting.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/cleanup.h"

#define CONNECT_PATIENCE_S 15

char *meeting_name(const struct collector_options *options)
{
	g_autofree char *directory = g_canonicalize_filename(options->directory, NULL);
	g_autofree char *facts =
		g_strdup_printf("%u %u %s\n%s\n%s\n%s", geteuid(), options->user->uid,
				g_get_host_name(), options->place->launch, directory,
				options->scope->kind == SCOPE_COMMAND ? "" : options->command);
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, facts, -1);

	return g_strconcat("rankflame-node-", digest, NULL);
}

static socklen_t fill_address(struct sockaddr_un *address, const char *name)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	g_strlcpy(address->sun_path + 1, name, sizeof(address->sun_path) - 1);
	return offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1);
}

int meeting_listen(const char *name)
{
	cleanup(close_fd) int fd =
		socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address;
	socklen_t size = fill_address(&address, name);

	if (fd < 0 || bind(fd, (const void *)&address, size) || listen(fd, SOMAXCONN))
		return -errno;
	return take_fd(&fd);
}

static struct ucred peer_of(int socket)
{
	struct ucred peer = { .uid = (uid_t)-1 };

	getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	return peer;
}

static int take_if_own(int *fd)
{
	return peer_of(*fd).uid == geteuid() ? take_fd(fd) : -EPERM;
}

int meeting_connect(const char *name)
{
	cleanup(close_fd) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct timeval patience = { .tv_sec = CONNECT_PATIENCE_S };
	struct sockaddr_un address;
	socklen_t size = fill_address(&address, name);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) ||
	    connect(fd, (const void *)&address, size))
		return errno == EAGAIN ? -ETIMEDOUT : -errno; /* callers would try again */
	return take_if_own(&fd);
}

int meeting_accept(int listener)
{
	cleanup(close_fd) int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	return fd < 0 ? -errno : take_if_own(&fd);
}

bool meeting_shares_pids(int socket)
{
	pid_t pid = peer_of(socket).pid;
	g_autofree char *path = g_strdup_printf("/proc/%d/ns/pid", pid);
	struct stat ours, theirs;

	/* A wrapper with file capabilities is closed to us, and is taken on trust. */
	return pid && (stat("/proc/self/ns/pid", &ours) || stat(path, &theirs) ||
		       ours.st_ino == theirs.st_ino);
}
