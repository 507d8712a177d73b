#include "output/flame_layout.h"

#include "base/clock.h"

/* A browser stays quick with this many. Narrow ones are kept up to here, for zoom and search. */
#define MAX_FRAMES 12000
#define MAX_DEPTH 2048
/* A frame with this part of the total is a pixel wide, and is kept however many there are. */
#define ALWAYS_KEPT_PART 1200

#define NO_CALLER SIZE_MAX

struct visit {
	const struct call_node *node;
	size_t caller; /* its index among the frames */
};

static uint64_t whole_units(uint64_t value, enum value_unit unit)
{
	return unit == UNIT_NANOSECONDS ? (value + NS_PER_US / 2) / NS_PER_US : value;
}

static void plan_visit(GArray *visits, const struct call_node *node, size_t caller)
{
	struct visit visit = { node, caller };

	if (node)
		g_array_append_val(visits, visit);
}

/* Without recursion: how deep a tree is, is up to the store it came from. */
static void flatten(const struct call_tree *tree, GArray *frames, GArray *callers)
{
	g_autoptr(GArray) visits = g_array_new(false, false, sizeof(struct visit));

	plan_visit(visits, tree->root->first_child, NO_CALLER);
	while (visits->len) {
		struct visit visit = g_array_index(visits, struct visit, visits->len - 1);
		struct flame_frame frame = { .node = visit.node };

		frame.value = frame.self = whole_units(visit.node->self, tree->unit);
		if (visit.caller != NO_CALLER) {
			const struct flame_frame *caller =
				&g_array_index(frames, struct flame_frame, visit.caller);

			frame.depth = caller->depth + 1;
			frame.is_under_mpi =
				caller->is_under_mpi || caller->node->kind == FRAME_MPI;
		}
		g_array_set_size(visits, visits->len - 1);
		plan_visit(visits, visit.node->next_sibling, visit.caller);
		plan_visit(visits, visit.node->first_child, frames->len);
		g_array_append_val(frames, frame);
		g_array_append_val(callers, visit.caller);
	}
}

/* Returns the sum of the outermost frames. */
static uint64_t add_up_and_place(struct flame_frame *frames, const size_t *callers, size_t count)
{
	g_autofree uint64_t *next_start = g_new(uint64_t, count + 1);
	uint64_t total = 0;

	for (size_t i = count; i--;)
		if (callers[i] != NO_CALLER)
			frames[callers[i]].value += frames[i].value;
	for (size_t i = 0; i < count; i++) {
		uint64_t *start = callers[i] == NO_CALLER ? &total : &next_start[callers[i]];

		frames[i].start = next_start[i] = *start;
		*start += frames[i].value;
	}
	return total;
}

static int compare_descending(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a < b) - (a > b);
}

/* The value that a frame must exceed to be kept. */
static uint64_t threshold_of(const struct flame_layout *layout)
{
	const GArray *frames = layout->frames;

	if (frames->len <= MAX_FRAMES)
		return 0;

	g_autofree uint64_t *values = g_new(uint64_t, frames->len);

	for (size_t i = 0; i < frames->len; i++)
		values[i] = g_array_index(frames, struct flame_frame, i).value;
	qsort(values, frames->len, sizeof(*values), compare_descending);
	return MIN(values[MAX_FRAMES], layout->total / ALWAYS_KEPT_PART);
}

static void leave_out_the_narrow(struct flame_layout *layout)
{
	struct flame_frame *frames = (void *)layout->frames->data;
	uint64_t threshold = threshold_of(layout);
	size_t kept = 0;

	for (size_t i = 0; i < layout->frames->len; i++) {
		if (frames[i].value > threshold && frames[i].depth < MAX_DEPTH)
			frames[kept++] = frames[i];
		else if (frames[i].value)
			layout->left_out++;
	}
	g_array_set_size(layout->frames, kept);
}

struct flame_layout flame_layout_make(const struct call_tree *tree)
{
	g_autoptr(GArray) callers = g_array_new(false, false, sizeof(size_t));
	struct flame_layout layout = {
		.frames = g_array_new(false, false, sizeof(struct flame_frame)),
	};

	if (!tree->root)
		return layout;
	flatten(tree, layout.frames, callers);
	layout.total =
		whole_units(tree->root->self, tree->unit) +
		add_up_and_place((void *)layout.frames->data, (void *)callers->data, callers->len);
	leave_out_the_narrow(&layout);
	return layout;
}

void flame_layout_release(struct flame_layout *layout)
{
	g_clear_pointer(&layout->frames, g_array_unref);
}
