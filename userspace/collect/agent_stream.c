#include "collect/agent_stream.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "collect/agent_ranges.h"
#include "collect/gpu_resources.h"
#include "collect/listed_mappings.h"
#include "collect/memory_books.h"
#include "collect/memory_notes.h"
#include "collect/process_watch.h"
#include "collect/samples.h"

#define NOTES_MAX 16

static const char *const direction_names[AGENT_DIRECTION_COUNT] = {
	[AGENT_HOST_TO_DEVICE] = "host_to_device",
	[AGENT_DEVICE_TO_HOST] = "device_to_host",
	[AGENT_DEVICE_TO_DEVICE] = "device_to_device",
	[AGENT_MAP] = "map",
	[AGENT_UNMAP] = "unmap",
	[AGENT_MIGRATE] = "migrate",
	[AGENT_SHARED_COPY] = "shared_copy",
	[AGENT_FILL] = "fill",
	[AGENT_SYNCHRONISE] = DIRECTION_WAIT,
};

struct definition {
	uint32_t kind;
	/* Of a thread, a location or a stack, as a range is. 0 while a stack waits for a table. */
	uint32_t id;
};

/* A record whose stack is the caller's, without the operation on top. */
struct measurement {
	struct record record;
	uint32_t location;
};

struct agent_stream {
	struct recording *recording;
	uint32_t process;
	GArray *definitions;
	/* The measurements that wait for a stack, by the number of its definition. */
	GHashTable *waiting;
	unsigned unresolved_stacks;
	GHashTable *notes;  /* the texts that it has sent */
	uint64_t listed_ns; /* when /proc was last asked for the mappings */
};

struct agent_stream *agent_stream_new(struct recording *recording, const struct process *process)
{
	struct agent_stream *stream = g_new0(struct agent_stream, 1);

	stream->recording = recording;
	stream->process = process->id;
	stream->definitions = g_array_new(FALSE, TRUE, sizeof(struct definition));
	g_array_set_size(stream->definitions, 1);
	stream->waiting = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	stream->notes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	return stream;
}

void agent_stream_free(struct agent_stream *stream)
{
	if (!stream)
		return;
	agent_ranges_forget(stream->recording->ranges, stream);
	g_array_unref(stream->definitions);
	g_hash_table_unref(stream->waiting);
	g_hash_table_unref(stream->notes);
	g_free(stream);
}

bool agent_stream_is_waiting(const struct agent_stream *stream)
{
	return stream->unresolved_stacks > 0;
}

static uint32_t define(struct agent_stream *stream, enum agent_record_kind kind, uint32_t id)
{
	struct definition definition = { kind, id };

	g_array_append_val(stream->definitions, definition);
	return stream->definitions->len - 1;
}

static struct definition *definition_at(const struct agent_stream *stream, uint32_t number)
{
	return &g_array_index(stream->definitions, struct definition, number);
}

static bool is_defined(const struct agent_stream *stream, uint32_t number,
		       enum agent_record_kind kind)
{
	return number < stream->definitions->len && definition_at(stream, number)->kind == kind;
}

static void define_thread(struct agent_stream *stream, struct process *process,
			  const struct agent_thread *thread)
{
	struct processes *processes = stream->recording->processes;

	define(stream, AGENT_THREAD,
	       process ? process_thread(processes, process, thread->tid, thread->name) : 0);
}

static char *format_items(const uint64_t *items, uint32_t dimensions)
{
	if (!dimensions)
		return NULL;

	GString *text = g_string_new(NULL);

	for (uint32_t i = 0; i < dimensions; i++)
		g_string_append_printf(text, "%s%" PRIu64, i ? "x" : "", items[i]);
	return g_string_free(text, FALSE);
}

static char *next_text(const char **cursor)
{
	const char *text = *cursor;

	*cursor += strlen(text) + 1;
	return text_printable(text);
}

