#include "collect/stacks.h"

#include <string.h>

#include "collect/naming.h"
#include "collect/recording.h"
#include "collect/spaces.h"
#include "unwind_step.h"

/* An allocator is never so deep that a longer stack would not have left it. */
#define ALLOCATOR_FRAMES_MAX 12

struct stacks {
	struct recording *recording;
	struct id_map kernel_locations; /* by address */
	GQueue waiting;
	size_t waiting_bytes;
	uint64_t tables_seen;
};

/* A stack on its way to the catalog. A waiting one is followed by its note and its slice. */
struct walk {
	struct address_space *space;
	enum stack_end end;
	uint32_t range;
	bool is_in_heap_agent, is_in_cupti;
	uint32_t count, kernel_count; /* of locations in all, and of those the kernel's */
	uint32_t locations[STACK_MAX_KERNEL_FRAMES + STACK_MAX_FRAMES]; /* leaf first */
	struct unwind_state state;					/* of the last location */
	struct stack_slice slice;
	stack_handler *handler;
	void *context;
	size_t size;
};

struct unwind_memory {
	const uint64_t *pool;
	const struct stack_slice *slice;
};

UNWIND_INLINE bool unwind_read_pool(struct unwind_memory *memory, __u32 position, __u64 *word)
{
	if (position >= UNWIND_POOL_WORDS)
		return false;
	*word = memory->pool[position];
	return true;
}

static bool slice_has_byte(const struct stack_slice *slice, uint64_t address)
{
	uint64_t page = address / STACK_PAGE_SIZE - slice->start / STACK_PAGE_SIZE;

	return address - slice->start < slice->size &&
	       (page >= 32 || !(slice->missing_pages >> page & 1));
}

UNWIND_INLINE bool unwind_read_stack(struct unwind_memory *memory, __u64 address, __u64 *word)
{
	const struct stack_slice *slice = memory->slice;

	if (!slice_has_byte(slice, address) || !slice_has_byte(slice, address + sizeof(*word) - 1))
		return false;
	memcpy(word, (const char *)slice->bytes + (address - slice->start), sizeof(*word));
	return true;
}

struct stacks *stacks_new(struct recording *recording)
{
	struct stacks *stacks = g_new0(struct stacks, 1);

	stacks->recording = recording;
	return stacks;
}

static void free_waiting_walk(void *walk)
{
	address_space_unref(((struct walk *)walk)->space);
	g_free(walk);
}

void stacks_free(struct stacks *stacks)
{
	if (!stacks)
		return;
	g_queue_clear_full(&stacks->waiting, free_waiting_walk);
	id_map_release(&stacks->kernel_locations);
	g_free(stacks);
}

static uint32_t named_location(struct catalog *catalog, const char *kind, const char *module,
			       const char *name)
{
	return catalog_named_location(catalog, catalog_module(catalog, kind, module), name);
}

static uint32_t kernel_location(struct stacks *stacks, uint64_t address)
{
	struct recording *recording = stacks->recording;
	uint32_t location = id_map_find(&stacks->kernel_locations, address);

	if (location)
		return location;

	const char *name = kernel_names_find(recording->kernel_names, address);

	if (kernel_names_are_hidden(recording->kernel_names))
		recording_note(recording, "The kernel's functions have no names, because "
					  "/proc/kallsyms hides their addresses: record with "
					  "CAP_SYSLOG, and kernel.kptr_restrict below 2.");
	location =
		named_location(recording->catalog, "kernel", "[kernel]", name ? name : "[kernel]");
	id_map_add(&stacks->kernel_locations, address, location);
	return location;
}

