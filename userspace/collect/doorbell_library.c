#include "collect/doorbell_library.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "doorbell_events.h"

static const struct {
	const char *name;
	enum doorbell_action action;
} functions[DOORBELL_PROBES] = {
	{ "hsa_signal_store_screlease", DOORBELL_STORE },
	{ "hsa_signal_store_relaxed", DOORBELL_STORE },
	{ "hsa_queue_destroy", DOORBELL_FREE },
	{ "hsa_executable_destroy", DOORBELL_UNLOAD },
};

struct survey {
	struct task task;
	struct doorbell_library *library;
	GArray *entries, *variables;
	int result;
	struct error err;
};

bool is_hsa_runtime(const struct binary *binary)
{
	const char *slash = strrchr(binary->path, '/');

	/* Python's wheels put a hash after the name. */
	return slash && g_str_has_prefix(slash + 1, "libhsa-runtime64");
}

static void run_survey(struct task *task, struct worker *worker)
{
	struct survey *survey = (struct survey *)task;
	const struct binary *binary = survey->library->binary;
	const char *names[DOORBELL_PROBES + 1] = { NULL };

	for (size_t i = 0; i < DOORBELL_PROBES; i++)
		names[i] = functions[i].name;
	survey->result =
		worker_find_entries(worker, &binary->file, names, &survey->entries, &survey->err)
			?: worker_find_variables(worker, &binary->file,
						 (const char *const[]){ "_amdgpu_r_debug", NULL },
						 &survey->variables, &survey->err);
	if (binary_was_overwritten(binary))
		survey->result = fail(&survey->err, -ESTALE, OVERWRITTEN);
}

static void add_probe(struct uprobe_set *set, uint64_t offset, union doorbell_role role)
{
	for (uint32_t i = 0; i < set->count; i++)
		if (set->offsets[i] == offset)
			return;
	set->offsets[set->count] = offset;
	set->cookies[set->count++] = role.cookie;
}

static void fill_set(struct doorbell_library *library, const struct survey *survey)
{
	static uint32_t last_id;
	uint64_t code_list = g_array_index(survey->variables, uint64_t, 0);
	struct uprobe_set *set = &library->set;

	*set = (struct uprobe_set){ .id = ++last_id,
				    .offsets = library->offsets,
				    .cookies = library->cookies };
	snprintf(set->path, sizeof(set->path), "/proc/self/fd/%d", library->binary->file.fd);
	for (size_t i = 0; i < DOORBELL_PROBES && !library->problem; i++) {
		uint64_t offset = g_array_index(survey->entries, uint64_t, i);

		if (offset)
			add_probe(set, offset,
				  (union doorbell_role){
					  .action = functions[i].action,
					  .to_code_list =
						  code_list ? (int32_t)(code_list - offset) : 0 });
		else
			library->problem = g_strdup_printf("it has no %s", functions[i].name);
	}
}

static void finish_survey(struct task *task)
{
	g_autofree struct survey *survey = (struct survey *)task;

	if (survey->result)
		survey->library->problem = g_strdup(survey->err.text);
	else
		fill_set(survey->library, survey);
	survey->library->is_surveyed = true;
	doorbell_library_unref(survey->library);
	g_clear_pointer(&survey->entries, g_array_unref);
	g_clear_pointer(&survey->variables, g_array_unref);
}

struct doorbell_library *doorbell_library_get(GHashTable *libraries, struct binary *binary)
{
	struct doorbell_library *library = g_hash_table_lookup(libraries, binary);

	if (library)
		return doorbell_library_ref(library);
	library = g_rc_box_new0(struct doorbell_library);
	library->binary = binary_ref(binary);
	library->others = g_hash_table_ref(libraries);
	g_hash_table_insert(libraries, binary, library);
	binary_need_file(binary);
	if (binary->file.fd < 0) {
		library->is_surveyed = true;
		library->problem = g_strdup(binary->problem ?: "it is not open");
		return library;
	}

	struct survey *survey = g_new0(struct survey, 1);

	survey->task =
		(struct task){ .run = run_survey, .finish = finish_survey, .is_urgent = true };
	survey->library = doorbell_library_ref(library);
	lane_submit(binary_lane(binary), &survey->task);
	return library;
}

struct doorbell_library *doorbell_library_ref(struct doorbell_library *library)
{
	return g_rc_box_acquire(library);
}

static void clear_library(void *data)
{
	struct doorbell_library *library = data;

	g_hash_table_remove(library->others, library->binary);
	g_hash_table_unref(library->others);
	binary_unref(library->binary);
	g_free(library->problem);
}

void doorbell_library_unref(struct doorbell_library *library)
{
	g_rc_box_release_full(library, clear_library);
}
