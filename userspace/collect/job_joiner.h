/*
 * job_joiner.h - join the events of a GPU job, and tell whose it was and when it ran.
 *
 * A driver's "run" only hands a job to a ring. A ring works in order, so the job is taken to start
 * then or when the one before it ends, whichever is later. Events come in order of time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "driver_events.h"

/* Past this many jobs without an end, the oldest is given up. */
#define JOINER_JOBS_MAX 65536

enum job_fate {
	JOB_TIMED,
	JOB_DRIVERS_OWN,
	JOB_UNARMED,	  /* an i915 request whose fence may have been signalled late */
	JOB_LONG_RUNNING, /* on such a queue of xe's, which reports no end */
	JOB_IN_DOUBT,	  /* an event that bears on its time was not seen */
	JOB_FAILED,
	JOB_UNFINISHED,
};

struct job_outcome {
	enum job_fate fate;
	uint64_t start_ns, end_ns; /* of JOB_TIMED; the start is never before the submission */
};

/* Called once for each submission that the joiner took. */
typedef void job_handler(void *submission, struct job_outcome outcome);

struct job_joiner;

/* With was_busy, i915 may hold requests from before the first event. */
struct job_joiner *job_joiner_new(job_handler *handler, bool was_busy);
/* Ends the jobs that are left. */
void job_joiner_free(struct job_joiner *joiner);

/* The fences of i915 requests are armed from this time on; UINT64_MAX for never, as at first. */
void job_joiner_set_armed(struct job_joiner *joiner, uint64_t time_ns);

/*
 * With needs_mark, a job is the driver's own unless the driver has said otherwise. Returns false,
 * and does not take submission, if it is known to be the driver's own.
 */
bool job_joiner_submit(struct job_joiner *joiner, const struct driver_event *event, bool needs_mark,
		       void *submission);
/* Any event but a submission. */
void job_joiner_add(struct job_joiner *joiner, const struct driver_event *event);