/* Returns the frame's mapping, or NULL: then it is no frame, and the step to it was wrong. */
static const struct mapping *add_frame(struct stacks *stacks, struct walk *walk, uint64_t address,
				       const struct mapping *guess)
{
	const struct mapping *mapping = guess && address >= guess->start && address < guess->end
						? guess
						: address_space_find(walk->space, address);

	walk->is_in_heap_agent |= mapping && mapping->binary->is_heap_agent;
	if (walk->is_in_cupti && mapping &&
	    (strstr(mapping->binary->path, "/libcupti") ||
	     strstr(mapping->binary->path, "/libze_tracing_layer.so")))
		return mapping;
	walk->is_in_cupti = false;
	if (mapping)
		walk->locations[walk->count++] =
			binary_location(mapping->binary, mapping_file_offset(mapping, address));
	else if (walk->count == walk->kernel_count)
		walk->locations[walk->count++] = named_location(stacks->recording->catalog,
								"native", "[unknown]", "[unknown]");
	return mapping;
}

static enum stack_end explain(enum stack_end end, const struct mapping *last)
{
	return end == STACK_NO_UNWIND_DATA ? last->binary->no_table : end;
}

/* Takes the walker's frames for as long as it used the rows of what was really mapped. */
static enum stack_end check_frames(struct stacks *stacks, struct walk *walk,
				   const struct raw_stack *raw)
{
	const struct mapping *mapping = NULL;

	for (uint32_t i = 0; i < MIN(raw->frame_count, STACK_MAX_FRAMES); i++) {
		const struct stack_frame *frame = &raw->frames[i];

		mapping = add_frame(stacks, walk, frame->address, mapping);
		if (!mapping)
			return STACK_BAD_FRAME;
		if (frame->mapping && frame->mapping != mapping->serial)
			return STACK_REMAPPED;
	}
	if (raw->end == STACK_WALKER_BUSY)
		return raw->end;
	if (!mapping)
		return raw->end == STACK_KERNEL_ONLY && walk->count ? raw->end : STACK_UNREADABLE;
	if (raw->end != STACK_NO_TABLE)
		return explain(raw->end, mapping);
	binary_load_table(mapping->binary);
	if (mapping->binary->table_state == TABLE_SETTLED && !mapping->binary->table.bucket_count)
		return mapping->binary->no_table;
	return STACK_NO_TABLE;
}

/*
 * In an epilogue the unwind data still places a register below the stack pointer, where a copy
 * that starts at the pointer lacks it. But it has been popped, so the leaf has its value.
 */
static void take_popped_registers(struct walk *walk, const struct unwind_state *leaf)
{
	struct unwind_state *caller = &walk->state;

	for (int i = 0; i < UNWIND_REGISTERS; i++) {
		if (!(caller->indirect & UNWIND_BIT(i)) ||
		    caller->registers[i] >= walk->slice.start)
			continue;
		caller->registers[i] = leaf->registers[i];
		caller->indirect &= ~UNWIND_BIT(i);
	}
}

static enum stack_end step(struct unwind_memory *memory, const struct mapping *mapping,
			   struct walk *walk)
{
	struct unwind_mapping described = spaces_describe(mapping);

	if (walk->state.is_return_address || walk->slice.start != walk->state.registers[UNWIND_RSP])
		return unwind_step(memory, &described, &walk->state);

	struct unwind_state leaf = walk->state;
	enum stack_end end = unwind_step(memory, &described, &walk->state);

	if (end == STACK_CONTINUES)
		take_popped_registers(walk, &leaf);
	return end;
}

/* Walks on through the slice. STACK_NO_TABLE means that a table is on its way. */
static enum stack_end continue_walk(struct stacks *stacks, struct walk *walk)
{
	struct unwind_memory memory = { unwind_pool_words(stacks->recording->pool), &walk->slice };
	const struct mapping *mapping =
		address_space_find(walk->space, unwind_address(&walk->state));

	while (mapping) {
		binary_load_table(mapping->binary);
		if (mapping->binary->table_state != TABLE_SETTLED)
			return STACK_NO_TABLE;

		enum stack_end end = step(&memory, mapping, walk);

		if (end == STACK_UNREADABLE)
			return walk->slice.end_if_short ?: STACK_SLICE_TOO_SHORT;
		if (end != STACK_CONTINUES)
			return explain(end, mapping);
		if (walk->count - walk->kernel_count == STACK_MAX_FRAMES)
			return STACK_TOO_DEEP;
		mapping = add_frame(stacks, walk, unwind_address(&walk->state), mapping);
	}
	return STACK_BAD_FRAME;
}

