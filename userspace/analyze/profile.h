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
#define UNATTRIBUTED_NAME "[unattributed]"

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
	bool is_waiting;	      /* in an MPI call that can wait for another rank's work */
	guint sum_position;	      /* scratch, for merging */
};

/* What is known of a stack's leaf besides its name. */
struct leaf {
	const char *file;
	int64_t line; /* 0 if unknown */
	const struct gpu_operation_row *operation;
	const char *symbol; /* the operation's name as its runtime has it; may be NULL */
};

struct node {
	const char *host;
	const char *interruption; /* its reason, or NULL if the recording finished */
	int64_t start_ns;
	uint64_t duration_ns;
	int64_t epoch_ns; /* the real time at which its monotonic clock read 0; may be STORE_NONE */
	int64_t clock_error_ns; /* a bound on that of its real times; STORE_NONE if not known */
	uint64_t lag_ns;	/* from the start of the run's first node to its own */
	const char *peers;	/* all the nodes of its launch, as a host list; may be NULL */
	bool has_lost_exits;
	const struct node_row *hardware; /* NULL if it was not recorded */
	guint device_count;
	struct store_file *store; /* NULL unless the selection keeps stores */
};

struct user {
	int64_t uid;
	const char *name; /* or the uid, if no node could name it */
	bool is_named;
};

enum job_kind {
	JOB_BATCH,  /* has a scheduler's id */
	JOB_LAUNCH, /* the recorded command; or, when attached, one world with its launchers */
	JOB_OTHER,  /* whatever else a user ran */
};

/* Processes of one user that belong together. analyze/job.h has the rules. */
struct job {
	const char *id;		 /* the scheduler's, or NULL */
	const struct user *user; /* NULL if unknown */
	const char *launch;	 /* the world that it consists of, or NULL */
	uint64_t kind;		 /* enum job_kind */

	/* Of all its processes, selected or not. Times are real, and 0 if unknown. */
	guint serial, world_count, head_count;
	const char *first_world;
	const char *launcher; /* the name of the first that it ran, or NULL */
	int64_t start_ns, end_ns;
	bool has_survivors, has_doubtful_survivors, has_failed_head, has_failed_launch;

	/* Of those selected. */
	GPtrArray *members;
	const struct rank *first_rank; /* NULL if none has a number */
	const struct member *application;
	guint ranked_count, busy_unranked_count, node_count;
	uint64_t cpu_ns, mpi_ns, gpu_ns;
	bool has_gpu_work, has_gpu_time, runs_several_programs;
	bool is_major; /* no mere background to the others */
};

