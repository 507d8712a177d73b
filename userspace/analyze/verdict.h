/*
 * verdict.h - which rank of a world holds the others up, estimated from sampled time.
 *
 * A slow rank shows in two ways: it works for longer outside MPI, and the others spin for longer
 * inside it. Either is enough, since MPI may sleep while it waits and the rank may be blocked.
 */
#pragma once

#include "analyze/excess.h"

enum slowness {
	SLOW_IN_CODE,
	SLOW_ON_GPU,
	SLOW_ON_RING, /* on the GPU, where only the driver's batches are seen */
	SLOW_OFF_CPU,
};

struct verdict {
	struct world world;
	const struct rank *slow; /* NULL if the ranks are balanced */
	double margin_ns;	 /* a lead below this is noise, or too small to matter */
	double mpi_share;	 /* of the ranks' CPU time, without MPI's start-up */
	bool is_too_short;	 /* noise would hide even a large imbalance */
	struct top_excess calls; /* that the others waited in; or all ranks, if they are balanced */

	/* The rest is about the slow rank. */
	enum slowness slowness;
	struct top_excess causes; /* functions, GPU operations or rings */
	double lead_ns;		  /* over the others' average */
	double saving;		  /* the share of the world's time that evening out saves at most */
	guint as_slow_count;	  /* other ranks that cannot be told from it */
	guint waiting_count;	  /* 0 if no waiting was seen */
	const struct rank *first_waiting;
	double min_wait_ns, mean_wait_ns, max_wait_ns;
};

/* An array of struct verdict, one for each world of two ranks or more, the costliest first. */
GArray *verdicts_of(const struct profile *profile);