static void define_operation(struct agent_stream *stream, const struct agent_operation *operation)
{
	const struct agent_shape *shape = &operation->shape;
	const char *cursor = operation->texts;
	g_autofree char *runtime = next_text(&cursor);
	g_autofree char *device = next_text(&cursor);
	g_autofree char *name = next_text(&cursor);
	g_autofree char *address = next_text(&cursor);
	g_autofree char *range_items =
		format_items(shape->range, shape->range[0] ? shape->global_dimensions : 0);
	g_autofree char *global_items = format_items(shape->global, shape->global_dimensions);
	g_autofree char *group_items = format_items(shape->group, shape->group_dimensions);
	struct gpu_operation_row row = { .device = device,
					 .direction = direction_names[operation->direction],
					 .global_items = global_items,
					 .group_items = group_items,
					 .timing = TIMING_DEVICE,
					 .address = *address ? address : NULL,
					 .queue = operation->queue,
					 .range_items = range_items };

	gpu_resources_store(&operation->resources, &row);
	define(stream, AGENT_OPERATION,
	       catalog_gpu_location(stream->recording->catalog, runtime, name, &row));
}

static void store(struct agent_stream *stream, struct measurement measurement, uint32_t caller)
{
	struct recording *recording = stream->recording;

	measurement.record.stack = catalog_callee(recording->catalog, caller, measurement.location);
	store_put_record(recording->store, stream->process, &measurement.record);
}

static void on_stack_resolved(void *context, const void *note, struct resolved_stack stack)
{
	struct agent_stream *stream = context;
	uint32_t number = *(const uint32_t *)note;
	GArray *waiting = g_hash_table_lookup(stream->waiting, GUINT_TO_POINTER(number));

	definition_at(stream, number)->id = stack.id;
	stream->unresolved_stacks--;
	for (guint i = 0; waiting && i < waiting->len; i++)
		store(stream, g_array_index(waiting, struct measurement, i), stack.id);
	g_hash_table_remove(stream->waiting, GUINT_TO_POINTER(number));
}

static struct raw_stack unpack(const struct agent_stack *stack)
{
	struct raw_stack raw = { .end = stack->end,
				 .frames = stack->frames,
				 .frame_count = stack->frame_count,
				 .may_begin_in_cupti = true };

	if (!stack->slice_size)
		return raw;
	raw.resume = &stack->resume;
	raw.slice = (struct stack_slice){ .bytes = stack->frames + stack->frame_count,
					  .start = stack->slice_start,
					  .size = stack->slice_size };
	return raw;
}

/* With the timer no event tells of new code, and only the timer's own library lists it. */
static void list_new_code(struct agent_stream *stream, struct process *process,
			  const struct agent_record *record)
{
	const struct agent_stack *stack =
		record->kind == AGENT_STACK || record->kind == AGENT_WARM_UP ? (const void *)record
		: record->kind == AGENT_ALLOCATION
			? &((const struct agent_allocation *)record)->stack
			: NULL;

	if (!stack || stack->end != STACK_NO_TABLE || record->time_ns < stream->listed_ns)
		return;
	stream->listed_ns = now_ns();
	listed_mappings_read(stream->recording, process);
}

static void add_sample(struct recording *recording, struct process *process,
		       const struct agent_sample *sample)
{
	struct raw_stack raw = unpack(&sample->stack);
	uint64_t weight_ns = MIN(sample->periods * recording->period_ns, AGENT_WEIGHT_MAX);

	raw.slice.end_if_short = STACK_COPY_TOO_SHORT;
	raw.may_begin_in_cupti = false;
	process_watch_count_sample(recording->watch, process, weight_ns);
	samples_put(recording, process,
		    process_thread(recording->processes, process, sample->thread.tid,
				   sample->thread.name),
		    MIN(sample->record.time_ns, now_ns()), weight_ns, &raw);
}

/* A job that runs inside another recording's may have that one's timer too. */
static void add_from_timer(struct recording *recording, struct process *process,
			   const struct agent_record *record)
{
	if (!process || !recording->has_timer)
		return;
	if (record->kind == AGENT_SAMPLE)
		add_sample(recording, process, (const void *)record);
	else if (record->kind == AGENT_MAPPINGS)
		listed_mappings_take(recording, process, (const void *)record);
	else
		process_watch_count_usage(recording->watch, process, (const void *)record);
}

