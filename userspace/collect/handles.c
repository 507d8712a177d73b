#include "collect/handles.h"

#include <glib.h>

#include "base/text.h"

#define HANDLES_MAX 16384

/* Objects that are derived from one another share it, so one answer names them all. */
struct name {
	char *text;
};

struct object {
	uint64_t references;
	struct name *name;
	uint32_t group[3]; /* zeros until it is set */
};

struct handles {
	GHashTable *objects;
};

static void clear_name(void *name)
{
	g_free(((struct name *)name)->text);
}

static void free_object(void *data)
{
	struct object *object = data;

	g_rc_box_release_full(object->name, clear_name);
	g_free(object);
}

struct handles *handles_new(void)
{
	struct handles *handles = g_new(struct handles, 1);

	handles->objects = g_hash_table_new_full(NULL, NULL, NULL, free_object);
	return handles;
}

void handles_free(struct handles *handles)
{
	g_hash_table_unref(handles->objects);
	g_free(handles);
}

void handles_forget_all(struct handles *handles)
{
	g_hash_table_remove_all(handles->objects);
}

static struct object *find(const struct handles *handles, uint64_t handle)
{
	return g_hash_table_lookup(handles->objects, GSIZE_TO_POINTER(handle));
}

/* Takes over name. A job that leaks its objects loses the names of the older ones. */
static struct object *add(struct handles *handles, uint64_t handle, struct name *name)
{
	struct object *object = g_memdup2(&(struct object){ 1, name, { 0 } }, sizeof(*object));

	if (g_hash_table_size(handles->objects) >= HANDLES_MAX)
		handles_forget_all(handles);
	g_hash_table_insert(handles->objects, GSIZE_TO_POINTER(handle), object);
	return object;
}

static struct object *find_or_add(struct handles *handles, uint64_t handle)
{
	return find(handles, handle) ?: add(handles, handle, g_rc_box_new0(struct name));
}

static struct name *name_of(struct handles *handles, uint64_t handle)
{
	return find_or_add(handles, handle)->name;
}

void handles_create(struct handles *handles, uint64_t handle, const char *name)
{
	add(handles, handle, g_rc_box_new0(struct name));
	handles_learn(handles, handle, name);
}

void handles_derive(struct handles *handles, uint64_t handle, uint64_t source)
{
	add(handles, handle, g_rc_box_acquire(name_of(handles, source)));
}

void handles_learn(struct handles *handles, uint64_t handle, const char *name)
{
	if (!*name)
		return;

	struct name *known = name_of(handles, handle);

	g_free(known->text);
	known->text = text_printable(name);
}

void handles_retain(struct handles *handles, uint64_t handle)
{
	struct object *object = find(handles, handle);

	if (object)
		object->references++;
}

void handles_release(struct handles *handles, uint64_t handle)
{
	struct object *object = find(handles, handle);

	if (object && !--object->references)
		g_hash_table_remove(handles->objects, GSIZE_TO_POINTER(handle));
}

void handles_set_group(struct handles *handles, uint64_t handle, const uint32_t group[3])
{
	struct object *kernel = find_or_add(handles, handle);

	memcpy(kernel->group, group, sizeof(kernel->group));
}

const uint32_t *handles_group(const struct handles *handles, uint64_t handle)
{
	const struct object *kernel = find(handles, handle);

	return kernel && kernel->group[0] ? kernel->group : NULL;
}

const char *handles_name(const struct handles *handles, uint64_t handle)
{
	const struct object *object = find(handles, handle);

	return object ? object->name->text : NULL;
}
