#include "collect/probe_lists.h"

#include <glib.h>

/* In one process: lists, and distinct launches in all of them. */
#define LISTS_MAX 16384
#define ENTRIES_MAX 65536

struct entry {
	char *name, *global_items, *group_items;
	uint32_t count, counted; /* of the launches in the list, and of those ahead of time */
};

struct list {
	struct probe_lists *owner;
	enum {
		LIST_OF_UNKNOWN_KIND,
		LIST_IMMEDIATE,
		LIST_REGULAR,
	} kind;
	bool is_whole; /* it has been watched since it was empty */
	GHashTable *entries;
};

struct probe_lists {
	GHashTable *by_handle;
	size_t entry_count;
};

static void free_entry(void *data)
{
	struct entry *entry = data;

	g_free(entry->name);
	g_free(entry->global_items);
	g_free(entry->group_items);
	g_free(entry);
}

static void empty(struct list *list)
{
	list->owner->entry_count -= g_hash_table_size(list->entries);
	g_hash_table_remove_all(list->entries);
	list->is_whole = true;
}

static void free_list(void *data)
{
	struct list *list = data;

	empty(list);
	g_hash_table_unref(list->entries);
	g_free(list);
}

struct probe_lists *probe_lists_new(void)
{
	struct probe_lists *lists = g_new0(struct probe_lists, 1);

	lists->by_handle = g_hash_table_new_full(NULL, NULL, NULL, free_list);
	return lists;
}

void probe_lists_free(struct probe_lists *lists)
{
	g_hash_table_unref(lists->by_handle);
	g_free(lists);
}

void probe_lists_forget_all(struct probe_lists *lists)
{
	g_hash_table_remove_all(lists->by_handle);
}

static struct list *list_of(struct probe_lists *lists, uint64_t handle)
{
	struct list *list = g_hash_table_lookup(lists->by_handle, GSIZE_TO_POINTER(handle));

	if (list)
		return list;
	if (g_hash_table_size(lists->by_handle) >= LISTS_MAX)
		probe_lists_forget_all(lists);
	list = g_new0(struct list, 1);
	list->owner = lists;
	list->entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_entry);
	g_hash_table_insert(lists->by_handle, GSIZE_TO_POINTER(handle), list);
	return list;
}

void probe_lists_create(struct probe_lists *lists, uint64_t handle, bool is_immediate)
{
	struct list *list = list_of(lists, handle);

	empty(list);
	list->kind = is_immediate ? LIST_IMMEDIATE : LIST_REGULAR;
}

void probe_lists_reset(struct probe_lists *lists, uint64_t handle)
{
	empty(list_of(lists, handle));
}

void probe_lists_destroy(struct probe_lists *lists, uint64_t handle)
{
	g_hash_table_remove(lists->by_handle, GSIZE_TO_POINTER(handle));
}

/* NULL if there is no room. */
static struct entry *entry_of(struct list *list, const struct launch_text *text)
{
	g_autofree char *key =
		g_strjoin(" ", text->global_items ?: "", text->group_items ?: "", text->name, NULL);
	struct entry *entry = g_hash_table_lookup(list->entries, key);

	if (entry || list->owner->entry_count >= ENTRIES_MAX)
		return entry;
	entry = g_new(struct entry, 1);
	*entry = (struct entry){ g_strdup(text->name), g_strdup(text->global_items),
				 g_strdup(text->group_items), 0, 0 };
	g_hash_table_insert(list->entries, g_steal_pointer(&key), entry);
	list->owner->entry_count++;
	return entry;
}

bool probe_lists_append(struct probe_lists *lists, uint64_t handle, const struct launch_text *text)
{
	struct list *list = list_of(lists, handle);
	bool counts_now = list->kind != LIST_REGULAR;

	if (list->kind == LIST_IMMEDIATE)
		return true;

	struct entry *entry = entry_of(list, text);

	if (entry && entry->count < UINT32_MAX) {
		entry->count++;
		entry->counted += counts_now;
	} else {
		list->is_whole = false;
	}
	return counts_now;
}

bool probe_lists_execute(struct probe_lists *lists, uint64_t handle, launch_counter *counter,
			 void *context)
{
	struct list *list = list_of(lists, handle);
	GHashTableIter each;
	struct entry *entry;

	list->kind = LIST_REGULAR;
	g_hash_table_iter_init(&each, list->entries);
	while (g_hash_table_iter_next(&each, NULL, (void **)&entry)) {
		struct launch_text text = { entry->name, entry->global_items, entry->group_items };

		if (entry->count > entry->counted)
			counter(context, &text, entry->count - entry->counted);
		entry->counted = 0;
	}
	return list->is_whole;
}
