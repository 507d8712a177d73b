/* cleanup.h - release descriptors on every return. GLib's g_autofree and g_autoptr do the rest. */
#pragma once

#include <unistd.h>

#define cleanup(function) __attribute__((__cleanup__(function), unused))

static inline void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}
