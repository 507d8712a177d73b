/* excerpt_names.c - copy stacks and their names into an excerpt, once for each distinct content. */
#include <string.h>

#include "history/excerpt_parts.h"
#include "store/causes.h"

/* The id for a key of 8-byte members. *is_new says whether it has just been given. */
static uint32_t id_for(struct draft *draft, enum table_id table, const void *key, size_t size,
		       bool *is_new)
{
	draft->ids[table] = draft->ids[table] ?: keyed_new_sized(size, size + sizeof(uint64_t));

	uint64_t *id = (uint64_t *)((char *)keyed_get(draft->ids[table], key) + size);

	*is_new = !*id;
	*id = *id ?: draft->ids[table]->entries->len;
	return *id;
}

/* row begins with its id, which is set. */
static uint32_t intern(struct draft *draft, enum table_id table, void *row)
{
	int64_t *id = row;
	bool is_new;

	*id = id_for(draft, table, id + 1, schema_row_size(&store_tables[table]) - sizeof(*id),
		     &is_new);
	if (is_new)
		draft_insert(draft, table, row);
	return *id;
}

/* For the tables that refer to nothing but modules. */
static uint32_t copy_row(struct origin *origin, enum table_id table, int64_t id)
{
	GArray *rows = origin->tables[table];
	gssize index = row_index(rows, id);
	union any_row row;

	if (index == NO_ROW || origin->ids[table][index])
		return index == NO_ROW ? 0 : origin->ids[table][index];
	memcpy(&row, row_find(rows, id), g_array_get_element_size(rows));
	for_each_column (column, table)
		if (column->refers_to != NO_TABLE)
			*schema_integer(column, &row) =
				copy_row(origin, column->refers_to, *schema_integer(column, &row));
	return origin->ids[table][index] = intern(origin->draft, table, &row);
}

uint32_t origin_device(struct origin *origin, int64_t id)
{
	return copy_row(origin, TABLE_DEVICES, id);
}

uint32_t origin_thread(struct origin *origin, const struct subject *subject, int64_t id)
{
	GArray *threads = origin->tables[TABLE_THREADS];
	gssize index = row_index(threads, id);
	const struct thread_row *own =
		index == NO_ROW ? NULL : &g_array_index(threads, struct thread_row, index);
	const struct appearance *owner = own ? origin_appearance(origin, own->process) : NULL;
	struct thread_row row = { .process = subject->row.id, .tid = STORE_NONE };

	if (!owner || owner->subject != subject)
		return intern(origin->draft, TABLE_THREADS, &row);

	uint32_t *known = &origin->ids[TABLE_THREADS][index];

	row = (struct thread_row){ 0, subject->row.id, own->tid, own->name };
	return *known = *known ?: intern(origin->draft, TABLE_THREADS, &row);
}

/* Appends the lines, and returns a number that stands for them all. */
static uint32_t copy_lines(struct origin *origin, int64_t location, GArray *lines)
{
	GArray *all = origin->tables[TABLE_SOURCE_LINES];
	uint32_t number = 0;
	bool is_new;

	for (gssize i = row_index(all, location); i != NO_ROW && i < all->len; i++) {
		struct source_line_row line = g_array_index(all, struct source_line_row, i);

		if (line.location != location)
			break;
		line.location = number;
		line.function = copy_row(origin, TABLE_FUNCTIONS, line.function);
		line.file = copy_row(origin, TABLE_SOURCE_FILES, line.file);
		number = id_for(origin->draft, TABLE_SOURCE_LINES, &line, sizeof(line), &is_new);
		g_array_append_val(lines, line);
	}
	return number;
}

