/* merge.h - add the selected part of one node's rows to a profile. Whatever the rows, it succeeds.
 */
#pragma once

#include "analyze/node_rows.h"
#include "analyze/profile.h"
#include "analyze/selection.h"

/* host is for a store that does not name its own. */
void profile_merge(struct profile *profile, const struct node_rows *rows, const char *host,
		   struct selector *selector);
