/*
 * process_watch.h - follow the job's processes without BPF: /proc describes them, and a pidfd
 * tells of their end. Perf's records or the agents' greetings say when to look.
 */
#pragma once

#include "agent_channel.h"
#include "collect/source.h"

/* Sets recording->watch. It must be the loop's first source, so that the rest drain after it. */
struct source *process_watch_open(struct recording *recording);

/* parent_pid need not be known. */
struct process *process_watch_fork(struct process_watch *watch, pid_t parent_pid, pid_t pid,
				   uint64_t time_ns);
/* Follows process_begin_exec(). name is for a process that is gone by now. */
void process_watch_exec(struct process_watch *watch, struct process *process, uint64_t time_ns,
			const char *name);
/* One of its threads has ended. The last to do so gives the process its end. */
void process_watch_note_exit(struct process_watch *watch, pid_t pid, uint64_t time_ns);

/* Looks for the children, programs and mappings of which nothing has told. */
void process_watch_catch_up(struct process_watch *watch);

/* The rest is for the timer. This takes up the sender, if it is the job's, and its program. */
void process_watch_greet(struct process_watch *watch, const struct ucred *sender,
			 const struct agent_hello *hello);
void process_watch_count_sample(struct process_watch *watch, const struct process *process,
				uint64_t weight_ns);
void process_watch_count_usage(struct process_watch *watch, const struct process *process,
			       const struct agent_usage *usage);