static uint32_t copy_location(struct origin *origin, const struct location_row *own, bool is_coarse)
{
	struct draft *draft = origin->draft;
	const struct gpu_operation_row *found =
		row_find(origin->tables[TABLE_GPU_OPERATIONS], own->id);
	struct gpu_operation_row operation = found ? *found : (struct gpu_operation_row){ 0 };
	g_autoptr(GArray) lines = g_array_new(false, false, sizeof(struct source_line_row));
	struct {
		struct location_row row;
		uint64_t lines, operation;
	} key = { { 0, copy_row(origin, TABLE_MODULES, own->module), own->file_offset,
		    copy_row(origin, TABLE_FUNCTIONS, own->function) },
		  copy_lines(origin, own->id, lines),
		  0 };
	bool is_new;

	operation.location = 0;
	if (found)
		key.operation =
			id_for(draft, TABLE_GPU_OPERATIONS, &operation, sizeof(operation), &is_new);
	if (is_coarse && key.row.function)
		key.row.file_offset = STORE_NONE;
	operation.location = key.row.id =
		id_for(draft, TABLE_LOCATIONS, &key, sizeof(key), &is_new);
	if (!is_new)
		return key.row.id;
	draft_insert(draft, TABLE_LOCATIONS, &key.row);
	if (found)
		draft_insert(draft, TABLE_GPU_OPERATIONS, &operation);
	for_each_row (struct source_line_row, line, lines) {
		line->location = key.row.id;
		draft_insert(draft, TABLE_SOURCE_LINES, line);
	}
	return key.row.id;
}

static uint32_t location_of(struct origin *origin, int64_t id, bool is_coarse)
{
	GArray *locations = origin->tables[TABLE_LOCATIONS];
	gssize index = row_index(locations, id);

	if (index == NO_ROW)
		return 0;

	const struct location_row *own = &g_array_index(locations, struct location_row, index);
	uint32_t *known = &origin->ids[TABLE_LOCATIONS][index];

	if (is_coarse)
		return copy_location(origin, own, true);
	return *known = *known ?: copy_location(origin, own, false);
}

static const struct stack_row *stack_at(const struct origin *origin, gssize index)
{
	return &g_array_index(origin->tables[TABLE_STACKS], struct stack_row, index);
}

/* A caller always comes first, which rules out loops. */
static gssize caller_of(const struct origin *origin, gssize index)
{
	gssize caller = row_index(origin->tables[TABLE_STACKS], stack_at(origin, index)->parent);

	return caller < index ? caller : NO_ROW;
}

static uint32_t copy_frame(struct origin *origin, gssize index, uint32_t caller, bool is_coarse)
{
	const struct stack_row *own = stack_at(origin, index);
	struct stack_row row = { 0, caller, location_of(origin, own->location, is_coarse),
				 own->cut };

	if (!caller && own->parent > 0)
		row.cut = texts_keep(origin->draft->texts, CUT_NOT_STORED);
	return intern(origin->draft, TABLE_STACKS, &row);
}

static uint32_t copy_stack(struct origin *origin, gssize index)
{
	uint32_t *known = origin->ids[TABLE_STACKS];

	if (index == NO_ROW || known[index])
		return index == NO_ROW ? 0 : known[index];

	g_autoptr(GArray) line = g_array_new(false, false, sizeof(gssize));

	for (; index != NO_ROW && !known[index]; index = caller_of(origin, index))
		g_array_append_val(line, index);

	uint32_t stack = index == NO_ROW ? 0 : known[index];

	for (guint i = line->len; i-- > 0;) {
		index = g_array_index(line, gssize, i);
		known[index] = stack = copy_frame(origin, index, stack, false);
	}
	return stack;
}

uint32_t origin_stack(struct origin *origin, int64_t id)
{
	return copy_stack(origin, row_index(origin->tables[TABLE_STACKS], id));
}

uint32_t origin_coarse_stack(struct origin *origin, int64_t id)
{
	gssize index = row_index(origin->tables[TABLE_STACKS], id);

	if (index == NO_ROW)
		return 0;

	uint32_t *known = &origin->coarse_stacks[index];

	return *known = *known
				?: copy_frame(origin, index,
					      copy_stack(origin, caller_of(origin, index)), true);
}
