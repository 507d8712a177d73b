/* settings.h - take up a configuration, at the start or on a reload: all of it, or none. */
#pragma once

#include "daemon/config.h"
#include "daemon/metrics_server.h"
#include "daemon/server.h"
#include "process/scope.h"

/* Each may be NULL. The last two take the place of the file's. */
struct daemon_options {
	const char *config, *directory, *cgroup;
};

struct settings {
	struct config *config; /* NULL at first */
	struct scope scope;
	int lock;			       /* on the directory */
	struct server *server;		       /* may be NULL */
	struct metrics_server *metrics_server; /* likewise */
	struct metrics_page page;
};

/* *needs_new_collector is set if something has changed that the collector is started with. */
int settings_load(struct settings *settings, const struct daemon_options *options,
		  bool *needs_new_collector, struct error *err);
void settings_release(struct settings *settings);
