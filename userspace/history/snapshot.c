#include "history/snapshot.h"

#include <stddef.h>

#include "store/table_reader.h"

struct field {
	const char *name;
	size_t offset;
	bool is_text;
};

/* clang-format off */
#define NUMBER(type, name) { #name, offsetof(struct type, name), false }
#define TEXT(type, name) { #name, offsetof(struct type, name), true }

static const struct field public_fields[] = {
	NUMBER(snapshot, serial), NUMBER(snapshot, span_ns), TEXT(snapshot, cgroup), { 0 }
};
static const struct field own_fields[] = {
	NUMBER(snapshot, samples), NUMBER(snapshot, lost_samples), NUMBER(snapshot, own_cpu_ns),
	NUMBER(snapshot, own_bytes), NUMBER(snapshot, is_writing), NUMBER(snapshot, whole_until_ns),
	TEXT(snapshot, oldest_open), { 0 }
};
static const struct field process_fields[] = {
	NUMBER(live_process, pid), NUMBER(live_process, uid), NUMBER(live_process, rank),
	NUMBER(live_process, is_alive), NUMBER(live_process, is_private),
	NUMBER(live_process, cpu_ns), NUMBER(live_process, mpi_ns), NUMBER(live_process, gpu_ns),
	NUMBER(live_process, resident_bytes), NUMBER(live_process, function_ns),
	NUMBER(live_process, kernel_weight), TEXT(live_process, user), TEXT(live_process, job),
	TEXT(live_process, world), TEXT(live_process, name), TEXT(live_process, function),
	TEXT(live_process, kernel), { 0 }
};
/* clang-format on */

struct snapshot *snapshot_new(void)
{
	struct snapshot *snapshot = g_new0(struct snapshot, 1);

	snapshot->processes = g_array_new(false, false, sizeof(struct live_process));
	snapshot->texts = texts_new();
	return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
	if (!snapshot)
		return;
	g_array_unref(snapshot->processes);
	g_hash_table_unref(snapshot->texts);
	g_free(snapshot);
}

static json_object *add_fields(json_object *object, const struct field *field, const void *from)
{
	for (; field->name; field++) {
		const void *member = (const char *)from + field->offset;
		const char *text = field->is_text ? *(const char *const *)member : NULL;

		if (text || (!field->is_text && *(const int64_t *)member >= 0))
			json_object_object_add(
				object, field->name,
				text ? json_object_new_string(text)
				     : json_object_new_int64(*(const int64_t *)member));
	}
	return object;
}

json_object *snapshot_to_json(const struct snapshot *snapshot, uid_t viewer)
{
	json_object *object = add_fields(json_object_new_object(), public_fields, snapshot);
	json_object *processes = json_object_new_array();

	if (!viewer)
		add_fields(object, own_fields, snapshot);
	for_each_row (const struct live_process, each, snapshot->processes) {
		struct live_process process = *each;

		if (viewer && process.uid != viewer)
			continue;
		if (viewer && process.is_private) {
			process.function = process.kernel = NULL;
			process.function_ns = process.kernel_weight = process.mpi_ns = 0;
		}
		json_object_array_add(
			processes, add_fields(json_object_new_object(), process_fields, &process));
	}
	json_object_object_add(object, "processes", processes);
	return object;
}

static void read_fields(json_object *object, const struct field *field, void *into,
			GHashTable *texts)
{
	for (; field->name; field++) {
		json_object *value = json_object_object_get(object, field->name);
		void *member = (char *)into + field->offset;

		if (field->is_text)
			*(const char **)member = texts_keep(texts, json_object_get_string(value));
		else
			*(int64_t *)member = value ? json_object_get_int64(value) : -1;
	}
}

struct snapshot *snapshot_from_json(json_object *object)
{
	json_object *processes = json_object_object_get(object, "processes");

	if (!json_object_is_type(processes, json_type_array))
		return NULL;

	struct snapshot *snapshot = snapshot_new();

	read_fields(object, public_fields, snapshot, snapshot->texts);
	read_fields(object, own_fields, snapshot, snapshot->texts);
	for (size_t i = 0; i < json_object_array_length(processes); i++) {
		struct live_process process;

		read_fields(json_object_array_get_idx(processes, i), process_fields, &process,
			    snapshot->texts);
		g_array_append_val(snapshot->processes, process);
	}
	return snapshot;
}
