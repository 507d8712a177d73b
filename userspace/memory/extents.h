/* extents.h - ranges of addresses, of which none overlaps another. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct site;

struct extent {
	uint64_t start, end;
	struct site *site; /* may be NULL */
	uint64_t weight;   /* of a single address that stands for that many bytes; else 0 */
};

static inline uint64_t extent_bytes(const struct extent *extent)
{
	return extent->weight ?: extent->end - extent->start;
}

/* For g_tree_unref(). */
GTree *extents_new(void);

/* Its range must be free. It joins the one that ends at its start, if that is of the same site. */
void extents_put(GTree *extents, struct extent extent);

/* Takes out what lies within the range, and appends those parts to cut. */
void extents_cut(GTree *extents, uint64_t start, uint64_t end, GArray *cut);
