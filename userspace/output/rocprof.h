/* rocprof.h - a folder for each rank, with the CSV files of AMD's rocprof and rocprofv3. */
#pragma once

#include "analyze/profile.h"
#include "base/error.h"

/*
 * The profile must have been loaded with keeps_stores. left_out gets the number of launches that
 * no device timed, which these formats have no way to show.
 */
int rocprof_write(struct profile *profile, const char *directory, uint64_t *left_out,
		  struct error *err);
