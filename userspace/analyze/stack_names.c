#include "analyze/stack_names.h"

#include <inttypes.h>
#include <string.h>

#include "analyze/gpu_names.h"
#include "analyze/row_finder.h"
#include "store/causes.h"

#define MAX_INLINED_FRAMES 127

struct named_location {
	const struct leaf *leaf;
	uint32_t frame_count;
	struct placed_frame frames[]; /* the function, then what is inlined into it */
};

struct stack_names {
	struct profile *profile;
	const struct node_rows *rows;
	struct named_location **locations; /* by row */
	struct named_stack *stacks;	   /* by row */
	struct named_location *unknown;
	GArray *pending;
	const char **module_names;   /* by row */
	const struct frame **frames; /* by row of a named function in its own module */
	struct row_finder stack_finder, location_finder;
};

static const struct frame *frame_named(struct profile *profile, const char *name,
				       const char *module, enum frame_kind kind)
{
	struct frame key = {
		.name = name && *name ? name : profile_text(profile, UNKNOWN_NAME),
		.module = module,
		.kind = kind,
	};

	return keyed_get(profile->frames, &key);
}

static struct named_location *new_location(const struct frame *function, size_t inlined_room)
{
	struct named_location *location =
		g_malloc(sizeof(*location) + (1 + inlined_room) * sizeof(location->frames[0]));

	*location = (struct named_location){ .frame_count = 1 };
	location->frames[0] = (struct placed_frame){ function, .file_offset = STORE_NONE };
	return location;
}

static const char *module_name(struct stack_names *names, const struct module_row *module)
{
	if (!module || !module->path)
		return NULL;

	const char **name =
		&names->module_names[module -
				     (const struct module_row *)names->rows->modules->data];

	if (!*name) {
		const char *slash = strrchr(module->path, '/');

		*name = slash ? profile_text(names->profile, slash + 1) : module->path;
	}
	return *name;
}

static enum frame_kind kind_of(const struct module_row *module, const struct function_row *function)
{
	if (module && !g_strcmp0(module->kind, "kernel"))
		return FRAME_KERNEL;
	if (module && !g_strcmp0(module->kind, "gpu"))
		return FRAME_GPU;
	if (module && !g_strcmp0(module->kind, "range"))
		return FRAME_RANGE;
	return function && function->is_mpi > 0 ? FRAME_MPI : FRAME_NATIVE;
}

static const struct frame *function_frame(struct stack_names *names, const struct location_row *row)
{
	struct profile *profile = names->profile;
	const struct module_row *module = row_find(names->rows->modules, row->module);
	const struct function_row *function = row_find(names->rows->functions, row->function);
	const char *file = module_name(names, module);
	const char *name = function ? function->name : NULL;

	if (file && module->problem) {
		struct module_problem key = { .path = module->path, .problem = module->problem };

		((struct module_problem *)keyed_get(profile->problems, &key))->locations++;
	}
	if (kind_of(module, function) == FRAME_GPU)
		name = gpu_kernel_name(profile, file, name);
	if (function && name && function->module == row->module) {
		const struct frame **known =
			&names->frames[function -
				       (const struct function_row *)names->rows->functions->data];

		*known = *known ?: frame_named(profile, name, file, kind_of(module, function));
		return *known;
	}
	if (!name && file && row->file_offset >= 0) {
		g_autofree char *place = g_strdup_printf("%s+0x%" PRIx64, file, row->file_offset);

		name = profile_text(profile, place);
	}
	return frame_named(profile, name, file, kind_of(module, function));
}

static void add_source_line(struct stack_names *names, struct named_location *location,
			    const struct source_line_row *line)
{
	const struct function_row *function = row_find(names->rows->functions, line->function);
	const struct source_file_row *file = row_find(names->rows->source_files, line->file);

	if (line->depth > 0)
		location->frames[location->frame_count++] = (struct placed_frame){
			frame_named(names->profile, function ? function->name : NULL,
				    location->frames[0].frame->module, FRAME_INLINED),
			.file_offset = location->frames[0].file_offset
		};

	struct placed_frame *innermost = &location->frames[location->frame_count - 1];

	innermost->file = file ? file->path : NULL;
	innermost->line = MAX(line->line, 0);
}

static struct named_location *name_location(struct stack_names *names,
					    const struct location_row *row)
{
	GArray *lines = names->rows->source_lines;
	gssize first = row_index(lines, row->id);
	size_t count = 0;

	while (first != NO_ROW && first + count < lines->len && count < MAX_INLINED_FRAMES &&
	       g_array_index(lines, struct source_line_row, first + count).location == row->id)
		count++;

	struct named_location *location = new_location(function_frame(names, row), count);
	const struct gpu_operation_row *operation = row_find(names->rows->gpu_operations, row->id);

	location->frames[0].file_offset = row->file_offset;
	for (size_t i = 0; i < count; i++)
		add_source_line(names, location,
				&g_array_index(lines, struct source_line_row, first + i));

	const struct placed_frame *innermost = &location->frames[location->frame_count - 1];
	struct leaf leaf = { .file = innermost->file, .line = innermost->line };

	if (operation) {
		const struct function_row *function =
			row_find(names->rows->functions, row->function);

		leaf.operation = memcpy(profile_allocate(names->profile, sizeof(*operation)),
					operation, sizeof(*operation));
		leaf.symbol = function ? function->name : NULL;
	}
	location->leaf = count || operation ? keyed_get(names->profile->leaves, &leaf)
					    : names->unknown->leaf;
	return location;
}

