/* scope.h - the running processes that record is asked to attach to. */
#pragma once

#include "base/error.h"
#include "process/process.h"

enum scope_kind {
	SCOPE_COMMAND, /* nothing to attach to */
	SCOPE_PIDS,
	SCOPE_JOB,
	SCOPE_CGROUP,
	SCOPE_ALL,
};

struct scope {
	enum scope_kind kind;
	GArray *pids;
	const char *job;
	char *cgroup; /* its directory, once the scope is checked */
	bool waits;   /* for a job that need have no process here, until it is stopped */
	bool is_own;  /* only the caller's processes, even if the caller came through sudo */
	pid_t self;   /* record, which is left out, as are the collector and its workers */
	pid_t helper; /* record's own collector, if the daemon's does the work; or 0 */
};

/* Says why there is nothing here that the caller could attach to, if so. */
int scope_check(struct scope *scope, struct error *err);

/* Looks for members again and again, and spares the old processes that were none before. */
struct scope_search;

struct scope_search *scope_search_new(const struct scope *scope);
void scope_search_free(struct scope_search *search);

/* The pids of the members that known lacks, each after its parent's. known may be NULL. */
GArray *scope_search_run(struct scope_search *search, struct processes *known);
