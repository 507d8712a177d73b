#include "memory/extents.h"

static int compare_starts(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	uint64_t first = ((const struct extent *)a)->start;
	uint64_t second = ((const struct extent *)b)->start;

	return (first > second) - (first < second);
}

GTree *extents_new(void)
{
	return g_tree_new_full(compare_starts, NULL, g_free, NULL);
}

static struct extent *last_before(GTree *extents, uint64_t address)
{
	GTreeNode *after = g_tree_lower_bound(extents, &(struct extent){ .start = address });
	GTreeNode *node = after ? g_tree_node_previous(after) : g_tree_node_last(extents);

	return node ? g_tree_node_key(node) : NULL;
}

static void insert(GTree *extents, struct extent extent)
{
	g_tree_insert(extents, g_memdup2(&extent, sizeof(extent)), NULL);
}

void extents_put(GTree *extents, struct extent extent)
{
	struct extent *before = extent.weight ? NULL : last_before(extents, extent.start);

	if (before && before->end == extent.start && before->site == extent.site && !before->weight)
		before->end = extent.end;
	else
		insert(extents, extent);
}

void extents_cut(GTree *extents, uint64_t start, uint64_t end, GArray *cut)
{
	struct extent *found;

	while (start < end && (found = last_before(extents, end)) && found->end > start) {
		struct extent part = *found, above = *found;

		part.start = MAX(part.start, start);
		part.end = MIN(part.end, end);
		above.start = end;
		g_array_append_val(cut, part);
		if (found->start < start)
			found->end = start;
		else
			g_tree_remove(extents, found);
		if (above.end > end)
			insert(extents, above);
	}
}
