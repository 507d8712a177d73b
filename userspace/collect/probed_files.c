#include "collect/probed_files.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const struct probed_runtime *const runtimes[] = { &probed_opencl, &probed_cuda_runtime,
							 &probed_cuda_driver, &probed_level_zero };

struct survey {
	struct task task;
	struct probed_file *file;
	GArray *offsets;
	GArray *linked_in[G_N_ELEMENTS(runtimes)]; /* entries, in a file that is no library */
	GArray *returns, *jumps;		   /* of an allocator */
	int result;
	struct error err;
};

const struct probed_runtime *probed_runtime_of(const struct binary *binary)
{
	const char *slash = strrchr(binary->path, '/');

	for (size_t i = 0; slash && i < G_N_ELEMENTS(runtimes); i++)
		if (g_str_has_prefix(slash + 1, runtimes[i]->library))
			return runtimes[i];
	return NULL;
}

const struct probed_runtime *probed_runtime_at(unsigned int index)
{
	return runtimes[index];
}

static bool is_known_on_return(enum probe_action action)
{
	return PROBE_IS_KNOWN_ON_RETURN(action);
}

static void add_names(GPtrArray *names, const struct probed_runtime *runtime,
		      bool (*is_wanted)(enum probe_action action))
{
	for (size_t i = 0; i < runtime->function_count; i++)
		if (!is_wanted || is_wanted(runtime->functions[i].action))
			g_ptr_array_add(names, (char *)runtime->functions[i].name);
}

/* All of a library's functions; or, without one, those of any runtime whose results matter. */
static GPtrArray *names_to_find(const struct probed_runtime *library)
{
	GPtrArray *names = g_ptr_array_new();

	if (library)
		add_names(names, library, NULL);
	for (size_t i = 0; !library && i < G_N_ELEMENTS(runtimes); i++)
		add_names(names, runtimes[i], is_known_on_return);
	g_ptr_array_add(names, NULL);
	return names;
}

static bool gives_a_block(enum probe_action action)
{
	return action != PROBE_FREE;
}

static int find_exits(struct survey *survey, struct worker *worker)
{
	const struct binary_file *file = &survey->file->binary->file;
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	add_names(names, &probed_allocator, gives_a_block);
	g_ptr_array_add(names, NULL);
	return worker_find_exits(worker, file, (const char *const *)names->pdata, false,
				 &survey->returns, &survey->err)
		       ?: worker_find_exits(worker, file, (const char *const[]){ "calloc", NULL },
					    true, &survey->jumps, &survey->err);
}

/* A copy that cannot be probed costs names alone, since its driver has probes too. */
static void find_linked_in(struct survey *survey, struct worker *worker)
{
	struct error err;

	for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++) {
		g_autoptr(GPtrArray) names = names_to_find(runtimes[i]);

		if (runtimes[i]->may_be_linked_in)
			worker_find_local_entries(worker, &survey->file->binary->file,
						  (const char *const *)names->pdata,
						  &survey->linked_in[i], &err);
	}
}

static void run_survey(struct task *task, struct worker *worker)
{
	struct survey *survey = (struct survey *)task;
	const struct probed_file *file = survey->file;
	g_autoptr(GPtrArray) names = names_to_find(file->runtime);

	survey->result = (file->runtime ? worker_find_entries : worker_find_return_sites)(
		worker, &file->binary->file, (const char *const *)names->pdata, &survey->offsets,
		&survey->err);
	if (!survey->result && !file->runtime)
		find_linked_in(survey, worker);
	/* A file with operators and no malloc() only wraps another's. */
	if (!survey->result && file->runtime == &probed_allocator) {
		if (g_array_index(survey->offsets, uint64_t, 0))
			survey->result = find_exits(survey, worker);
		else
			g_array_set_size(survey->offsets, 0);
	}
	if (binary_was_overwritten(file->binary))
		survey->result = fail(&survey->err, -ESTALE, OVERWRITTEN);
}

static void add_probe(struct uprobe_set *set, uint64_t offset, union probe_role role)
{
	for (uint32_t i = 0; i < set->count; i++)
		if (set->offsets[i] == offset)
			return;
	set->offsets[set->count] = offset;
	set->cookies[set->count++] = role.cookie;
}

static union probe_role role_of(const struct probed_runtime *runtime, guint index)
{
	const struct probed_function *function = &runtime->functions[index];
	union probe_role role = { .action = function->action,
				  .argument = function->argument,
				  .output = function->output,
				  .parameter = function->parameter };

	while (runtime != &probed_allocator && runtimes[role.runtime] != runtime)
		role.runtime++;
	return role;
}

static bool shares_code_with_other_role(const struct probed_runtime *runtime, const GArray *offsets,
					guint index)
{
	for (guint i = 0; i < offsets->len; i++)
		if (role_of(runtime, i).cookie != role_of(runtime, index).cookie &&
		    g_array_index(offsets, uint64_t, i) == g_array_index(offsets, uint64_t, index))
			return true;
	return false;
}

