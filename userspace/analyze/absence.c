#include "analyze/absence.h"

#include <string.h>

#include "analyze/host_list.h"
#include "analyze/rank_list.h"

/* One side may have the domain, and the other not. An address has none. */
static char *short_name(const char *host)
{
	return g_ascii_strdown(host,
			       g_hostname_is_ip_address(host) ? -1 : (gssize)strcspn(host, "."));
}

/* Adds those that are new to listed. */
static void add_list(struct absent_nodes *absent, const char *list, GHashTable *listed,
		     GHashTable *stored)
{
	g_autoptr(GPtrArray) hosts = host_list_expand(list);

	for (guint i = 0; hosts && i < hosts->len; i++) {
		char *name = short_name(hosts->pdata[i]);

		if (g_hash_table_add(listed, name) && !g_hash_table_contains(stored, name))
			g_ptr_array_add(absent->hosts, g_strdup(hosts->pdata[i]));
	}
}

void absent_nodes_find(const struct profile *profile, struct absent_nodes *absent)
{
	g_autoptr(GHashTable) stored = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) listed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) lists = g_hash_table_new(NULL, NULL);

	*absent = (struct absent_nodes){ .hosts = g_ptr_array_new_with_free_func(g_free) };
	for (guint i = 0; i < profile->stored_hosts->len; i++)
		g_hash_table_add(stored, short_name(profile->stored_hosts->pdata[i]));
	for (guint i = 0; i < profile->nodes->len && !profile->is_history; i++) {
		const char *list = ((const struct node *)profile->nodes->pdata[i])->peers;

		if (list && absent->listed < HOST_LIST_MAX_HOSTS &&
		    g_hash_table_add(lists, (void *)list))
			add_list(absent, list, listed, stored);
		absent->listed = g_hash_table_size(listed);
	}
	/* Slurm may know a node by another name than its own, so each store stands for one. */
	absent->count = absent->listed - MIN(absent->listed, profile->stored_hosts->len);
}

void absent_nodes_release(struct absent_nodes *absent)
{
	g_clear_pointer(&absent->hosts, g_ptr_array_unref);
}

static int compare_numbers(const void *a, const void *b)
{
	return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

GArray *absent_ranks_of(const struct world_entry *world)
{
	GArray *absent = g_array_new(false, false, sizeof(struct rank_range));
	g_autoptr(GArray) seen = g_array_copy(world->numbers);
	int64_t next = 0;

	g_array_sort(seen, compare_numbers);
	for (guint i = 0; i <= seen->len && next < world->size; i++) {
		int64_t number = i < seen->len ? g_array_index(seen, int64_t, i) : world->size;
		struct rank_range range = { next, MIN(number, world->size) - 1 };

		if (range.first <= range.last)
			g_array_append_val(absent, range);
		next = MIN(number, world->size - 1) + 1;
	}
	return absent;
}
