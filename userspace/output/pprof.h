/* pprof.h - a profile in pprof's format, gzipped, with each sample labelled by its job and rank. */
#pragma once

#include "output/tree_formats.h"

/* A file_filler for a struct tree_view. It has every metric, and the view's is the default. */
void pprof_write(const void *subject, FILE *out);

/* CPU time alone, and only such labels as a server of many nodes' profiles can bear. */
GBytes *pprof_for_push(const struct profile *profile);