/* The stack that holds the range and those around it. False if the number is not a range's. */
static bool find_range(const struct agent_stream *stream, uint64_t number, uint32_t *stack)
{
	if (number && (number > UINT32_MAX || !is_defined(stream, number, AGENT_RANGE)))
		return false;
	*stack = definition_at(stream, number)->id;
	return true;
}

static bool define_range(struct agent_stream *stream, const struct agent_range *range)
{
	struct catalog *catalog = stream->recording->catalog;
	g_autofree char *interface = text_printable(range->interface);
	g_autofree char *name = text_printable(range->name);
	uint32_t outer;

	if (!find_range(stream, range->outer, &outer))
		return false;

	uint32_t location =
		catalog_named_location(catalog, catalog_module(catalog, "range", interface), name);

	define(stream, AGENT_RANGE, catalog_root_in(catalog, outer, STACK_COMPLETE, location));
	return true;
}

static bool change_range(struct agent_stream *stream, const struct process *process,
			 const struct agent_range_change *change)
{
	uint32_t range;

	if (!is_defined(stream, change->thread, AGENT_THREAD) ||
	    !find_range(stream, change->range, &range))
		return false;
	if (process && definition_at(stream, change->thread)->id)
		agent_ranges_set(stream->recording->ranges, stream, process,
				 definition_at(stream, change->thread)->id, range);
	return true;
}

static bool define_stack(struct agent_stream *stream, struct process *process,
			 const struct agent_stack *stack)
{
	struct recording *recording = stream->recording;
	struct raw_stack raw = unpack(stack);

	raw.is_of_gpu_call = true;
	if (!find_range(stream, stack->range, &raw.range))
		return false;
	if (!process) {
		define(stream, AGENT_STACK,
		       catalog_root_in(recording->catalog, raw.range, STACK_REMAPPED, 0));
		return true;
	}

	uint32_t number = define(stream, AGENT_STACK, 0);

	stream->unresolved_stacks++;
	stacks_resolve(recording->stacks, process, &raw, on_stack_resolved, stream, &number,
		       sizeof(number));
	return true;
}

static void warm_up(struct agent_stream *stream, struct process *process,
		    const struct agent_stack *stack)
{
	struct raw_stack raw = unpack(stack);

	if (process)
		stacks_resolve(stream->recording->stacks, process, &raw, NULL, NULL, NULL, 0);
}

static bool is_known_origin(const struct agent_stream *stream, const struct agent_origin *origin)
{
	return is_defined(stream, origin->thread, AGENT_THREAD) &&
	       is_defined(stream, origin->operation, AGENT_OPERATION) &&
	       is_defined(stream, origin->stack, AGENT_STACK);
}

static void measure(struct agent_stream *stream, const struct agent_origin *origin,
		    enum metric metric, uint64_t time_ns, uint64_t span_ns, uint64_t weight)
{
	uint32_t caller = definition_at(stream, origin->stack)->id;
	struct measurement measurement = {
		.record = { .time_ns = time_ns,
			    .span_ns = span_ns,
			    .thread = definition_at(stream, origin->thread)->id,
			    .metric = metric,
			    .count = 1,
			    .weight = weight },
		.location = definition_at(stream, origin->operation)->id,
	};

	if (!measurement.record.thread) {
		recording_count_loss(stream->recording, stream->process, LOSS_GPU_CHANNEL_FULL, 1);
		return;
	}
	if (caller) {
		store(stream, measurement, caller);
		return;
	}

	GArray *waiting = g_hash_table_lookup(stream->waiting, GUINT_TO_POINTER(origin->stack));

	if (!waiting) {
		waiting = g_array_new(FALSE, FALSE, sizeof(measurement));
		g_hash_table_insert(stream->waiting, GUINT_TO_POINTER(origin->stack), waiting);
	}
	g_array_append_val(waiting, measurement);
}

static bool add_call(struct agent_stream *stream, const struct agent_call *call)
{
	bool has_failed = call->record.kind == AGENT_FAILED_CALL;

	if (!is_known_origin(stream, &call->origin))
		return false;
	measure(stream, &call->origin, has_failed ? METRIC_GPU_FAILED : METRIC_GPU_CALL,
		call->record.time_ns, 0, has_failed ? 0 : call->bytes);
	return true;
}

