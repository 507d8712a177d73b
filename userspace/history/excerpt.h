/*
 * excerpt.h - make one store out of the chosen part of a host's stores.
 *
 * It joins windows, cuts out a span, a job or a user, and sums records up. So it is what thins the
 * history, fills the spool and answers users. It holds nothing that its processes do not refer to,
 * and its times are real ones, since its sources may be from several boots.
 */
#pragma once

#include "store/reader.h"

#define FOREVER INT64_MAX

struct excerpt_order {
	int64_t since_ns, until_ns; /* real; 0 and FOREVER for all */
	const char *job;	    /* printable; NULL for any */
	int64_t uid;		    /* or ANY_USER */
	bool hides_private;    /* what the user's processes did as another, or with privileges */
	bool is_exact;	       /* else the span grows to the whole steps of summed-up stores */
	bool is_thinning;      /* which drops short processes that were never sampled */
	int64_t resolution_ns; /* to sum records over; 0 keeps them */
	int64_t horizon_ns;    /* the history goes on until then, beyond the files; or 0 */
	int64_t handover_ns;   /* from then on, only a store in memory counts; or 0 */
	const char *suffix;    /* of its run's id */
	size_t max_bytes;      /* 0 for any size */
};

/* For about this much time, a resolution that keeps an excerpt quick to make and to read. */
int64_t excerpt_resolution_for(int64_t span_ns);

struct excerpt {
	struct store_file *file; /* in memory; for store_file_free() */
	int64_t start_ns, end_ns;
};

/*
 * files are struct store_file, in the order of their runs. A damaged one among several becomes a
 * note. -ESRCH if no process is chosen, and -EFBIG past max_bytes.
 */
int excerpt_make(const GPtrArray *files, const struct excerpt_order *order, struct excerpt *excerpt,
		 struct error *err);
