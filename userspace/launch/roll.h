/*
 * roll.h - how the nodes of one launch agree on a run, and on who writes its results.
 *
 * They share only the profile's directory, in which locks may not work. A roll is a folder of empty
 * files there, and each decision is one rename or exclusive creation, which only one node can win.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "process/place.h"

struct roll {
	char *path, *run;
	int size; /* of the world */
	uint64_t joined_ns;
	bool is_first; /* this node began it */
};

/* Signs this node in. run is the id that it proposes, and roll->run the one that holds. */
int roll_join(struct roll *roll, const char *directory, const struct place *place, const char *run,
	      struct error *err);
/* For a node that recorded nothing after all. */
void roll_withdraw(const struct roll *roll);

/* Signs it out, with the ranks that it served. Returns 1 if it is to write the results, or 0. */
int roll_leave(const struct roll *roll, unsigned int ranks, struct error *err);

void roll_release(struct roll *roll);
