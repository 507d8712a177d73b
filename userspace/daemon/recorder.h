/*
 * recorder.h - the collector of an endless recording, as a child of the daemon or of top.
 *
 * It sends a snapshot every 2 s, and ends its recording in good order when its socket is shut.
 */
#pragma once

#include "daemon/config.h"
#include "history/snapshot.h"
#include "process/scope.h"

#define SNAPSHOT_NS (1890 * NS_PER_MS) /* just under two rounds */

struct recorder {
	pid_t pid;
	int socket; /* -1 if there is no child */
	GString *buffer;
};

#define NO_RECORDER ((struct recorder){ .socket = -1 })

/*
 * Without config->directory it writes nothing. last_end_ns is as for windows_new(). The first
 * snapshot says that it has started.
 */
int recorder_start(struct recorder *recorder, const struct config *config,
		   const struct scope *scope, int64_t last_end_ns, struct error *err);

/* When its socket is readable. Complains of what it warns of. False once it has ended. */
bool recorder_listen(struct recorder *recorder,
		     void (*take)(void *context, struct snapshot *snapshot), void *context,
		     struct error *err);

/* Waits for it to end, and kills it if it will not. */
void recorder_stop(struct recorder *recorder);
