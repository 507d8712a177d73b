/* selection.h - which part of which run to read, and why nothing matched if that is so. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "analyze/profile.h"
#include "base/error.h"

/* NULL selects everything, but for run, where it selects the latest. */
struct selection {
	const char *run, *job, *world;
	const char *user;	    /* a name or a uid */
	GArray *ranks;		    /* of struct rank_range */
	int64_t since_ns, until_ns; /* real; 0 if not given */
	bool keeps_stores;	    /* so that their records can be read afterwards */
	bool is_overview;	    /* for the summary and the graphs, which need no source lines */
};

/* Applies a selection to the processes of one run, and remembers what it was offered. */
struct selector;

struct selector *selector_new(const struct selection *selection);
void selector_free(struct selector *selector);

/* world must be a profile's own text, or NULL. rank is negative if there is none. */
bool selector_accepts(struct selector *selector, const struct job *job, const char *world,
		      int64_t rank);

/* The wanted user, if some of their processes were turned down before a later node named them. */
const struct user *selector_missed_user(const struct selector *selector);

/* -ESRCH if the run has no such job, user or world, -ENOENT if it has no such rank. */
int selector_check(struct selector *selector, const char *run, struct error *err);

/* For g_free(): the distinct texts in order with commas between them, abridged if they are many. */
char *list_choices(GPtrArray *texts);

/* For g_free(): "from ... to ...", with the zone; NULL if neither time is given. */
char *selection_format_span(int64_t since_ns, int64_t until_ns);
