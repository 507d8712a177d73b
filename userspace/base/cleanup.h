/* cleanup.h - release descriptors on every return. GLib's g_autofree and g_autoptr do the rest. */
#pragma once

#include <glib.h>
#include <unistd.h>

#define cleanup(function) __attribute__((__cleanup__(function), unused))

/* GLib spells the attribute without underscores, which would expand the macro above. */
#undef _GLIB_CLEANUP
#define _GLIB_CLEANUP(function) __attribute__((__cleanup__(function)))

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
