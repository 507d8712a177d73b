/* launchers.h - what each launcher leaves in a task's environment. A new one is one row. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define LAUNCHER_COUNT 9

/* What one launcher's variables say. */
struct rank_claim {
	const char *launcher; /* NULL if they are absent */
	int64_t rank;
	int64_t local_rank, size; /* -1 if not given */
	char *world;		  /* NULL if not given */
};

/* Variables are given as execve() takes them. The only ones that rankflame ever reads. */
GPtrArray *launcher_variable_names(void);

/*
 * One claim for each launcher, in order of precedence. proxy_world is what launcher_proxy_world()
 * gave for the nearest launcher above the process. The caller g_free()s each world.
 */
void launcher_read_claims(char **environment, const char *proxy_world,
			  struct rank_claim claims[LAUNCHER_COUNT]);

/* The batch system's id of the job, or NULL. */
const char *launcher_read_job(char **environment);
/* How many of this node's GPUs it has given the job; 0 if it does not say. */
int64_t launcher_read_gpus(char **environment);

/* Each variable, with its value, by which a batch system could name job. For g_strfreev(). */
char **launcher_job_variables(const char *job);

/* name is a program's, without its directory. */
bool launcher_is_program(const char *name);

/* Hydra names no world, but tells each node's proxy where mpiexec listens. For g_free(), or NULL.
 */
char *launcher_proxy_world(char **arguments);