struct member {
	struct rank *rank;
	const struct node *node;
	struct member *parent; /* may be NULL, or in another rank */
	const char *name, *command;
	int64_t id;  /* in its node's store */
	int64_t pid; /* may be STORE_NONE */
	uint64_t lifetime_ns;
	uint64_t cpu_ns;
	const struct resident_size_row *sizes; /* by time */
	size_t size_count;
	int64_t end_ns;			       /* by its node's clock, or STORE_NONE */
	const struct allotment_row *allotment; /* may be NULL */
	bool uses_mpi_or_gpu;
	bool has_device_time, has_runtime_launches;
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

/* One thread's CPU totals in an overview, where they take most of a large profile's memory. */
struct cpu_sums {
	struct cpu_sums *next; /* of the same rank */
	const struct thread *thread;
	size_t count;
	struct cpu_sum {
		const struct path *path;
		uint64_t weight;
	} sums[];
};

/* The frame of a stack that stands for it in a table of memory. */
struct memory_site {
	const struct frame *function;
	const char *location;	    /* FILE:LINE, or else MODULE+0xOFFSET; may be NULL */
	const struct frame *caller; /* may be NULL */
};

#define GROWTH_MARKS 5

/* What one thread's stack took of one kind of memory. */
struct memory_use {
	const struct thread *thread;
	const struct path *path;
	struct memory_site site;
	enum memory_kind kind;
	uint64_t peak_bytes; /* held at the peak of its rank's pool */
	uint64_t live_bytes; /* when its process or the recording ended */
	uint64_t allocated_bytes;
	uint64_t marked_bytes[GROWTH_MARKS]; /* held at even steps through its rank's life */
};

struct rank_memory {
	GArray *uses; /* of the buffers, those of one pool only */
	uint64_t peak_bytes[POOL_COUNT];
	uint64_t peak_rss_bytes;  /* of its largest process; 0 if not known */
	uint64_t total_rss_bytes; /* an estimate, for all of its processes at once */
	bool is_peak_earlier;	  /* than the recording */
	bool has_heap, is_heap_cut, has_losses;
	bool is_skipped;		 /* an overview did not read its uses */
	const struct member *oom_victim; /* the first, or NULL */
	uint64_t limit_bytes;		 /* that it had reached, or 0 */
};

/* The processes with one job, world and rank; or a single process that has no rank. */
struct rank {
	struct job *job;
	const char *world;
	int64_t number; /* or NO_RANK */
	uint64_t serial;
	int64_t world_size;	 /* 0 if unknown */
	const char *world_label; /* differs from world to world; NULL without a number */
	GPtrArray *members;
	const struct member *application;
	struct total *totals;
	size_t total_count;
	struct cpu_sums *cpu_sums;
	struct rank_memory memory;
	uint64_t cpu_ns, mpi_ns, gpu_ns;
	uint64_t driver_ns; /* the part of gpu_ns that the driver timed */
	uint64_t wait_ns;   /* that of the thread that waited longest */
	uint64_t samples, cut_samples, lost_samples;
	bool has_gpu_work, has_gpu_time, has_device_time, has_driver_time, has_launches;
	bool has_sampled_time; /* some of its device time is an estimate */
};

/* A world, whether it was selected or not. */
struct world_entry {
	const struct job *job;
	const char *name;
	const char *label;
	int64_t size;	 /* 0 if unknown */
	GArray *numbers; /* int64_t: the rank of each of its processes */
};

struct device {
	const struct node *node;
	const char *name, *address, *driver;
	int64_t memory_bytes;
	const struct device_reading_row *readings; /* by time */
	size_t reading_count;
	bool has_work, may_have_work; /* of any recorded process, selected or not */
};

/* What one rank did with one device, as the driver accounts for it. */
struct device_share {
	const struct rank *rank;
	const struct device *device; /* NULL if unknown */
	uint64_t busy_ns, peak_memory_bytes;
	bool has_busy_time, has_memory, has_unseen_kernels;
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
	int64_t start_ns, end_ns;   /* real, over all nodes; 0 if not known */
	int64_t since_ns, until_ns; /* as in the selection */
	uint64_t resolution_ns;	    /* the coarsest to which a node's times were summed up */
	bool is_history;	    /* the daemon's */
	guint other_runs;	    /* in the same directories */
	guint unread_stores, unread_merges;
	bool is_attached;
	bool is_partial;			  /* a selection left some of its processes out */
	bool has_several_worlds;		  /* before selection */
	bool has_chosen_ranks;			  /* --ranks was given, to record or to read */
	bool is_overview;			  /* its CPU totals have only paths and weights */
	bool may_skip_memory, has_skipped_memory; /* of most ranks of a very large world */

	GPtrArray *nodes, *devices, *users;
	GPtrArray *stored_hosts; /* all that have a store of the run, read or not */
	GPtrArray *jobs;	 /* those selected, by id and user */
	guint major_job_count;
	GPtrArray *ranks;   /* by job, world and number; then the processes without a rank */
	guint ranked_count; /* how many of those have a number */
	uint64_t cpu_ns, samples, cut_samples, lost_samples;
	bool has_gpu_work, has_gpu_time, has_device_time, has_driver_time, has_launches;
	bool has_sampled_time, has_lost_gpu_work;
	bool has_memory, has_heap, has_buffers;

