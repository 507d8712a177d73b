/* meeting.h - where the wrappers of one node find each other: an abstract socket, never stale. */
#pragma once

#include "collect/collector.h"

/* For g_free(). It is the same for those who can share a collector, and for no others. */
char *meeting_name(const struct collector_options *options);

/* These return a descriptor or a negative errno. Only one process at a time can listen. */
int meeting_listen(const char *name);
/* -EPERM if the other side is another user's. */
int meeting_connect(const char *name);
/* Likewise. It does not wait. */
int meeting_accept(int listener);