/* A linker may fold functions that do nothing into one. Only a release is then safe to assume. */
static void add_entries(struct uprobe_set *set, const struct probed_runtime *runtime,
			const GArray *offsets)
{
	for (guint i = 0; offsets && i < offsets->len; i++) {
		union probe_role role = role_of(runtime, i);
		uint64_t offset = g_array_index(offsets, uint64_t, i);

		if (offset && (runtime == &probed_allocator || role.action == PROBE_RELEASE ||
			       role.action == PROBE_RELEASE_ANY ||
			       !shares_code_with_other_role(runtime, offsets, i)))
			add_probe(set, offset, role);
	}
}

static void add_sites(struct uprobe_set *set, const GArray *offsets, enum probe_action action)
{
	for (guint i = 0; offsets && i < offsets->len; i++)
		add_probe(set, g_array_index(offsets, uint64_t, i),
			  (union probe_role){ .action = action });
}

static void fill_set(struct probed_file *file, const struct survey *survey)
{
	static uint32_t last_id;
	size_t room = survey->offsets->len +
		      (survey->jumps ? survey->returns->len + survey->jumps->len : 0);

	for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++)
		room += survey->linked_in[i] ? survey->linked_in[i]->len : 0;
	file->set = (struct uprobe_set){ .id = ++last_id,
					 .offsets = g_new(uint64_t, room),
					 .cookies = g_new(uint64_t, room) };
	snprintf(file->set.path, sizeof(file->set.path), "/proc/self/fd/%d", file->binary->file.fd);
	for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++)
		add_entries(&file->set, runtimes[i], survey->linked_in[i]);
	if (file->runtime)
		add_entries(&file->set, file->runtime, survey->offsets);
	else
		add_sites(&file->set, survey->offsets, PROBE_RETURN);
	add_sites(&file->set, survey->returns, PROBE_LEAVE);
	add_sites(&file->set, survey->jumps, PROBE_JUMP_AWAY);
}

static void finish_survey(struct task *task)
{
	struct survey *survey = (struct survey *)task;

	if (survey->result)
		survey->file->problem = g_strdup(survey->err.text);
	else
		fill_set(survey->file, survey);
	survey->file->is_surveyed = true;
	probed_file_unref(survey->file);
	g_clear_pointer(&survey->offsets, g_array_unref);
	for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++)
		g_clear_pointer(&survey->linked_in[i], g_array_unref);
	g_clear_pointer(&survey->returns, g_array_unref);
	g_clear_pointer(&survey->jumps, g_array_unref);
	g_free(survey);
}

static void start_survey(struct probed_file *file)
{
	struct survey *survey = g_new0(struct survey, 1);

	survey->task =
		(struct task){ .run = run_survey, .finish = finish_survey, .is_urgent = true };
	survey->file = probed_file_ref(file);
	lane_submit(binary_lane(file->binary), &survey->task);
}

struct probed_file *probed_file_get(GHashTable *files, struct binary *binary,
				    const struct probed_runtime *runtime)
{
	struct probed_file *file = g_hash_table_lookup(files, binary);

	if (file)
		return probed_file_ref(file);
	file = g_rc_box_new0(struct probed_file);
	file->binary = binary_ref(binary);
	file->runtime = runtime;
	file->others = g_hash_table_ref(files);
	g_hash_table_insert(files, binary, file);

	/* When descriptors are short, the names that other files might give are not worth one. */
	if (file->runtime)
		binary_need_file(binary);
	if (binary->file.fd >= 0) {
		start_survey(file);
	} else {
		file->is_surveyed = true;
		file->problem = g_strdup(binary->problem ?: "it is not open");
	}
	return file;
}

struct probed_file *probed_file_ref(struct probed_file *file)
{
	return g_rc_box_acquire(file);
}

static void clear_file(void *data)
{
	struct probed_file *file = data;

	g_hash_table_remove(file->others, file->binary);
	g_hash_table_unref(file->others);
	binary_unref(file->binary);
	g_free(file->set.offsets);
	g_free(file->set.cookies);
	g_free(file->problem);
}

void probed_file_unref(struct probed_file *file)
{
	g_rc_box_release_full(file, clear_file);
}

const char *code_translator_in(const struct address_space *space)
{
	static const struct {
		const char *pattern, *name;
	} translators[] = {
		{ "*-amd64-linux*", "Valgrind" },
		{ "vgpreload_*", "Valgrind" },
		{ "pinbin*", "Pin" },
		{ "libpinvm*", "Pin" },
		{ "libdynamorio*", "DynamoRIO" },
		{ "qemu-x86_64*", "QEMU" },
		{ "librrpreload*", "rr" },
	};

	for (size_t i = 0; i < space->mappings->len; i++) {
		const char *slash = strrchr(address_space_at(space, i)->binary->path, '/');

		for (size_t j = 0; slash && j < G_N_ELEMENTS(translators); j++)
			if (g_pattern_match_simple(translators[j].pattern, slash + 1))
				return translators[j].name;
	}
	return NULL;
}

/* One file can be two binaries, if /proc told of it once and the kernel's events another time. */
bool probed_files_hold(const GPtrArray *files, const struct binary *binary)
{
	for (guint i = 0; i < files->len; i++) {
		const struct file_id *id = &((struct probed_file *)files->pdata[i])->binary->id;

		if (id->inode == binary->id.inode && id->device == binary->id.device)
			return true;
	}
	return false;
}
