/* fd_passing.h - messages with descriptors over Unix sockets. The agent uses it: libc alone. */
#pragma once

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#define PASSED_FDS_MAX 4

union passed_fds_buffer {
	char bytes[CMSG_SPACE(PASSED_FDS_MAX * sizeof(int))];
	struct cmsghdr alignment;
};

/* As send(), but never raises SIGPIPE. fd_count is at most PASSED_FDS_MAX. */
static inline ssize_t send_with_fds(int socket, const void *data, size_t size, const int *fds,
				    size_t fd_count, int flags)
{
	union passed_fds_buffer control = { { 0 } };
	struct iovec part = { (void *)data, size };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	ssize_t sent;

	if (fd_count) {
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
		control.alignment.cmsg_level = SOL_SOCKET;
		control.alignment.cmsg_type = SCM_RIGHTS;
		control.alignment.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		memcpy(control.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
	}
	do
		sent = sendmsg(socket, &message, flags | MSG_NOSIGNAL);
	while (sent < 0 && errno == EINTR);
	return sent;
}

/* As recv(). Slots for which no descriptor came are set to -1; the caller closes the others. */
static inline ssize_t receive_with_fds(int socket, void *data, size_t size, int fds[PASSED_FDS_MAX],
				       int flags)
{
	union passed_fds_buffer control = { { 0 } };
	struct iovec part = { data, size };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	ssize_t received;

	for (int i = 0; i < PASSED_FDS_MAX; i++)
		fds[i] = -1;
	do
		received = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
	while (received < 0 && errno == EINTR);
	if (received >= 0 && message.msg_controllen && control.alignment.cmsg_level == SOL_SOCKET &&
	    control.alignment.cmsg_type == SCM_RIGHTS)
		memcpy(fds, control.bytes + CMSG_LEN(0), control.alignment.cmsg_len - CMSG_LEN(0));
	return received;
}
