/* feed.h - snapshots for top: the daemon's, or else those of a collector of its own. */
#pragma once

#include "daemon/recorder.h"

struct feed {
	struct config *config;
	struct scope scope;
	struct recorder recorder;  /* none if the daemon is asked */
	struct snapshot *snapshot; /* the latest, of the scope alone; may be NULL */
	int64_t serial;
	uint64_t due_ns; /* when to call feed_update(), unless recorder.socket is readable first */
};

/* The caller has set scope. config_path may be NULL. Call feed_close() even on failure. */
int feed_open(struct feed *feed, const char *config_path, struct error *err);
void feed_close(struct feed *feed);

/* Returns 1 if there is a new snapshot. */
int feed_update(struct feed *feed, struct error *err);