static const struct named_location *location_of(struct stack_names *names, int64_t id)
{
	GArray *rows = names->rows->locations;
	gssize index = row_finder_index(&names->location_finder, id);

	if (index == NO_ROW)
		return names->unknown;
	if (!names->locations[index])
		names->locations[index] =
			name_location(names, &g_array_index(rows, struct location_row, index));
	return names->locations[index];
}

/* What a walk that stopped at location hangs from. */
static struct named_stack truncated_in(struct profile *profile, const struct path *range,
				       const char *cause, const struct named_location *location)
{
	const char *name = profile_text(profile, "[truncated]");
	struct cut key = { .cause = profile_text(profile, cause),
			   .module = location->frames[0].frame->module };

	return (struct named_stack){
		.path = profile_path(profile, range,
				     frame_named(profile, name, NULL, FRAME_TRUNCATED)),
		.cut = keyed_get(profile->cuts, &key),
	};
}

static struct named_stack truncated_root(struct profile *profile, const char *cause,
					 const struct named_location *location)
{
	return truncated_in(profile, NULL, cause, location);
}

static struct named_stack extend(struct profile *profile, struct named_stack stack,
				 const struct named_location *location)
{
	if (stack.path && stack.path->depth + location->frame_count > PATH_MAX_DEPTH)
		stack = truncated_root(profile, cut_cause(STACK_TOO_DEEP)->name, location);
	for (uint32_t i = 0; i < location->frame_count; i++)
		stack.path = profile_path(profile, stack.path, location->frames[i].frame);
	stack.leaf = location->leaf;
	return stack;
}

static const struct stack_row *stack_at(const struct stack_names *names, gssize index)
{
	return &g_array_index(names->rows->stacks, struct stack_row, index);
}

/* A caller always comes first, which is what rules out loops. */
static gssize caller_of(const struct stack_names *names, gssize index)
{
	gssize caller = row_finder_index(&names->stack_finder, stack_at(names, index)->parent);

	return caller < index ? caller : NO_ROW;
}

static void name_stack(struct stack_names *names, gssize index)
{
	const struct stack_row *row = stack_at(names, index);
	const struct named_location *location = location_of(names, row->location);
	gssize caller = caller_of(names, index);
	struct named_stack base = { 0 };

	if (caller != NO_ROW && row->cut && names->stacks[caller].path->frame->kind == FRAME_RANGE)
		base = truncated_in(names->profile, names->stacks[caller].path, row->cut, location);
	else if (caller != NO_ROW)
		base = names->stacks[caller];
	else if (row->parent != STORE_NONE && row->parent != 0)
		base = truncated_root(names->profile, CUT_NOT_STORED, location);
	else if (row->cut)
		base = truncated_root(names->profile, row->cut, location);
	names->stacks[index] = extend(names->profile, base, location);
}

struct named_stack stack_names_get(struct stack_names *names, int64_t id)
{
	gssize index = row_finder_index(&names->stack_finder, id);
	GArray *pending = names->pending;

	if (index == NO_ROW)
		return extend(names->profile,
			      truncated_root(names->profile, CUT_NOT_STORED, names->unknown),
			      names->unknown);
	if (names->stacks[index].path)
		return names->stacks[index];
	for (gssize at = index; at != NO_ROW && !names->stacks[at].path; at = caller_of(names, at))
		g_array_append_val(pending, at);
	for (guint i = pending->len; i > 0; i--)
		name_stack(names, g_array_index(pending, gssize, i - 1));
	g_array_set_size(pending, 0);
	return names->stacks[index];
}

void stack_names_list(struct stack_names *names, int64_t id, GArray *frames)
{
	g_array_set_size(frames, 0);
	for (gssize at = row_finder_index(&names->stack_finder, id);
	     at != NO_ROW && frames->len < PATH_MAX_DEPTH; at = caller_of(names, at)) {
		const struct named_location *location =
			location_of(names, stack_at(names, at)->location);

		for (uint32_t i = location->frame_count; i > 0; i--)
			g_array_append_val(frames, location->frames[i - 1]);
	}
	if (!frames->len)
		g_array_append_val(frames, names->unknown->frames[0]);
}

struct stack_names *stack_names_new(struct profile *profile, const struct node_rows *rows)
{
	struct stack_names *names = g_new(struct stack_names, 1);

	*names = (struct stack_names){
		.profile = profile,
		.rows = rows,
		.locations = g_new0(struct named_location *, rows->locations->len),
		.stacks = g_new0(struct named_stack, rows->stacks->len),
		.unknown = new_location(frame_named(profile, NULL, NULL, FRAME_NATIVE), 0),
		.pending = g_array_new(false, false, sizeof(gssize)),
		.module_names = g_new0(const char *, rows->modules->len),
		.frames = g_new0(const struct frame *, rows->functions->len),
		.stack_finder = row_finder_of(rows->stacks),
		.location_finder = row_finder_of(rows->locations),
	};
	names->unknown->leaf = keyed_get(profile->leaves, &(struct leaf){ 0 });
	return names;
}

void stack_names_free(struct stack_names *names)
{
	for (guint i = 0; i < names->rows->locations->len; i++)
		g_free(names->locations[i]);
	g_free(names->unknown);
	g_free(names->locations);
	g_free(names->stacks);
	g_array_unref(names->pending);
	g_free(names->module_names);
	g_free(names->frames);
	row_finder_release(&names->stack_finder);
	row_finder_release(&names->location_finder);
	g_free(names);
}
