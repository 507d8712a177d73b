#include "output/headline.h"

#include <inttypes.h>
#include <string.h>

#include "output/layout.h"
#include "output/units.h"

static const char *command_of(const struct profile *profile, const struct rank *rank)
{
	if (rank)
		return rank->application->command;

	const struct member *first =
		profile->ranked_count ? profile_rank_at(profile, 0)->application : NULL;

	for (guint i = 1; i < profile->ranked_count && first && profile->command; i++)
		if (profile_rank_at(profile, i)->application->name != first->name)
			first = NULL;
	return first ? first->command : profile->command ?: UNKNOWN_NAME;
}

char *headline_command(const struct profile *profile, const struct rank *rank, size_t width)
{
	const char *command = command_of(profile, rank);
	const char *slash = memrchr(command, '/', strcspn(command, " "));

	/* The program's directory is the first thing to go. */
	return text_abridge(slash && text_width(command) > width ? slash + 1 : command, width);
}

static void append_ranks(GString *text, const struct profile *profile)
{
	guint worlds = 1;

	for (guint i = 1; i < profile->ranked_count; i++)
		worlds += !in_same_world(profile_rank_at(profile, i - 1),
					 profile_rank_at(profile, i));

	int64_t size = profile_rank_at(profile, 0)->world_size;

	if (worlds == 1 && size > profile->ranked_count)
		g_string_append_printf(text, "%s of %s ranks",
				       format_count(profile->ranked_count).text,
				       format_count(size).text);
	else
		g_string_append(text, format_counted(profile->ranked_count, "rank", "ranks").text);
	if (worlds > 1)
		g_string_append_printf(text, " in %u worlds", worlds);
}

static guint count_nodes(const struct profile *profile)
{
	g_autoptr(GHashTable) nodes = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < (profile->ranked_count ?: profile->ranks->len); i++)
		g_hash_table_add(nodes, (void *)profile_rank_at(profile, i)->application->node);
	return g_hash_table_size(nodes) ?: profile->nodes->len;
}

char *headline_scope(const struct profile *profile, const struct rank *rank)
{
	GString *text = g_string_new(NULL);

	if (rank) {
		g_string_append_printf(text, "rank %" PRId64 " on %s", rank->number,
				       rank->application->node->host);
	} else {
		if (profile->ranked_count)
			append_ranks(text, profile);
		else
			g_string_append(
				text,
				format_counted(profile->ranks->len, "process", "processes").text);
		g_string_append_printf(text, " on %s",
				       format_counted(count_nodes(profile), "node", "nodes").text);
	}
	g_string_append_printf(text, SEPARATOR "%s", format_time(profile->duration_ns).text);
	return g_string_free(text, false);
}

char *headline_quality(const struct profile *profile, const struct rank *rank)
{
	uint64_t samples = rank ? rank->samples : profile->samples;
	uint64_t cut = rank ? rank->cut_samples : profile->cut_samples;
	GString *text = g_string_new(format_counted(samples, "sample", "samples").text);

	g_string_append_printf(
		text, ", %s lost",
		format_count(rank ? rank->lost_samples : profile->lost_samples).text);
	if (samples)
		g_string_append_printf(text, ", %s complete stacks",
				       format_share((double)(samples - cut) / samples).text);
	return g_string_free(text, false);
}

const struct node *headline_interruption(const struct profile *profile)
{
	for (guint i = 0; i < profile->nodes->len; i++) {
		const struct node *node = profile->nodes->pdata[i];

		if (node->interruption)
			return node;
	}
	return NULL;
}
