#include "timer/status.h"

#include <fcntl.h>
#include <stddef.h>

#include "base/cleanup.h"

/* In pieces, since the list of a user's groups, which comes early, has no useful bound. */
int64_t status_number(const char *label)
{
	cleanup(close_fd) int fd =
		openat(AT_FDCWD, "/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
	char piece[1024];
	size_t matched = 0;
	int64_t number = 0;
	ssize_t size;

	while ((size = read(fd, piece, sizeof(piece))) > 0) {
		for (const char *at = piece; at < piece + size; at++) {
			if (label[matched])
				matched = *at == label[matched] ? matched + 1 : *at == *label;
			else if (*at == '\n')
				return number;
			else if (*at >= '0' && *at <= '9')
				number = 10 * number + (*at - '0');
		}
	}
	return -1;
}
