#include "collect/catalog.h"

#include <glib.h>
#include <inttypes.h>

#include "base/id_map.h"
#include "store/causes.h"

struct catalog {
	struct store_writer *store;
	/* Ids by a text that says all that tells one row from another. */
	GHashTable *modules, *functions, *source_files, *gpu_locations;
	struct id_map locations_by_function, roots, callees, cuts_in_ranges;
	uint32_t last_module, last_function, last_source_file, last_location, last_stack;
};

static GHashTable *new_index(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

struct catalog *catalog_new(struct store_writer *store)
{
	struct catalog *catalog = g_new0(struct catalog, 1);

	catalog->store = store;
	catalog->modules = new_index();
	catalog->functions = new_index();
	catalog->source_files = new_index();
	catalog->gpu_locations = new_index();
	return catalog;
}

void catalog_free(struct catalog *catalog)
{
	if (!catalog)
		return;
	g_hash_table_unref(catalog->modules);
	g_hash_table_unref(catalog->functions);
	g_hash_table_unref(catalog->source_files);
	g_hash_table_unref(catalog->gpu_locations);
	id_map_release(&catalog->locations_by_function);
	id_map_release(&catalog->roots);
	id_map_release(&catalog->callees);
	id_map_release(&catalog->cuts_in_ranges);
	g_free(catalog);
}

struct kept_table {
	const struct row_cache *rows;
	enum table_id table;
};

static bool is_kept(uint32_t id, void *context)
{
	const struct kept_table *kept = context;

	return row_cache_find(kept->rows, kept->table, id);
}

static gboolean is_gone(void *key G_GNUC_UNUSED, void *id, void *context)
{
	return !is_kept(GPOINTER_TO_UINT(id), context);
}

void catalog_sweep(struct catalog *catalog, const struct row_cache *rows)
{
	struct kept_table locations = { rows, TABLE_LOCATIONS }, stacks = { rows, TABLE_STACKS };

	g_hash_table_foreach_remove(catalog->modules, is_gone,
				    &(struct kept_table){ rows, TABLE_MODULES });
	g_hash_table_foreach_remove(catalog->functions, is_gone,
				    &(struct kept_table){ rows, TABLE_FUNCTIONS });
	g_hash_table_foreach_remove(catalog->source_files, is_gone,
				    &(struct kept_table){ rows, TABLE_SOURCE_FILES });
	g_hash_table_foreach_remove(catalog->gpu_locations, is_gone, &locations);
	id_map_filter(&catalog->locations_by_function, is_kept, &locations);
	id_map_filter(&catalog->roots, is_kept, &stacks);
	id_map_filter(&catalog->callees, is_kept, &stacks);
	id_map_filter(&catalog->cuts_in_ranges, is_kept, &stacks);
}

/* Takes key. Returns true if it is new, and then its id is the one after *last. */
static bool intern(GHashTable *index, char *key, uint32_t *last, uint32_t *id)
{
	*id = GPOINTER_TO_UINT(g_hash_table_lookup(index, key));
	if (*id) {
		g_free(key);
		return false;
	}
	*id = ++*last;
	g_hash_table_insert(index, key, GUINT_TO_POINTER(*id));
	return true;
}

uint32_t catalog_new_module(struct catalog *catalog)
{
	return ++catalog->last_module;
}

uint32_t catalog_module(struct catalog *catalog, const char *kind, const char *name)
{
	uint32_t id;

	if (intern(catalog->modules, g_strjoin(" ", kind, name, NULL), &catalog->last_module, &id))
		store_put_module(catalog->store,
				 &(struct module_row){ .id = id, .kind = kind, .path = name });
	return id;
}

uint32_t catalog_function(struct catalog *catalog, uint32_t module, const char *name, bool is_mpi)
{
	char *key = g_strdup_printf("%u %d %s", module, is_mpi, name);
	uint32_t id;

	if (intern(catalog->functions, key, &catalog->last_function, &id))
		store_put_function(catalog->store,
				   &(struct function_row){ id, module, name, is_mpi });
	return id;
}

uint32_t catalog_source_file(struct catalog *catalog, const char *path)
{
	uint32_t id;

	if (intern(catalog->source_files, g_strdup(path), &catalog->last_source_file, &id))
		store_put_source_file(catalog->store, &(struct source_file_row){ id, path });
	return id;
}

uint32_t catalog_new_location(struct catalog *catalog, uint32_t module, int64_t file_offset,
			      uint32_t function)
{
	uint32_t id = ++catalog->last_location;

	store_put_location(catalog->store,
			   &(struct location_row){ id, module, file_offset, function });
	return id;
}

uint32_t catalog_named_location(struct catalog *catalog, uint32_t module, const char *name)
{
	uint32_t function = catalog_function(catalog, module, name, false);
	uint32_t id = id_map_find(&catalog->locations_by_function, function);

	if (!id) {
		id = catalog_new_location(catalog, module, STORE_NONE, function);
		id_map_add(&catalog->locations_by_function, function, id);
	}
	return id;
}

static const char *or_empty(const char *text)
{
	return text ? text : "";
}

uint32_t catalog_gpu_location(struct catalog *catalog, const char *runtime, const char *name,
			      const struct gpu_operation_row *operation)
{
	uint32_t module = catalog_module(catalog, "gpu", runtime);
	uint32_t function = catalog_function(catalog, module, name, false);
	g_autofree char *numbers = g_strdup_printf(
		"%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64
		",%" PRId64,
		operation->queue, operation->wave_size, operation->vector_registers,
		operation->accumulation_registers, operation->scalar_registers,
		operation->lds_bytes, operation->scratch_bytes, operation->occupancy_pct);
	/* The device comes last: it alone may hold spaces. */
	char *key = g_strdup_printf(
		"%u %s %s %s %s %s %s %s %s", function, numbers, or_empty(operation->direction),
		or_empty(operation->global_items), or_empty(operation->group_items),
		or_empty(operation->range_items), or_empty(operation->timing),
		or_empty(operation->address), or_empty(operation->device));
	struct gpu_operation_row row = *operation;
	uint32_t id;

	if (intern(catalog->gpu_locations, key, &catalog->last_location, &id)) {
		row.location = id;
		store_put_location(catalog->store,
				   &(struct location_row){ id, module, STORE_NONE, function });
		store_put_gpu_operation(catalog->store, &row);
	}
	return id;
}

static uint32_t add_stack(struct catalog *catalog, struct id_map *index, uint64_t key,
			  struct stack_row row)
{
	row.id = ++catalog->last_stack;
	store_put_stack(catalog->store, &row);
	id_map_add(index, key, row.id);
	return row.id;
}

uint32_t catalog_root(struct catalog *catalog, enum stack_end end, uint32_t location)
{
	const struct cause *cut = cut_cause(end);
	uint64_t key = (uint64_t)(cut ? end : STACK_COMPLETE) << 32 | location;
	uint32_t id = id_map_find(&catalog->roots, key);

	if (id)
		return id;
	return add_stack(catalog, &catalog->roots, key,
			 (struct stack_row){ .location = location, .cut = cut ? cut->name : NULL });
}

uint32_t catalog_root_in(struct catalog *catalog, uint32_t range, enum stack_end end,
			 uint32_t location)
{
	const struct cause *cut = cut_cause(end);

	if (!range)
		return catalog_root(catalog, end, location);
	if (!cut)
		return catalog_callee(catalog, range, location);

	/* The root that it would be outside any range stands for the cause and the location. */
	uint64_t key = (uint64_t)range << 32 | catalog_root(catalog, end, location);

	return id_map_find(&catalog->cuts_in_ranges, key)
		       ?: add_stack(catalog, &catalog->cuts_in_ranges, key,
				    (struct stack_row){ .parent = range,
							.location = location,
							.cut = cut->name });
}

uint32_t catalog_callee(struct catalog *catalog, uint32_t stack, uint32_t location)
{
	uint64_t key = (uint64_t)stack << 32 | location;
	uint32_t id = id_map_find(&catalog->callees, key);

	if (id)
		return id;
	return add_stack(catalog, &catalog->callees, key,
			 (struct stack_row){ .parent = stack, .location = location });
}
