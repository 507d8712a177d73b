/* description.h - what /proc says of a process that began before we looked. */
#pragma once

#include "base/identity.h"
#include "process/process.h"

struct process_state {
	pid_t parent;
	uint64_t start_ticks; /* since boot */
	bool is_kernel_thread;
	bool has_ended;
	bool has_lost_leader; /* its first thread has exited, and others run on */
	char name[64];
};

/* text is that of /proc/PID/stat. */
bool process_state_parse(const char *text, struct process_state *state);
/* False if the process is gone, or has ended. */
bool process_state_read(pid_t pid, struct process_state *state);
uint64_t process_state_start_ns(const struct process_state *state);

/* The id under which /proc shows the process's memory: its own, unless it has lost its leader. */
pid_t description_memory_id(pid_t pid);

/* The process that a thread belongs to, or 0 if there is no such thread. */
pid_t description_process_of(pid_t tid);

/* Reads the user whom a process runs as, for identity_release(). False if it is gone. */
bool description_read_owner(pid_t pid, struct identity *owner);

/* True if the process is now that user's, with no privileges, and open to them. */
bool description_is_open_to(pid_t pid, uid_t uid);

/* The Slurm job that the text of /proc/PID/cgroup names, for g_free(), or NULL. */
char *description_parse_job(const char *cgroups);
/* From Slurm 26.05 it has a SLUID instead. The path of the step's cgroup then, or else NULL. */
char *description_parse_sluid_step(const char *cgroups);

/* Unless the variables name a job, adds one for the job that the process's cgroup names. */
void description_add_job_of_cgroup(pid_t pid, char ***environment);

/*
 * The allow-listed variables, for g_strfreev(). A job that only the cgroup names is given as if
 * Slurm had set its variable. Returns a negative errno if they cannot be read.
 */
int description_read_environment(pid_t pid, char ***environment);

/* What an exec event would have told. It is filled in, as far as can be, even on failure. */
int description_read(pid_t pid, const struct process_state *state, struct exec *exec);
void description_release(struct exec *exec);