static bool add_execution(struct agent_stream *stream, const struct agent_execution *execution)
{
	uint64_t start_ns = execution->record.time_ns;
	uint64_t duration_ns = execution->duration_ns, queued_ns = execution->queued_ns;

	if (!is_known_origin(stream, &execution->origin))
		return false;
	if (queued_ns != AGENT_NOT_MEASURED)
		measure(stream, &execution->origin, METRIC_GPU_QUEUED, start_ns - queued_ns,
			queued_ns, queued_ns);
	measure(stream, &execution->origin,
		execution->record.kind == AGENT_WAIT ? METRIC_GPU_WAIT : METRIC_GPU, start_ns,
		duration_ns, duration_ns);
	return true;
}

static void enter_block(struct agent_stream *stream, struct process *process,
			const struct agent_block *block)
{
	static const enum memory_kind kinds[] = { [AGENT_HEAP_BLOCK] = MEMORY_HEAP,
						  [AGENT_SAMPLED_HEAP_BLOCK] = MEMORY_HEAP_SAMPLED,
						  [AGENT_BUFFER] = MEMORY_RUNTIME_BUFFER };
	struct recording *recording = stream->recording;
	const struct agent_allocation *allocation = (const void *)block;
	struct memory_change change = { .time_ns = MIN(block->record.time_ns, now_ns()),
					.address = block->name,
					.action = MEMORY_FREE,
					.kind = kinds[block->kind] };

	if (!process || !recording->has_memory)
		return;
	if (block->record.kind == AGENT_RELEASE) {
		memory_books_enter(recording->memory, process, change, NULL);
		return;
	}

	struct raw_stack raw = unpack(&allocation->stack);

	raw.is_of_gpu_call = block->kind == AGENT_BUFFER;
	change.action = MEMORY_ALLOCATE;
	change.size = allocation->bytes;
	change.thread = process_thread(recording->processes, process, allocation->thread.tid,
				       allocation->thread.name);
	memory_books_enter(recording->memory, process, change, &raw);
}

static void note_own_allocator(struct agent_stream *stream, const struct process *process)
{
	if (process)
		recording_note(stream->recording,
			       HEAP_UNSEEN_NOTE
			       "%s has an allocator of its own linked in. Its memory "
			       "counts as mapped; attaching with --heap can see it.",
			       process->row.name);
}

static void add_note(struct agent_stream *stream, const struct process *process,
		     const struct agent_note *note)
{
	g_autofree char *text = g_strconcat(note->runtime, ": ", note->text, NULL);

	if (process && g_hash_table_size(stream->notes) < NOTES_MAX &&
	    g_hash_table_add(stream->notes, g_strdup(text)))
		recording_note_of(stream->recording, process, "%s", text);
}

bool agent_stream_add(struct agent_stream *stream, struct process *process,
		      const struct agent_record *record)
{
	const void *body = record;

	if (process && stream->recording->has_timer)
		list_new_code(stream, process, record);
	switch (record->kind) {
	case AGENT_THREAD:
		define_thread(stream, process, body);
		return true;
	case AGENT_OPERATION:
		define_operation(stream, body);
		if (process && !direction_names[((const struct agent_operation *)body)->direction])
			process->has_launches = true;
		return true;
	case AGENT_STACK:
		return define_stack(stream, process, body);
	case AGENT_RANGE:
		return define_range(stream, body);
	case AGENT_RANGE_CHANGE:
		return change_range(stream, process, body);
	case AGENT_WARM_UP:
		warm_up(stream, process, body);
		return true;
	case AGENT_EXECUTION:
	case AGENT_WAIT:
		return add_execution(stream, body);
	case AGENT_ALLOCATION:
	case AGENT_RELEASE:
		enter_block(stream, process, body);
		return true;
	case AGENT_SAMPLE:
	case AGENT_MAPPINGS:
	case AGENT_USAGE:
		add_from_timer(stream->recording, process, record);
		return true;
	case AGENT_NOTE:
		add_note(stream, process, body);
		return true;
	case AGENT_OWN_ALLOCATOR:
		note_own_allocator(stream, process);
		return true;
	default:
		return add_call(stream, body);
	}
}
