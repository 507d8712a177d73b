#include "collect/naming.h"

#include <errno.h>

struct naming_task {
	struct task task;
	struct binary *binary;
	GArray *offsets;
	struct symbols symbols;
	GArray *frames;
	int result;
	struct error err;
};

static void enlist(GQueue *queue, struct binary *binary, GArray *offsets, uint64_t offset)
{
	if (!offsets->len)
		g_queue_push_tail(queue, binary_ref(binary));
	g_array_append_val(offsets, offset);
}

/* Stands for all of a file's functions, since not even their bounds are known. */
static char *name_of_whole_file(const struct binary *binary)
{
	g_autofree char *name = g_path_get_basename(binary->path);

	return name[0] == '[' ? g_steal_pointer(&name) : g_strdup_printf("[%s]", name);
}

uint32_t binary_location(struct binary *binary, uint64_t file_offset)
{
	struct binaries *binaries = binary->owner;

	binary_need_file(binary);
	if (binary->file.fd < 0)
		file_offset = 0;

	uint32_t location = id_map_find(&binary->locations, file_offset);

	if (location)
		return location;
	if (!binary->module) {
		binary->module = catalog_new_module(binaries->catalog);
		binary_describe(binary, NULL);
	}
	if (binary->file.fd < 0) {
		g_autofree char *name = name_of_whole_file(binary);

		location = catalog_named_location(binaries->catalog, binary->module, name);
	} else {
		location = catalog_new_location(binaries->catalog, binary->module, file_offset, 0);
		enlist(&binaries->unnamed, binary, binary->unnamed, file_offset);
		if (!binary->has_no_lines && !binaries->skips_lines)
			enlist(&binaries->unplaced, binary, binary->unplaced, file_offset);
	}
	id_map_add(&binary->locations, file_offset, location);
	return location;
}

static const uint64_t *offsets_of(const struct naming_task *naming)
{
	return (const uint64_t *)naming->offsets->data;
}

static void check_not_overwritten(struct naming_task *naming)
{
	if (binary_was_overwritten(naming->binary))
		naming->result = fail(&naming->err, -ESTALE, OVERWRITTEN);
}

static void naming_task_free(struct naming_task *naming)
{
	symbols_release(&naming->symbols);
	if (naming->frames)
		g_array_unref(naming->frames);
	g_array_unref(naming->offsets);
	binary_unref(naming->binary);
	g_free(naming);
}

static void run_symbols(struct task *task, struct worker *worker)
{
	struct naming_task *naming = (struct naming_task *)task;

	naming->result = worker_read_symbols(worker, &naming->binary->file, offsets_of(naming),
					     naming->offsets->len, &naming->symbols, &naming->err);
	check_not_overwritten(naming);
}

static void finish_symbols(struct task *task)
{
	struct naming_task *naming = (struct naming_task *)task;
	struct binary *binary = naming->binary;
	struct binaries *binaries = binary->owner;
	g_autofree char *whole_file = name_of_whole_file(binary);

	if (naming->result) {
		binary_describe(binary, naming->err.text);
	} else if (naming->symbols.build_id && !binary->build_id) {
		binary->build_id = g_strdup(naming->symbols.build_id);
		binary_describe(binary, NULL);
	}
	if (!naming->result && naming->symbols.damage[0])
		binary_describe(binary, naming->symbols.damage);
	for (size_t i = 0; i < naming->offsets->len; i++) {
		uint64_t offset = offsets_of(naming)[i];
		struct symbol symbol = naming->result ? (struct symbol){ .name = whole_file }
						      : naming->symbols.symbols[i];
		struct location_row row = {
			.id = id_map_find(&binary->locations, offset),
			.module = binary->module,
			.file_offset = offset,
			.function = catalog_function(binaries->catalog, binary->module, symbol.name,
						     symbol.is_mpi),
		};

		store_put_location(binaries->store, &row);
	}
	naming_task_free(naming);
}

static void run_lines(struct task *task, struct worker *worker)
{
	struct naming_task *naming = (struct naming_task *)task;

	naming->result = worker_read_lines(worker, &naming->binary->file, offsets_of(naming),
					   naming->offsets->len, &naming->frames, &naming->err);
	if (!naming->result)
		check_not_overwritten(naming);
}

static void put_source_frame(const struct naming_task *naming, const struct source_frame *frame)
{
	const struct binary *binary = naming->binary;
	struct catalog *catalog = binary->owner->catalog;
	struct source_line_row row = {
		.location =
			id_map_find(&binary->locations, offsets_of(naming)[frame->offset_index]),
		.depth = frame->depth,
		.file = frame->file ? catalog_source_file(catalog, frame->file) : 0,
		.line = frame->line ? (int64_t)frame->line : STORE_NONE,
	};

	if (frame->function)
		row.function = catalog_function(catalog, binary->module, frame->function, false);
	store_put_source_line(binary->owner->store, &row);
}

static void finish_lines(struct task *task)
{
	struct naming_task *naming = (struct naming_task *)task;
	struct binary *binary = naming->binary;

	for (size_t i = 0; !naming->result && i < naming->frames->len; i++)
		put_source_frame(naming, &g_array_index(naming->frames, struct source_frame, i));
	if (naming->result && naming->result != -ENODATA && !binary->has_no_lines &&
	    !binary->problem) {
		g_autofree char *note = g_strdup_printf("Source lines of %s are missing: %s.",
							binary->path, naming->err.text);

		store_put_note(binary->owner->store,
			       &(struct note_row){ note,
						   binary->file.owner ? binary->file.owner->uid : 0,
						   NULL });
	}
	binary->has_no_lines |= naming->result != 0;
	naming_task_free(naming);
}

/* Takes the reference to binary, and leaves *offsets empty. */
static void submit(struct lane *lane, struct task task, struct binary *binary, GArray **offsets)
{
	struct naming_task *naming = g_new0(struct naming_task, 1);

	naming->task = task;
	naming->binary = binary;
	naming->offsets = *offsets;
	*offsets = g_array_new(false, false, sizeof(uint64_t));
	lane_submit(lane, &naming->task);
}

void naming_ask_for_symbols(struct binaries *binaries)
{
	struct task task = { .run = run_symbols, .finish = finish_symbols };
	struct binary *binary;

	if (lane_task_count(binaries->lanes[LANE_QUICK]))
		return;
	while ((binary = g_queue_pop_head(&binaries->unnamed)))
		submit(binaries->lanes[LANE_QUICK], task, binary, &binary->unnamed);
}

void naming_ask_for_lines(struct binaries *binaries)
{
	struct task task = { .run = run_lines, .finish = finish_lines };
	struct binary *binary;

	if (lane_task_count(binaries->lanes[LANE_LINES]))
		return;
	while ((binary = g_queue_pop_head(&binaries->unplaced))) {
		if (!binary->has_no_lines) {
			submit(binaries->lanes[LANE_LINES], task, binary, &binary->unplaced);
			continue;
		}
		g_array_set_size(binary->unplaced, 0);
		binary_unref(binary);
	}
}

unsigned int naming_files_left(const struct binaries *binaries)
{
	unsigned int left = binaries->unnamed.length + binaries->unplaced.length;

	for (int i = 0; i < LANE_COUNT; i++)
		left += lane_task_count(binaries->lanes[i]);
	return left;
}
