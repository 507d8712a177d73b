/* daemon.h - keep a collector running, and around it the history, the spool, the socket and
 * metrics. */
#pragma once

#include "daemon/settings.h"

/* Until SIGTERM or SIGINT. Returns the exit status. */
int daemon_run(const struct daemon_options *options);
