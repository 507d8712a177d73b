/* summary_absence.c - the nodes and ranks that the figures lack, and how to get them. */
#include <string.h>

#include "analyze/absence.h"
#include "analyze/host_list.h"
#include "analyze/rank_list.h"
#include "base/cleanup.h"
#include "output/headline.h"
#include "output/layout.h"
#include "output/summary.h"
#include "output/units.h"

#define MAX_RANGES 8

#define WHY_NO_STORE                                                                           \
	"A node has no store if it failed to record or does not share the directory, or if a " \
	"copy or a merge left it out"
#define RECORD_INSIDE                                                                         \
	"put 'rankflame record' inside the launcher, with a directory that all nodes share: " \
	"%s rankflame record -o DIR -- ./app"

char *summary_absent_nodes(const struct profile *profile)
{
	cleanup(absent_nodes_release) struct absent_nodes absent;

	absent_nodes_find(profile, &absent);
	if (!absent.count)
		return NULL;

	g_autofree char *hosts = host_list_format(absent.hosts, MAX_RANGES);

	return g_strdup_printf("%s of the run's %s nodes %s missing%s %s. " WHY_NO_STORE,
			       format_count(absent.count).text, format_count(absent.listed).text,
			       absent.count == 1 ? "is" : "are",
			       absent.count == absent.hosts->len ? ":" : ", among", hosts);
}

static char *advice_for(const struct profile *profile, const struct job *job, const char *them)
{
	if (profile->is_attached)
		return g_strdup_printf(
			": an attach sees only its own node, and there only what it was pointed "
			"at. "
			"To include %s, attach to the whole job on each of its nodes, with "
			"'rankflame record --job %s -o DIR'.",
			them, job->id ?: "ID");
	if (job->launcher)
		return g_strdup_printf(": around a launcher, record sees only what starts below it "
				       "on its own node. To include %s, " RECORD_INSIDE,
				       them, job->launcher);
	return g_strdup_printf(": no store here has %s. " WHY_NO_STORE ".", them);
}

static char *describe_world(const struct profile *profile, const struct rank *first,
			    bool lacks_stores)
{
	const struct world_entry *world = profile_world(profile, first->job, first->world);
	g_autoptr(GArray) absent = absent_ranks_of(world);

	if (!absent->len)
		return NULL;

	const struct rank_range *range = &g_array_index(absent, struct rank_range, 0);
	bool is_one = absent->len == 1 && range->first == range->last;
	g_autofree char *numbers = rank_list_format(absent, MAX_RANGES);
	g_autofree char *name = headline_world(profile, first);
	g_autofree char *advice = lacks_stores
					  ? g_strdup(", since stores are missing.")
					  : advice_for(profile, first->job, is_one ? "it" : "them");

	return g_strdup_printf("%s %s of %s%s%s %s out of sight%s", is_one ? "Rank" : "Ranks",
			       numbers, format_count(world->size).text, name ? " in " : "",
			       name ?: "", is_one ? "was" : "were", advice);
}

/* Slurm's own daemon starts them, so not even those of this node are the launcher's descendants. */
static void add_bare_launchers(GPtrArray *caveats, const struct profile *profile)
{
	for (guint i = 0; i < profile->jobs->len && !profile->is_attached; i++) {
		const struct job *job = profile->jobs->pdata[i];

		if (job->launcher && !job->world_count)
			g_ptr_array_add(caveats,
					g_strdup_printf("No rank that %s started was in sight: "
							"around a launcher, record sees only what "
							"starts below it on its own node. To "
							"include them, " RECORD_INSIDE,
							job->launcher, job->launcher));
	}
}

void summary_add_absent_ranks(GPtrArray *caveats, const struct profile *profile)
{
	/* A span of time leaves out the ranks that did not live in it. */
	if (profile->has_chosen_ranks || profile->is_history || profile->since_ns ||
	    profile->until_ns)
		return;

	g_autofree char *nodes = summary_absent_nodes(profile);

	for (guint i = 0; i < profile->ranked_count; i++) {
		const struct rank *rank = profile_rank_at(profile, i);
		char *text = i && in_same_world(profile_rank_at(profile, i - 1), rank)
				     ? NULL
				     : describe_world(profile, rank,
						      nodes || profile->unread_stores ||
							      profile->unread_merges);

		if (text)
			g_ptr_array_add(caveats, text);
	}
	add_bare_launchers(caveats, profile);
}
