/* source.h - the one interface between the collector's loop and whatever produces events. */
#pragma once

#include <stdint.h>

#include "collect/recording.h"
#include "collect/timeline.h"

struct cpu_timers;
struct sampler;

/* All outlive the source. */
struct source_parts {
	struct recording *recording;
	const struct sampler *sampler;
	const struct cpu_timers *timers;
};

/* A source embeds this as its first member. */
struct source {
	/* Readable when a drain should not wait for the timer; may be an epoll descriptor, or -1.
	 */
	int wake_fd;
	/* The longest that the next drain may wait, or 0 for the loop's own pace. */
	uint64_t patience_ns;

	/* Moves everything that has arrived to the timeline. Never blocks. */
	void (*drain)(struct source *source, struct timeline *timeline);
	/* Optional. After each round of events, when processes' unwind spaces may have changed. */
	void (*publish)(struct source *source);
	/* Optional. Before each commit, the last one included: the time to report losses. */
	void (*account)(struct source *source);
	/* Optional. When a window has begun: put again whatever still holds, as of time_ns. */
	void (*restate)(struct source *source, uint64_t time_ns);
	/* Optional. When the recording ends, before the last drain: let go of the job. */
	void (*stop)(struct source *source);
	void (*close)(struct source *source);
};
