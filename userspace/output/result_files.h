/* result_files.h - the files that record leaves for the job and for each rank. */
#pragma once

#include "analyze/grouping.h"
#include "base/error.h"

#define CPU_GRAPH_FILE "flame.svg"
#define GPU_GRAPH_FILE "gpu.svg"
#define LAUNCH_GRAPH_FILE "launches.svg"
#define MEMORY_GRAPH_FILE "memory.svg"

/* Whether that measure gets a graph, for one rank or for all if rank is NULL. */
bool result_files_have_graph(const struct profile *profile, const struct rank *rank,
			     enum measure measure);

/* Removes those of an earlier run, known by name and content, and the folders that this empties. */
void result_files_remove(int dir_fd);

/* directory is the path of dir_fd, for err. chosen is the set of ranks that get a folder. */
int result_files_write(int dir_fd, const char *directory, const struct profile *profile,
		       GHashTable *chosen, struct error *err);

/* taken holds the names given so far and owns the result, which differs from all of them. */
const char *result_files_name_world(GHashTable *taken, const struct rank *rank);
