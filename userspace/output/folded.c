/* folded.c - a line for each stack: its frames from the root, then its microseconds or count. */
#include <inttypes.h>
#include <string.h>

#include "output/tree_formats.h"

static const char *const suffixes[FRAME_TRUNCATED + 1] = {
	[FRAME_INLINED] = "_[i]",
	[FRAME_KERNEL] = "_[k]",
	[FRAME_GPU] = "_[g]",
	[FRAME_RANGE] = "_[r]",
};

static void append_frame(GString *stack, const struct call_node *node)
{
	size_t start = stack->len;

	g_string_append(stack, node->name);
	g_string_append(stack, suffixes[node->kind] ?: "");

	/* The format has no escapes. flamegraph.pl reads a number after a space as a second count.
	 */
	char *name = g_strdelimit(stack->str + start, ";", ':');
	char *space = strrchr(name, ' ');

	if (space && !space[1 + strspn(space + 1, "0123456789.")])
		*space = '_';
}

static void write_callees(const struct call_node *caller, uint64_t step, GString *stack, FILE *out)
{
	size_t length = stack->len;

	for (const struct call_node *node = caller->first_child; node && !ferror(out);
	     node = node->next_sibling) {
		if (length)
			g_string_append_c(stack, ';');
		append_frame(stack, node);
		if (node->self)
			fprintf(out, "%s %" PRIu64 "\n", stack->str, node->self / step);
		write_callees(node, step, stack, out);
		g_string_truncate(stack, length);
	}
}

void folded_write(const void *subject, FILE *out)
{
	const struct tree_view *view = subject;
	g_autoptr(owned_call_tree) tree =
		call_tree_new(view->profile, view->rank, view->measure, view->grouping);
	g_autoptr(GString) stack = g_string_new(NULL);

	write_callees(tree->root, call_tree_round(tree), stack, out);
}
