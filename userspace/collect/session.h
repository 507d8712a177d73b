/* session.h - the parts of a recording in progress: opened together, and closed in order. */
#pragma once

#include "collect/collector.h"
#include "collect/loop.h"
#include "collect/sample_source.h"
#include "collect/task_events.h"

struct session {
	struct run_row run;
	struct store_writer *store; /* NULL for an endless recording */
	bool made_directory;
	struct sampler sampler;
	struct kernel_names *kernel_names;
	char *kernel_modules; /* as they were when those were read */
	struct cpu_timers timers;
	uint64_t hotplug_checked_ns;
	/* Without BPF, these two take the place of the sampler and the timers. */
	struct task_events task_events;
	uint64_t *pool_words;
	struct recording *recording;
	struct loop *loop;
	struct source *lifecycle;
	struct source *attach; /* NULL for a command */
};

/* The row of a run that begins now. */
struct run_row session_describe(const struct collector_options *options);

/* On failure, call session_discard(). If it has no store by then, another way may be tried. */
int session_open(struct session *session, const struct collector_options *options,
		 struct error *err);

/* Takes up a process that waits to exec the command. There may be many, before and after the start.
 */
int session_invite(struct session *session, pid_t pid, struct error *err);

/* Samples count from now on. */
void session_begin(struct session *session);
/* The next round is the last. */
void session_stop(struct session *session);

/* Waits as loop_wait() does, and then does a round. */
void session_step(struct session *session, int other_fd, uint64_t deadline_ns);

/* For an endless recording: forgets all that has been of no use since the last time. */
void session_sweep(struct session *session, struct row_cache *rows);

/* Takes everything out of the kernel and ends the workers. Only the store stays open. */
void session_release(struct session *session);

/* Releases a session in which nothing was recorded, and removes what it put on disk. */
void session_discard(struct session *session, const struct collector_options *options);