	struct keyed *device_shares; /* in the order of ranks */
	GArray *gpu_activities;	     /* likewise, but with each job's together */
	GArray *gaps;
	struct keyed *cuts, *losses, *problems, *notes;
	struct keyed *frames, *paths, *leaves, *rank_index, *job_index, *world_index;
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
struct rank *profile_rank(struct profile *profile, struct job *job, const char *world,
			  int64_t number);

/* For each process with a rank, selected or not. */
void profile_add_to_world(struct profile *profile, struct job *job, const struct process_row *row);

/* Of a rank in the profile. */
const struct world_entry *profile_world(const struct profile *profile, const struct job *job,
					const char *world);

/* Once all nodes are in: sorts frames, ranks and jobs, labels them and sums them up. */
void profile_finish(struct profile *profile);

/* For g_ptr_array_sort(): the order of a profile's ranks. */
int compare_ranks(const void *a, const void *b);

/* 0 if unknown. */
static inline int64_t node_real_time(const struct node *node, int64_t monotonic_ns)
{
	int64_t real_ns;

	if (node->epoch_ns == STORE_NONE || monotonic_ns == STORE_NONE ||
	    __builtin_add_overflow(node->epoch_ns, monotonic_ns, &real_ns))
		return 0;
	return MAX(real_ns, 0);
}

static inline const struct rank *profile_rank_at(const struct profile *profile, guint index)
{
	return g_ptr_array_index(profile->ranks, index);
}

static inline bool in_same_world(const struct rank *a, const struct rank *b)
{
	return a->job == b->job && a->world == b->world;
}

/* If so, whatever is listed must say whose it is. */
static inline bool has_several_jobs(const struct profile *profile)
{
	return profile->major_job_count > 1;
}

static inline const char *user_name(const struct job *job)
{
	return job->user ? job->user->name : NULL;
}

static inline bool is_timed_by(const struct total *total, const char *timing)
{
	return total->leaf->operation && !g_strcmp0(total->leaf->operation->timing, timing);
}

/* Whether it is the driver's view of work that the device timed too. No sum may take both. */
static inline bool repeats_device_time(const struct total *total)
{
	return total->thread->process->has_device_time && is_timed_by(total, TIMING_DRIVER);
}

/* Of kernels, or of the driver's batches in a process whose kernels are not seen. */
static inline bool counts_launches(const struct total *total)
{
	const struct gpu_operation_row *operation = total->leaf->operation;

	return total->metric == METRIC_GPU_CALL && !(operation && operation->direction) &&
	       !(is_timed_by(total, TIMING_DRIVER) && total->thread->process->has_runtime_launches);
}

/* A driver also counts a little time for a GPU that is merely opened. */
static inline bool is_notable_busy_time(const struct node *node, uint64_t busy_ns)
{
	return busy_ns > node->duration_ns / 100;
}

static inline uint64_t rank_buffer_peak(const struct rank *rank)
{
	return MAX(rank->memory.peak_bytes[POOL_RUNTIME], rank->memory.peak_bytes[POOL_DRIVER]);
}

static inline void add_to(uint64_t *sum, uint64_t value)
{
	if (__builtin_add_overflow(*sum, value, sum))
		*sum = UINT64_MAX;
}

/* A stored figure, which damage may have made negative. */
static inline uint64_t amount(int64_t stored)
{
	return MAX(stored, 0);
}

static inline uint64_t time_between(int64_t start_ns, int64_t end_ns)
{
	return start_ns >= 0 && end_ns > start_ns ? end_ns - start_ns : 0;
}

/* Since the first node of the run began to record. */
static inline uint64_t node_run_time(const struct node *node, int64_t monotonic_ns)
{
	return node->lag_ns + time_between(node->start_ns, monotonic_ns);
}

static inline uint64_t rank_work_ns(const struct rank *rank)
{
	return rank->cpu_ns - rank->mpi_ns;
}

static inline uint64_t rank_resident_peak(const struct rank *rank)
{
	return MAX(rank->memory.total_rss_bytes, rank->memory.peak_rss_bytes);
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

struct total_cursor {
	const struct total *at, *end;
	const struct cpu_sums *sums;
	size_t position; /* in sums */
	struct total spelt_out;
};

static inline struct total_cursor totals_of(const struct rank *rank)
{
	static const struct leaf no_leaf;

	return (struct total_cursor){ .at = rank->totals,
				      .end = rank->totals ? rank->totals + rank->total_count : NULL,
				      .sums = rank->cpu_sums,
				      .spelt_out = { .leaf = &no_leaf, .metric = METRIC_CPU } };
}

/* NULL at the end. A CPU total of an overview lasts only until the next call. */
static inline const struct total *next_total(struct total_cursor *cursor)
{
	const struct cpu_sums *sums = cursor->sums;

	if (!sums)
		return cursor->at == cursor->end ? NULL : cursor->at++;
	cursor->spelt_out.thread = sums->thread;
	cursor->spelt_out.path = sums->sums[cursor->position].path;
	cursor->spelt_out.weight = sums->sums[cursor->position].weight;
	if (++cursor->position == sums->count) {
		cursor->sums = sums->next;
		cursor->position = 0;
	}
	return &cursor->spelt_out;
}

/* The outer loop only holds the cursor, and runs once. */
#define for_each_total(total, rank)                                                   \
	for (struct total_cursor cursor_ = totals_of(rank), *open_ = &cursor_; open_; \
	     open_ = NULL)                                                            \
		for (const struct total *total; (total = next_total(&cursor_));)

#define for_each_use(use, rank)                                                           \
	for (const struct memory_use *use = (const void *)(rank)->memory.uses->data,      \
				     *end_ = use ? use + (rank)->memory.uses->len : NULL; \
	     use != end_; use++)
