#include "history/row_cache.h"

#include <glib.h>
#include <string.h>

struct entry {
	struct entry *details; /* a location's source lines or GPU operation, as a list */
	uint32_t sent_to[2];   /* serials, by their last bit */
	uint16_t table;
	bool is_used;
	int64_t row[];
};

struct row_cache {
	GHashTable *tables[TABLE_COUNT];
	int64_t highest_id;
};

static const enum table_id standing_tables[] = { TABLE_NODE, TABLE_USERS, TABLE_DEVICES };
static const enum table_id swept_tables[] = { TABLE_PROCESSES, TABLE_THREADS,	TABLE_MODULES,
					      TABLE_FUNCTIONS, TABLE_LOCATIONS, TABLE_SOURCE_FILES,
					      TABLE_STACKS };

static bool is_among(enum table_id table, const enum table_id *tables, size_t count)
{
	while (count && tables[count - 1] != table)
		count--;
	return count;
}

static bool is_detail(enum table_id table)
{
	return table == TABLE_SOURCE_LINES || table == TABLE_GPU_OPERATIONS;
}

bool row_cache_takes(enum table_id table)
{
	return is_detail(table) || is_among(table, swept_tables, G_N_ELEMENTS(swept_tables)) ||
	       is_among(table, standing_tables, G_N_ELEMENTS(standing_tables));
}

static struct entry *entry_new(enum table_id table, const void *row)
{
	size_t size = schema_row_size(&store_tables[table]);
	struct entry *entry = g_malloc0(sizeof(*entry) + size);

	entry->table = table;
	memcpy(entry->row, row, size);
	for_each_column (column, table)
		if (column->type == COLUMN_TEXT)
			*schema_text(column, entry->row) = g_strdup(*schema_text(column, row));
	return entry;
}

static void entry_free(void *data)
{
	for (struct entry *entry = data, *next; entry; entry = next) {
		next = entry->details;
		for_each_column (column, entry->table)
			if (column->type == COLUMN_TEXT)
				g_free((char *)*schema_text(column, entry->row));
		g_free(entry);
	}
}

struct row_cache *row_cache_new(void)
{
	struct row_cache *cache = g_new0(struct row_cache, 1);

	for (enum table_id table = 0; table < TABLE_COUNT; table++)
		cache->tables[table] = g_hash_table_new_full(NULL, NULL, NULL, entry_free);
	return cache;
}

void row_cache_free(struct row_cache *cache)
{
	for (enum table_id table = 0; table < TABLE_COUNT; table++)
		g_hash_table_unref(cache->tables[table]);
	g_free(cache);
}

static struct entry *find(const struct row_cache *cache, enum table_id table, int64_t id)
{
	return g_hash_table_lookup(cache->tables[table], GSIZE_TO_POINTER(id));
}

const void *row_cache_find(const struct row_cache *cache, enum table_id table, int64_t id)
{
	const struct entry *entry = find(cache, table, id);

	return entry ? entry->row : NULL;
}

static bool was_sent(const struct entry *entry, const struct row_target *target)
{
	return entry->sent_to[target->serial % 2] == target->serial;
}

/* Not a process's parent: a script that starts its successor would keep all that came before. */
static bool is_followed(enum table_id table, const struct schema_column *column)
{
	return column->refers_to != NO_TABLE && table != TABLE_PROCESSES;
}

void row_cache_send_referred(struct row_cache *cache, enum table_id table, const void *row,
			     const struct row_target *target)
{
	for_each_column (column, table)
		if (is_followed(table, column))
			row_cache_send(cache, column->refers_to, *schema_integer(column, row),
				       target);
}

static void send_alone(struct row_cache *cache, const struct entry *entry,
		       const struct row_target *target)
{
	row_cache_send_referred(cache, entry->table, entry->row, target);
	store_put_row(target->writer, entry->table, entry->row);
}

