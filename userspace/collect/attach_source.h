/* attach_source.h - the processes that run already, and those that enter the scope with no event.
 */
#pragma once

#include "base/error.h"
#include "collect/source.h"
#include "process/scope.h"

/* scope must outlive it. */
struct source *attach_source_open(struct recording *recording, const struct scope *scope,
				  struct source *lifecycle);

/* Makes the next round look for members, whether or not that is due. */
void attach_source_ask_to_search(struct source *base);

/* How many the last search took up. They are among the processes after the next round. */
unsigned int attach_source_newcomers(const struct source *base);

/* A negative errno if a search has failed. */
int attach_source_trouble(const struct source *base, struct error *err);
