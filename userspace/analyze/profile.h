/*
 * profile.h - one run in memory, merged by name over all its nodes.
 *
 * Every text in it is printable (base/text.h) and is kept once, so equal texts are equal pointers.
 * Stores are untrusted: sums saturate, and what a store fails to define reads as unknown.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "analyze/call_tree.h"
#include "analyze/keyed.h"
#include "store/rows.h"

#define NO_RANK (-1)
#define UNKNOWN_NAME "[unknown]"

/* Inlined frames count. Deeper stacks are cut, so that a walk of a call tree may recurse. */
#define PATH_MAX_DEPTH 4096

struct frame {
	const char *name;
	const char *module; /* without its directory; may be NULL */
	uint64_t kind;	    /* enum frame_kind */
	uint32_t index;	    /* in profile->frames, which is sorted by name */
};

/* A stack of frames, as a node in the tree of all stacks. */
struct path {
	const struct path *parent;
	const struct frame *frame;
	const struct frame *function; /* the innermost frame that is not inlined */
	const struct frame *mpi_call; /* the MPI call that it is in, or NULL */
	uint32_t depth;		      /* 1 for a root */
};

/* What is known of a stack's leaf besides its name. */
struct leaf {
	const char *file;
	int64_t line; /* 0 if unknown */
	const struct gpu_operation_row *operation;
};

struct node {
	const char *host;
	const char *interruption; /* its reason, or NULL if the recording finished */
	int64_t start_ns;
	uint64_t duration_ns;
};

struct member {
	struct rank *rank;
	const struct node *node;
	struct member *parent; /* may be NULL, or in another rank */
	const char *name, *command;
	int64_t pid; /* may be STORE_NONE */
	uint64_t lifetime_ns;
	uint64_t cpu_ns;
	bool uses_mpi_or_gpu;
};

struct thread {
	struct member *process;
	const char *name;
	int64_t tid;	  /* may be STORE_NONE */
	uint64_t wait_ns; /* in MPI calls that can wait for another rank's work */
};

/* All records of one metric with the same thread and stack. */
struct total {
	const struct thread *thread;
	const struct path *path;
	const struct leaf *leaf;
	enum metric metric;
	uint64_t count, weight, min_weight, max_weight;
};

/* The processes with one job, world and rank; or a single process that has no rank. */
struct rank {
	const char *job, *world;
	int64_t number; /* or NO_RANK */
	uint64_t serial;
	int64_t world_size; /* 0 if unknown */
	GPtrArray *members;
	const struct member *application;
	GArray *totals;
	uint64_t cpu_ns, mpi_ns, gpu_ns;
	uint64_t wait_ns; /* that of the thread that waited longest */
	uint64_t samples, cut_samples, lost_samples;
	bool has_gpu_work, has_gpu_time;
};

/* Samples whose walk stopped for one cause in one module. */
struct cut {
	const char *cause;
	const char *module; /* may be NULL */
	uint64_t samples;
};

struct lost {
	const char *cause;
	uint64_t count;
};

struct gap {
	const struct node *node;
	uint64_t start_ns, end_ns; /* since the node's recording began */
	bool is_open;		   /* it lasts until the end */
	const char *reason;
};

struct module_problem {
	const char *path, *problem;
	uint64_t locations;
};

struct note {
	const char *text;
	uint64_t nodes;
};

struct profile {
	const char *run, *command;
	uint64_t duration_ns;
	guint other_runs; /* in the same directories */
	guint unread_stores;
	bool is_partial;	 /* a selection left some of its processes out */
	bool has_several_worlds; /* before selection */

	GPtrArray *nodes;
	GPtrArray *ranks;   /* by job, world and number; then the processes without a rank */
	guint ranked_count; /* how many of those have a number */
	uint64_t cpu_ns, samples, cut_samples, lost_samples;
	bool has_gpu_work, has_gpu_time;

	GArray *gaps;
	struct keyed *cuts, *losses, *problems, *notes;
	struct keyed *frames, *paths, *rank_index;
	GHashTable *texts;
	GPtrArray *owned;
};

struct profile *profile_new(void);
void profile_free(struct profile *profile);

typedef struct profile owned_profile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_profile, profile_free)

/* The profile's printable copy of raw. NULL stays NULL. */
const char *profile_text(struct profile *profile, const char *raw);

/* Zeroed memory that lasts as long as the profile. */
void *profile_allocate(struct profile *profile, size_t size);

const struct path *profile_path(struct profile *profile, const struct path *parent,
				const struct frame *frame);

/* A new rank each time for NO_RANK. */
struct rank *profile_rank(struct profile *profile, const char *job, const char *world,
			  int64_t number);

/* Once all nodes are in: sorts frames and ranks, labels the ranks and sums them up. */
void profile_finish(struct profile *profile);

/* Whether time in this MPI call is spent setting MPI up, rather than on another rank's work. */
bool is_mpi_start_up(const struct frame *call);

static inline const struct rank *profile_rank_at(const struct profile *profile, guint index)
{
	return g_ptr_array_index(profile->ranks, index);
}

static inline bool in_same_world(const struct rank *a, const struct rank *b)
{
	return a->job == b->job && a->world == b->world;
}

/* What to call a rank's world where there are several. */
static inline const char *world_label(const struct rank *rank)
{
	return rank->world ?: rank->job ?: "unnamed";
}

static inline void add_to(uint64_t *sum, uint64_t value)
{
	if (__builtin_add_overflow(*sum, value, sum))
		*sum = UINT64_MAX;
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define for_each_total(total, rank)                                                 \
	for (const struct total *total = (const void *)(rank)->totals->data,        \
				*end_ = total ? total + (rank)->totals->len : NULL; \
	     total != end_; total++)
