/* lookup.h - find a selection's history for a reader: in the spool, and with the local daemon. */
#pragma once

#include "analyze/selection.h"

/* As profile_load(). config_path may be NULL. */
int lookup_load(const char *config_path, const struct selection *selection, GPtrArray *warnings,
		struct profile **profile, struct error *err);
