/* load.h - find the stores of one run and read them into a profile. */
#pragma once

#include "analyze/profile.h"
#include "analyze/selection.h"
#include "base/error.h"

/*
 * paths ends with NULL. Unless the selection names a run, takes the latest that can be read and
 * has the selected job, user and world. Even on failure, warnings gets a text for g_free() about
 * each store that could not be read, but for the one that err is about.
 */
int profile_load(const char *const *paths, const struct selection *selection, GPtrArray *warnings,
		 struct profile **profile, struct error *err);

/* Likewise, of struct store_file, which it sorts. One in memory takes over at handover_ns. */
int profile_load_files(GPtrArray *files, int64_t handover_ns, const struct selection *selection,
		       GPtrArray *warnings, struct profile **profile, struct error *err);

/* -ESRCH: place has nothing of the selection. */
int fail_to_find(struct error *err, const struct selection *selection, const char *place);
