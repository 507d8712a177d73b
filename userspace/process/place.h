/* place.h - where record stands when a launcher has started it as one of several ranks. */
#pragma once

#include "process/role.h"

/* How long after one rank the next is still waited for, if the launcher has announced more. */
#define STRAGGLER_GRACE_NS (3 * NS_PER_S)

struct place {
	char *launch;	/* a digest that all ranks of the launch share, on every node */
	char *name;	/* likewise, but for people: the job and step if there are any */
	char *world;	/* as this node's recordings would name it */
	char *nodes;	/* a Slurm host list, or NULL */
	int size;	/* INT_MAX if the launcher does not say */
	int local_size; /* the most that there can be, if it does not say */
};

/* NULL unless this process, started with environment, is one of several ranks. */
struct place *place_find(char **environment);
/* For an attach from Slurm's Prolog, which runs once on each of the job's nodes. Else NULL. */
struct place *place_in_prolog(const char *job, char **environment);
void place_free(struct place *place);

/*
 * The role of a wrapper's child, or NULL. Only its ancestors can tell which launcher's variables
 * count, and Hydra's world. A world that has no name is called after the run.
 */
struct role *place_role_of_command(pid_t pid, const char *run);

/* Of a list such as 4(x2),3. Returns -1 if it has no count for that node. */
int place_parse_tasks(const char *text, uint64_t node);
