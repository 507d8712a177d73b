/* memory_merge.h - add one store's memory to its ranks. */
#pragma once

#include "analyze/stack_names.h"

struct merged_node {
	struct profile *profile;
	const struct node_rows *rows;
	const struct node *node;
	struct stack_names *names;
	/* By row. The rank of a process that is not selected is NULL. */
	struct member *members;
	const struct thread *threads;
};

/* In this order: the sampled faults are scaled to the resident sizes. */
void merge_resident_sizes(const struct merged_node *merged);
void merge_memory_records(const struct merged_node *merged);
