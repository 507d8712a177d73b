/*
 * role.h - work out a process's part in the job: a rank, a launcher or neither.
 *
 * The innermost launcher wins: its variables are those that changed at the latest exec. A role
 * is made at exec and shared by fork. Nothing here calls into MPI.
 */
#pragma once

#include <sys/types.h>

#include "process/launchers.h"

/* Shared by all the processes that inherited it. */
struct rank {
	struct rank_claim claim; /* always with a world */
	/* Its variables were stale, or numbered nodes: another launcher started ranks below it. */
	bool is_dissolved;
};

struct role {
	struct rank *rank;
	struct rank *enclosing; /* the rank above a launcher */
	bool is_launcher;
	char *job;
	int64_t gpus; /* that the job has on this node; 0 if not known */
	char *proxy_world;
	pid_t origin;				  /* the process whose exec made this role */
	struct rank_claim claims[LAUNCHER_COUNT]; /* the last that each launcher was seen to make */
};

struct program {
	const char *name;
	char **arguments;
	char **environment;
	pid_t pid;
	pid_t spawner; /* names the world if the launcher does not */
};

/* inherited may be NULL. *dissolved is set if this exec has dissolved a rank. */
struct role *role_after_exec(const struct role *inherited, const struct program *program,
			     bool *dissolved);

/* Both accept NULL. */
struct role *role_ref(struct role *role);
void role_unref(struct role *role);

/* NULL if it has none. */
const struct rank_claim *role_rank(const struct role *role);
