/* process.h - the job's processes and threads, followed through fork, exec and exit. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "history/row_cache.h"
#include "process/address_space.h"
#include "process/mapped_file.h"
#include "process/role.h"
#include "store/writer.h"
#include "unwind_table.h"

struct process {
	uint32_t id; /* in the store */
	pid_t pid;   /* in the collector's PID namespace */
	/* Its mappings in the unwind pool, for its walkers. */
	union unwind_space published;
	/* These outlast an exec. */
	bool loaded_opencl_driver, loaded_cuda_driver, loaded_hsa_runtime, loaded_ze_driver,
		loaded_ze_entry, loaded_agent, has_agent;
	bool has_launches, has_driver_jobs; /* seen by the agent or probes, and by tracepoints */
	bool has_doorbells;		    /* its AMD queues are seen by probes */
	bool has_heap_agent;		    /* mapped, since its last exec */
	bool is_heap_cut;		    /* its heap probes were taken out */
	unsigned int program_count;	    /* 0 while it is a mere fork of its parent */
	/* It is not of the ranks asked for, and is followed only for what it may start. */
	bool is_left_out;
	bool is_outside; /* left out, and no reason for the recording to go on */
	bool is_stored;
	const struct identity *owner; /* NULL for whoever started rankflame */

	uint64_t epoch; /* as in struct target; 0 in the middle of an exec */
	struct address_space *space;
	uint64_t republish_ns; /* when published is out of date; UINT64_MAX for never */
	struct role *role;     /* NULL before the command's own exec */
	struct process_row row;
	GHashTable *threads;
	uint64_t forget_ns; /* 0 while it lives */
};

struct binaries;

struct processes {
	struct store_writer *store;
	struct binaries *binaries;
	const GArray *chosen_ranks;  /* a rank list, or NULL for every process */
	const char *own_world;	     /* whose ranks are the recording's own wrappers, or NULL */
	uid_t only_uid;		     /* as in struct collector_options */
	bool has_lost_to_privileges; /* because of it, a program of the job is unseen */
	GPtrArray *owners;	     /* NULL unless processes may be other users' */
	GHashTable *by_pid, *named_users;
	GHashTable *launches; /* the latest under each world's name */
	GPtrArray *current;   /* the living, and those that have just ended */
	GQueue departed; /* recent members of ranks, whose rows change if the rank is dissolved */
	uint32_t last_process, last_thread, last_serial;
};

struct exec {
	uint64_t time_ns;
	pid_t pid, parent_pid;
	uid_t uid; /* -1 if not known */
	const char *path;
	char **arguments;
	bool arguments_were_cut;
	bool is_privileged; /* as by a set-user-id bit */
	char **environment; /* allow-listed variables alone */
};

struct processes *processes_new(struct store_writer *store, struct binaries *binaries);
void processes_free(struct processes *processes);

/* NULL if pid is not recorded. A process is still found for a moment after its exit. */
struct process *process_find(struct processes *processes, pid_t pid);
/* Likewise, but only until its exit: after that, the pid may be a stranger's. */
struct process *process_find_living(struct processes *processes, pid_t pid);
/* A living process, even if it is left out. */
struct process *process_followed(struct processes *processes, pid_t pid);
static inline bool process_has_code(const struct process *process)
{
	return process->space && process->space->mappings->len;
}

bool process_is_left_out(struct processes *processes, pid_t pid);

/* parent_pid need not be known. */
struct process *process_fork(struct processes *processes, pid_t parent_pid, pid_t pid,
			     uint64_t time_ns);
/* An exec begins by dropping the old mappings, maps the new program, and is then reported. */
void process_begin_exec(struct process *process);
void process_map(struct processes *processes, struct process *process,
		 const struct mapping_event *event);
void process_exec(struct processes *processes, struct process *process, const struct exec *exec);
/* Takes up a process that began at start_ns. above is its parent's role, or NULL. */
struct process *process_adopt(struct processes *processes, const struct exec *exec,
			      uint64_t start_ns, struct role *above);
void process_exit(struct processes *processes, struct process *process, uint64_t time_ns,
		  int status);

/* Drops the processes that ended a while ago, and with them their files. */
void processes_forget_ended(struct processes *processes, uint64_t time_ns);

/* For a new window: puts the rows of the living again, but for the kernel's threads. */
void processes_restate(struct processes *processes);
/* After a sweep: forgets the threads that it took, and launches long past. */
void processes_sweep(struct processes *processes, const struct row_cache *rows);

/* The role that a program has below the role above, which may be NULL. */
struct role *exec_role(const struct exec *exec, const struct role *above);

/* The thread's id in the store. name may be NULL if it is not known. */
uint32_t process_thread(struct processes *processes, struct process *process, pid_t tid,
			const char *name);
