/*
 * uprobe_events.h - place a set of uprobes as one trace event, on kernels without uprobe_multi.
 *
 * A perf event of the uprobe PMU has a trace event to itself, whose removal waits for RCU under a
 * global lock: a tenth of a second for each function of each process. An event that is defined in
 * tracefs holds a whole set and is shared by the perf events of all processes, so it waits once.
 */
#pragma once

#include <sys/types.h>

#include "collect/uprobe_set.h"

/* The root of tracefs, or a negative errno. Removes what killed recordings left defined there. */
int uprobe_events_open(void);

struct uprobe_event;

/* The descriptors must outlive the event. The map gets the cookies, by struct traced_probe. */
int uprobe_event_define(int tracefs, int program_fd, int cookies_fd, const struct uprobe_set *set,
			struct uprobe_event **defined);

/* The probes stay in that process, and no other, until the result is closed. Or a negative errno.
 */
int uprobe_event_open(const struct uprobe_event *event, pid_t pid);

/*
 * Only when no process has a descriptor of the event left: older kernels free the probes of an
 * event that is still in use.
 */
void uprobe_event_free(struct uprobe_event *event);
