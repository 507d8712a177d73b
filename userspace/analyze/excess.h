/* excess.h - what one rank has more of than the other ranks of its world, by name. */
#pragma once

#include "analyze/profile.h"

/* Adjacent ranks of a profile. */
struct world {
	const struct rank *const *ranks;
	guint size;
};

struct excess {
	const char *name; /* NULL if there is none */
	double ns;
};

struct top_excess {
	struct excess first, second;
	double sum_ns; /* of all names that have one */
};

/* False for one that reads "libfoo.so+0x1a40". */
bool frame_has_name(const struct frame *frame);

/*
 * The function that the programmer can act on: memcpy and the kernel work for their caller, and
 * a function without a name for the nearest named one in its library.
 */
const struct frame *responsible_function(const struct path *leaf);

/* The functions outside MPI that slow ran for longer than the others did on average. */
struct top_excess excess_code(struct world world, const struct rank *slow);

/* Likewise its GPU kernels and transfers. */
struct top_excess excess_gpu_work(struct world world, const struct rank *slow);

/* Likewise the rings on which the driver ran its batches. */
struct top_excess excess_gpu_rings(struct world world, const struct rank *slow);

/* The MPI calls in which the others, on average, spent longer than slow, which may be NULL. */
struct top_excess excess_waits(struct world world, const struct rank *slow);