static void deliver(struct stacks *stacks, const struct walk *walk, const void *note)
{
	struct catalog *catalog = stacks->recording->catalog;
	uint32_t left = walk->count;

	if (!walk->handler)
		return;

	uint32_t stack = catalog_root_in(catalog, walk->range, walk->end,
					 left ? walk->locations[--left] : 0);

	while (left)
		stack = catalog_callee(catalog, stack, walk->locations[--left]);

	bool is_short = walk->end != STACK_COMPLETE && walk->count < ALLOCATOR_FRAMES_MAX;

	walk->handler(walk->context, note,
		      (struct resolved_stack){ stack, walk->is_in_heap_agent || is_short });
}

static void put_aside(struct stacks *stacks, const struct walk *walk, const void *note,
		      size_t note_size)
{
	size_t size = sizeof(*walk) + note_size + walk->slice.size;
	struct walk *copy = g_malloc(size);
	char *tail = (char *)(copy + 1);

	*copy = *walk;
	copy->size = size;
	address_space_ref(copy->space);
	if (note_size)
		memcpy(tail, note, note_size);
	if (walk->slice.size)
		copy->slice.bytes = memcpy(tail + note_size, walk->slice.bytes, walk->slice.size);
	stacks->waiting_bytes += size;
	g_queue_push_tail(&stacks->waiting, copy);
}

void stacks_resolve(struct stacks *stacks, struct process *process, const struct raw_stack *raw,
		    stack_handler *handler, void *context, const void *note, size_t note_size)
{
	struct walk walk; /* not zeroed: most of it is room for frames */

	walk.space = process->space;
	walk.is_in_heap_agent = false;
	walk.range = raw->range;
	walk.is_in_cupti = raw->may_begin_in_cupti;
	walk.handler = handler;
	walk.context = context;
	walk.count = walk.kernel_count = MIN(raw->kernel_frame_count, STACK_MAX_KERNEL_FRAMES);
	/* All but the first are return addresses. */
	for (uint32_t i = 0; i < walk.kernel_count; i++)
		walk.locations[i] = kernel_location(stacks, raw->kernel_frames[i] - (i > 0));
	walk.end = check_frames(stacks, &walk, raw);
	if (walk.end == STACK_NO_TABLE && raw->resume) {
		walk.state = *raw->resume;
		walk.slice = raw->slice;
		walk.end = continue_walk(stacks, &walk);
		if (walk.end == STACK_NO_TABLE &&
		    stacks->waiting_bytes <
			    STACKS_WAITING_MAX_BYTES +
				    raw->is_of_gpu_call * STACKS_WAITING_FOR_GPU_BYTES) {
			put_aside(stacks, &walk, note, note_size);
			return;
		}
	}
	deliver(stacks, &walk, note);
}

void stacks_resume(struct stacks *stacks, bool give_up)
{
	uint64_t tables_settled = stacks->recording->binaries->tables_settled;

	if (tables_settled == stacks->tables_seen && !give_up)
		return;
	stacks->tables_seen = tables_settled;
	for (size_t left = stacks->waiting.length; left; left--) {
		struct walk *walk = g_queue_pop_head(&stacks->waiting);

		walk->end = continue_walk(stacks, walk);
		if (walk->end == STACK_NO_TABLE && !give_up) {
			g_queue_push_tail(&stacks->waiting, walk);
			continue;
		}
		deliver(stacks, walk, walk + 1);
		stacks->waiting_bytes -= walk->size;
		free_waiting_walk(walk);
	}
}

void stacks_sweep(struct stacks *stacks, struct row_cache *rows)
{
	for (const GList *link = stacks->waiting.head; link; link = link->next) {
		const struct walk *walk = link->data;

		for (uint32_t i = 0; i < walk->count; i++)
			row_cache_keep(rows, TABLE_LOCATIONS, walk->locations[i]);
	}
	id_map_release(&stacks->kernel_locations);
}

size_t stacks_waiting_bytes(const struct stacks *stacks)
{
	return stacks->waiting_bytes;
}
