/* grouping.h - build the call tree of some ranks, whole or by job, rank, process or thread. */
#pragma once

#include "analyze/call_tree.h"
#include "analyze/profile.h"

/* From GROUP_RANKS on, each divides further than the one before. */
enum grouping {
	GROUP_NOTHING,
	GROUP_JOBS,
	GROUP_RANKS,
	GROUP_PROCESSES,
	GROUP_THREADS,
};

/* What a frame's width is. */
enum measure {
	MEASURE_CPU,
	MEASURE_GPU,
	MEASURE_LAUNCHES,
	/* Bytes, from here on. The first three are of heap and mappings. */
	MEASURE_PEAK,
	MEASURE_ALLOCATED,
	MEASURE_LIVE,
	MEASURE_RESIDENT,
	MEASURE_DEVICE,
};

/* The first is for the measures before MEASURE_PEAK, and the second for the rest. */
uint64_t width_of_total(const struct total *total, enum measure measure);
uint64_t width_of_use(const struct memory_use *use, enum measure measure);

/* Of one rank, or of all if rank is NULL. The tree borrows the profile's texts. */
struct call_tree *call_tree_new(const struct profile *profile, const struct rank *rank,
				enum measure measure, enum grouping grouping);
void call_tree_free(struct call_tree *tree);

typedef struct call_tree owned_call_tree;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_call_tree, call_tree_free)

/*
 * Makes every value a multiple of the step that it returns: a microsecond for times. Remainders
 * carry over, so the sum stays the true one.
 */
uint64_t call_tree_round(struct call_tree *tree);

/* The frame of a node that call_tree_new() made; NULL for the root and for a group. */
const struct frame *call_node_frame(const struct call_node *node);
