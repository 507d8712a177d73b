/*
 * job.h - sort processes into jobs, and sum the jobs up.
 *
 * No job has two users. A scheduler's id makes a job. Without one, the recorded command is a job;
 * when attached, each world is, with its launchers, and so is the rest of a user's processes.
 */
#pragma once

#include "analyze/node_rows.h"
#include "analyze/profile.h"

/* For g_free(): the job of each row of processes. Adds to the jobs' times and states. */
struct job **jobs_of_processes(struct profile *profile, const struct node_rows *rows,
			       const struct node *node);

/* The job of time whose process the store lacks. */
struct job *job_of_unknown_process(struct profile *profile);

/* A launcher has none, whatever it inherited. */
static inline int64_t rank_number_of(const struct process_row *row)
{
	return row->rank < 0 || row->is_launcher > 0 ? NO_RANK : row->rank;
}

/* For a process that was selected. */
void job_add_member(struct profile *profile, struct job *job, struct member *member);

/* Once the ranks are sorted and summed up. */
void jobs_finish(struct profile *profile);

int job_compare(const struct job *a, const struct job *b);

/* At the end of the recording: "running", "finished", "failed" or "unknown". */
const char *job_state(const struct job *job);

/* That of its ranks, or else of its most likely application. */
const char *job_command(const struct profile *profile, const struct job *job);
