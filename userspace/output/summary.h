/* summary.h - a page that answers before it lists. The caller checks the stream for errors. */
#pragma once

#include <stdio.h>

#include "analyze/profile.h"

void summary_write(const struct profile *profile, FILE *out);

/* Its parts, in order. Each starts with an empty line if it prints anything. */
void summary_write_kills(const struct profile *profile, FILE *out);
void summary_write_jobs(const struct profile *profile, FILE *out);
void summary_write_verdicts(const struct profile *profile, const GArray *verdicts, FILE *out);
void summary_write_gpu_answers(const struct profile *profile, FILE *out);
void summary_write_ranks(const struct profile *profile, const GArray *verdicts, FILE *out);
void summary_write_groups(const struct profile *profile, FILE *out);
void summary_write_idle_ranks(const struct profile *profile, FILE *out);
void summary_write_functions(const struct profile *profile, FILE *out);
void summary_write_gpu(const struct profile *profile, FILE *out);
void summary_write_sycl(const struct profile *profile, FILE *out);
void summary_write_memory(const struct profile *profile, FILE *out);
void summary_write_devices(const struct profile *profile, FILE *out);
void summary_write_caveats(const struct profile *profile, FILE *out);

/* CPU time that the way of sampling could not see. */
double summary_unsampled_ns(const struct profile *profile);
#define NOTABLE_UNSAMPLED_NS 100e6

/* The heading of a column of GPU time, which says who measured it. */
const char *gpu_time_heading(const struct profile *profile);

/* Adds a sentence, for g_free(), on each kind of device that is held with its kernels unseen. */
void summary_add_unseen_kernels(GPtrArray *caveats, const struct profile *profile);

/* Likewise, on each world that lacks ranks. */
void summary_add_absent_ranks(GPtrArray *caveats, const struct profile *profile);

/* For g_free(): which of the run's nodes have no store; NULL if none is known of. */
char *summary_absent_nodes(const struct profile *profile);

/* For g_free(): which run this is and how to see the others; NULL if there are none. */
char *summary_other_runs(const struct profile *profile);
