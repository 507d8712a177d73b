#include "analyze/grouping.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/progress.h"

struct branch {
	const struct branch *group; /* the innermost that it is in; NULL for the root */
	const void *subject;	    /* a path; or a group's job, world, rank, member or thread */
	struct branch *parent;
	const struct frame *frame;
	struct call_node node;
};

struct grouped_tree {
	struct call_tree tree;
	struct branch root;
	struct keyed *branches;
	GStringChunk *labels;
	const struct profile *profile;
	enum grouping grouping;
};

static struct branch *branch_at(struct grouped_tree *tree, const struct branch *group,
				const void *subject)
{
	return keyed_get(tree->branches, &(struct branch){ .group = group, .subject = subject });
}

/* Takes label. A space before a number would read as a count in folded stacks, hence rank_3. */
static void label_group(struct grouped_tree *tree, struct branch *group, struct branch *parent,
			char *label)
{
	group->parent = parent;
	group->node.kind = FRAME_GROUP;
	group->node.name = g_string_chunk_insert(tree->labels, label);
	g_free(label);
}

static char *numbered(const char *name, int64_t number)
{
	return number < 0 ? g_strdup(name) : g_strdup_printf("%s_%" PRId64, name, number);
}

static struct branch *job_group(struct grouped_tree *tree, const struct job *job)
{
	struct branch *group = branch_at(tree, &tree->root, job);
	const char *kind = job->id		     ? "job_"
			   : job->launch	     ? "world_"
			   : job->kind == JOB_LAUNCH ? "launch"
						     : "other";

	if (!group->parent)
		label_group(tree, group, &tree->root, g_strconcat(kind, job->id ?: job->launch ?: "", "@", user_name(job) ?: UNKNOWN_NAME, NULL));
	return group;
}

/* first is the first rank of rank's world, and stands for it. */
static struct branch *rank_group(struct grouped_tree *tree, const struct rank *first,
				 const struct rank *rank)
{
	struct branch *parent = &tree->root;

	if (tree->grouping == GROUP_JOBS)
		return job_group(tree, rank->job);
	if (tree->grouping < GROUP_RANKS || rank->number == NO_RANK)
		return parent;
	if (tree->profile->has_several_worlds) {
		struct branch *world = branch_at(tree, parent, first);

		if (!world->parent)
			label_group(tree, world, parent,
				    g_strconcat("world_", rank->world_label, NULL));
		parent = world;
	}

	struct branch *group = branch_at(tree, parent, rank);

	label_group(tree, group, parent, numbered("rank", rank->number));
	return group;
}

static struct branch *process_group(struct grouped_tree *tree, struct branch *parent,
				    const struct member *process)
{
	bool stands_for_rank = process->rank->number == NO_RANK;

	if (tree->grouping < (stands_for_rank ? GROUP_RANKS : GROUP_PROCESSES))
		return parent;

	struct branch *group = branch_at(tree, parent, process);

	if (!group->parent) {
		g_autofree char *label = numbered(process->name, process->pid);
		bool needs_host = stands_for_rank && tree->profile->nodes->len > 1;

		label_group(tree, group, parent,
			    g_strjoin("@", label, needs_host ? process->node->host : NULL, NULL));
	}
	return group;
}

static struct branch *thread_group(struct grouped_tree *tree, struct branch *parent,
				   const struct thread *thread)
{
	parent = process_group(tree, parent, thread->process);
	if (tree->grouping < GROUP_THREADS)
		return parent;

	struct branch *group = branch_at(tree, parent, thread);

	if (!group->parent)
		label_group(tree, group, parent, numbered(thread->name, thread->tid));
	return group;
}

/* Makes the branch of path and those of its callers, as far as they are missing. */
static struct branch *path_branch(struct grouped_tree *tree, struct branch *group,
				  const struct path *path)
{
	if (!path)
		return group;

	struct branch *branch = branch_at(tree, group, path);

	if (!branch->parent) {
		branch->frame = path->frame;
		branch->node.name = path->frame->name;
		branch->node.module = path->frame->module;
		branch->node.kind = path->frame->kind;
		branch->parent = path_branch(tree, group, path->parent);
	}
	return branch;
}

uint64_t width_of_total(const struct total *total, enum measure measure)
{
	enum metric metric = measure == MEASURE_CPU ? METRIC_CPU : METRIC_GPU;

	if (measure == MEASURE_LAUNCHES)
		return counts_launches(total) ? total->count : 0;
	return total->metric == metric && !repeats_device_time(total) ? total->weight : 0;
}

