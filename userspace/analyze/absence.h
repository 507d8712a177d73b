/* absence.h - the nodes and ranks that a run had, and that no store has. */
#pragma once

#include "analyze/profile.h"

struct absent_nodes {
	GPtrArray *hosts; /* that the run lists and no store is named after, in the list's order */
	guint count;	  /* fewer than those, if some stores bear names that the list lacks */
	guint listed;
};

void absent_nodes_find(const struct profile *profile, struct absent_nodes *absent);
void absent_nodes_release(struct absent_nodes *absent);

/* For g_array_unref(): the struct rank_range below the world's size that no process has. */
GArray *absent_ranks_of(const struct world_entry *world);