void row_cache_send(struct row_cache *cache, enum table_id table, int64_t id,
		    const struct row_target *target)
{
	struct entry *entry = find(cache, table, id);

	if (!entry)
		return;
	entry->is_used = true;
	if (!target->writer || was_sent(entry, target))
		return;
	entry->sent_to[target->serial % 2] = target->serial;
	for (; entry; entry = entry->details)
		send_alone(cache, entry, target);
}

void row_cache_send_standing(struct row_cache *cache, const struct row_target *target)
{
	for (size_t i = 0; i < G_N_ELEMENTS(standing_tables); i++) {
		g_autoptr(GList) ids = g_hash_table_get_keys(cache->tables[standing_tables[i]]);

		for (GList *link = ids; link; link = link->next)
			row_cache_send(cache, standing_tables[i], GPOINTER_TO_SIZE(link->data),
				       target);
	}
}

/* Returns the entry that decides where the new one is sent, or NULL if it was dropped. */
static struct entry *insert(struct row_cache *cache, struct entry *entry, int64_t id)
{
	struct entry *old =
		find(cache, is_detail(entry->table) ? TABLE_LOCATIONS : entry->table, id);

	if (is_detail(entry->table) && !old) {
		entry_free(entry);
		return NULL;
	}
	if (old)
		entry->details = g_steal_pointer(&old->details);
	if (is_detail(entry->table)) {
		old->details = entry;
		return old;
	}
	if (old)
		memcpy(entry->sent_to, old->sent_to, sizeof(entry->sent_to));
	g_hash_table_insert(cache->tables[entry->table], GSIZE_TO_POINTER(id), entry);
	return entry;
}

void row_cache_put(struct row_cache *cache, enum table_id table, const void *row,
		   const struct row_target targets[2])
{
	struct entry *entry = entry_new(table, row);
	int64_t id = table == TABLE_NODE ? 0 : entry->row[0];
	struct entry *owner = insert(cache, entry, id);

	if (!owner)
		return;
	owner->is_used = true;
	for (int i = 0; i < 2; i++)
		if (targets[i].writer && was_sent(owner, &targets[i]))
			send_alone(cache, entry, &targets[i]);
	if (is_among(table, standing_tables, G_N_ELEMENTS(standing_tables)))
		row_cache_send(cache, table, id, &targets[0]);
	else
		cache->highest_id = MAX(cache->highest_id, id);
}

void row_cache_keep(struct row_cache *cache, enum table_id table, int64_t id)
{
	row_cache_send(cache, table, id, &(struct row_target){ 0 });
}

static void keep_referred(struct row_cache *cache, const struct entry *entry)
{
	for (; entry; entry = entry->details) {
		for_each_column (column, entry->table) {
			if (!is_followed(entry->table, column))
				continue;

			struct entry *referred =
				find(cache, column->refers_to, *schema_integer(column, entry->row));

			if (referred && !referred->is_used) {
				referred->is_used = true;
				keep_referred(cache, referred);
			}
		}
	}
}

static void keep_referred_if_used(void *id G_GNUC_UNUSED, void *entry, void *cache)
{
	if (((struct entry *)entry)->is_used)
		keep_referred(cache, entry);
}

static gboolean is_unused(void *id G_GNUC_UNUSED, void *data, void *unused G_GNUC_UNUSED)
{
	struct entry *entry = data;
	bool was_used = entry->is_used;

	entry->is_used = false;
	return !was_used;
}

void row_cache_sweep(struct row_cache *cache)
{
	for (size_t i = 0; i < G_N_ELEMENTS(swept_tables); i++)
		g_hash_table_foreach(cache->tables[swept_tables[i]], keep_referred_if_used, cache);
	for (size_t i = 0; i < G_N_ELEMENTS(swept_tables); i++)
		g_hash_table_foreach_remove(cache->tables[swept_tables[i]], is_unused, NULL);
}

bool row_cache_is_worn(const struct row_cache *cache)
{
	return cache->highest_id > INT32_MAX;
}
