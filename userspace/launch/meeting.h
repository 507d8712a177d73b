/* meeting.h - where the wrappers of one node find each other: an abstract socket, never stale. */
#pragma once

#include "collect/collector.h"

/* For g_free(). It is the same for one launch's wrappers on a node, and for no others. */
char *meeting_name(const struct collector_options *options);

/* These return a descriptor or a negative errno. Only one process at a time can listen. */
int meeting_listen(const char *name);
/* -EPERM if the other side is another user's. */
int meeting_connect(const char *name);
/* Likewise. It does not wait. */
int meeting_accept(int listener);
/* Whether a pid means to the other side what it means to us. */
bool meeting_shares_pids(int socket);