uint64_t width_of_use(const struct memory_use *use, enum measure measure)
{
	enum memory_pool pool = pool_of(use->kind);
	bool is_cut = use->kind != MEMORY_MAPPED && use->thread->process->rank->memory.is_heap_cut;

	if (pool != POOL_REQUESTED)
		return measure == (pool == POOL_RESIDENT ? MEASURE_RESIDENT : MEASURE_DEVICE)
			       ? use->peak_bytes
			       : 0;
	if (measure == MEASURE_LIVE)
		return is_cut ? 0 : use->live_bytes;
	return measure == MEASURE_PEAK	      ? use->peak_bytes
	       : measure == MEASURE_ALLOCATED ? use->allocated_bytes
					      : 0;
}

/* A rank's group is made with its first stack. */
struct adding {
	struct grouped_tree *tree;
	const struct rank *first, *rank;
	struct branch *group;
};

static void add_stack(struct adding *to, const struct thread *thread, const struct path *path,
		      uint64_t width)
{
	if (!width)
		return;
	to->group = to->group ?: rank_group(to->tree, to->first, to->rank);
	add_to(&path_branch(to->tree, thread_group(to->tree, to->group, thread), path)->node.self,
	       width);
}

static void add_rank(struct grouped_tree *tree, const struct rank *first, const struct rank *rank,
		     enum measure measure)
{
	struct adding to = { tree, first, rank, NULL };

	if (measure >= MEASURE_PEAK) {
		for_each_use (use, rank)
			add_stack(&to, use->thread, use->path, width_of_use(use, measure));
	} else {
		for_each_total (total, rank)
			add_stack(&to, total->thread, total->path, width_of_total(total, measure));
	}
}

/* Groups keep the order in which they came, so that rank_10 follows rank_9. The sort is stable. */
static int compare_branches(const void *a, const void *b)
{
	const struct branch *first = *(void *const *)a, *second = *(void *const *)b;

	return COMPARE(first->frame ? first->frame->index : 0,
		       second->frame ? second->frame->index : 0);
}

static void link_branches(GPtrArray *branches)
{
	g_ptr_array_sort(branches, compare_branches);
	for (guint i = branches->len; i > 0; i--) {
		struct branch *branch = branches->pdata[i - 1];

		branch->node.next_sibling = branch->parent->node.first_child;
		branch->parent->node.first_child = &branch->node;
	}
}

static uint64_t sum_up(struct call_node *node)
{
	node->total = node->self;
	for (struct call_node *child = node->first_child; child; child = child->next_sibling)
		add_to(&node->total, sum_up(child));
	return node->total;
}

static void add_all_ranks(struct grouped_tree *tree, enum measure measure)
{
	const struct profile *profile = tree->profile;
	const struct rank *first = NULL;

	for (guint i = 0; i < profile->ranks->len; i++) {
		const struct rank *rank = profile_rank_at(profile, i);

		progress_report("merging stacks", i, profile->ranks->len);
		if (!first || !in_same_world(first, rank))
			first = rank;
		add_rank(tree, first, rank, measure);
	}
}

struct call_tree *call_tree_new(const struct profile *profile, const struct rank *rank,
				enum measure measure, enum grouping grouping)
{
	struct grouped_tree *tree = g_new(struct grouped_tree, 1);

	*tree = (struct grouped_tree){
		.tree = { .root = &tree->root.node,
			  .unit = measure >= MEASURE_PEAK	? UNIT_BYTES
				  : measure == MEASURE_LAUNCHES ? UNIT_LAUNCHES
								: UNIT_NANOSECONDS },
		.root.node = { .name = "all", .kind = FRAME_GROUP },
		.branches = keyed_new(struct branch, parent),
		.labels = g_string_chunk_new(1024),
		.profile = profile,
		.grouping = grouping,
	};
	if (rank)
		add_rank(tree, rank, rank, measure);
	else
		add_all_ranks(tree, measure);
	link_branches(tree->branches->entries);
	sum_up(tree->tree.root);
	return &tree->tree;
}

void call_tree_free(struct call_tree *tree)
{
	struct grouped_tree *whole = (struct grouped_tree *)tree;

	keyed_free(whole->branches);
	g_string_chunk_free(whole->labels);
	g_free(whole);
}

static void round_node(struct call_node *node, uint64_t step, uint64_t *carry)
{
	*carry += node->self % step;
	node->self -= node->self % step;
	if (*carry >= step && node->self <= UINT64_MAX - step) {
		*carry -= step;
		node->self += step;
	}
	for (struct call_node *child = node->first_child; child; child = child->next_sibling)
		round_node(child, step, carry);
}

uint64_t call_tree_round(struct call_tree *tree)
{
	uint64_t step = tree->unit == UNIT_NANOSECONDS ? NS_PER_US : 1;
	uint64_t carry = step / 2;

	round_node(tree->root, step, &carry);
	sum_up(tree->root);
	return step;
}

const struct frame *call_node_frame(const struct call_node *node)
{
	return ((const struct branch *)((const char *)node - offsetof(struct branch, node)))->frame;
}
