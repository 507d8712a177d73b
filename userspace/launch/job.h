/* job.h - start the command as a child, just as a shell would have, and end as it did. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/identity.h"

#define EXIT_CANNOT_START 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* What record was started with and has had to change for itself. */
struct inherited_signals {
	sigset_t mask;
	bool ignores_children;
};

struct job_plan {
	char **arguments, **environment;
	const struct identity *user;
	struct inherited_signals signals;
};

struct job {
	pid_t pid;
	int gate;
};

/* The child waits before its exec, for one of the next two calls. */
int job_prepare(struct job *job, const struct job_plan *plan, struct error *err);
/* Returns 0 once the command runs, or else the status to exit with. */
int job_release(struct job *job, struct error *err);
void job_cancel(struct job *job);

/* Returns the command's exit status, or dies of its signal. */
int job_end_alike(int wait_status);
