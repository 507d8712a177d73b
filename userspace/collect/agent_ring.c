#include "collect/agent_ring.h"

#include <glib.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define CHUNK_SIZE (256U << 10)

_Static_assert(CHUNK_SIZE >= AGENT_RECORD_MAX, "a chunk holds any record");

/* Any other file could block a read, or answer a touch of the header with SIGBUS. */
static bool is_sealed_channel(int fd)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct statfs file_system;
	struct stat status;

	return seals >= 0 && (seals & AGENT_CHANNEL_SEALS) == AGENT_CHANNEL_SEALS &&
	       fstatfs(fd, &file_system) == 0 && file_system.f_type == TMPFS_MAGIC &&
	       fstat(fd, &status) == 0 && status.st_size == AGENT_CHANNEL_SIZE;
}

bool agent_ring_open(struct agent_ring *ring, int fd)
{
	if (!is_sealed_channel(fd))
		return false;

	void *header = mmap(NULL, AGENT_HEADER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (header == MAP_FAILED)
		return false;
	*ring = (struct agent_ring){ fd, header };
	return true;
}

void agent_ring_close(struct agent_ring *ring)
{
	if (!ring->header)
		return;
	ring->header->is_closed = true;
	munmap(ring->header, AGENT_HEADER_SIZE);
	close(ring->fd);
	ring->header = NULL;
}

static bool is_valid_thread(const struct agent_thread *thread)
{
	return thread->record.size == sizeof(*thread) && thread->tid > 0 &&
	       memchr(thread->name, '\0', sizeof(thread->name));
}

static bool is_valid_operation(const struct agent_operation *operation)
{
	if (operation->record.size < sizeof(*operation) ||
	    operation->direction >= AGENT_DIRECTION_COUNT ||
	    operation->shape.global_dimensions > AGENT_MAX_DIMENSIONS ||
	    operation->shape.group_dimensions > AGENT_MAX_DIMENSIONS)
		return false;

	const char *text = operation->texts;
	const char *end = (const char *)operation + operation->record.size;

	for (int i = 0; i < AGENT_TEXT_COUNT; i++) {
		const char *nul = memchr(text, '\0', end - text);

		if (!nul)
			return false;
		text = nul + 1;
	}
	return true;
}

static bool is_end_of_a_walk(uint32_t end)
{
	return end == STACK_COMPLETE || (end >= STACK_NO_TABLE && end <= STACK_TOO_DEEP);
}

static bool is_valid_stack(const struct agent_stack *stack)
{
	if (stack->record.size < sizeof(*stack) || !is_end_of_a_walk(stack->end) ||
	    !stack->frame_count || stack->frame_count > STACK_MAX_FRAMES)
		return false;
	if (stack->slice_size > (stack->end == STACK_NO_TABLE ? AGENT_SLICE_MAX : 0) ||
	    stack->slice_start > UINT64_MAX - AGENT_SLICE_MAX || stack->resume.indirect ||
	    stack->resume.is_return_address > 1)
		return false;
	return stack->record.size ==
	       sizeof(*stack) + stack->frame_count * sizeof(stack->frames[0]) + stack->slice_size;
}

static bool is_valid_call(const struct agent_call *call)
{
	return call->record.size == sizeof(*call) && call->bytes <= AGENT_WEIGHT_MAX;
}

static bool is_valid_execution(const struct agent_execution *execution)
{
	if (execution->record.size != sizeof(*execution) ||
	    execution->duration_ns > AGENT_WEIGHT_MAX)
		return false;
	return execution->queued_ns == AGENT_NOT_MEASURED ||
	       execution->queued_ns <= MIN(AGENT_WEIGHT_MAX, execution->record.time_ns);
}

static bool is_valid_allocation(const struct agent_allocation *allocation)
{
	size_t size = allocation->block.record.size;

	return size >= sizeof(*allocation) && allocation->block.kind < AGENT_BLOCK_KIND_COUNT &&
	       allocation->bytes <= AGENT_WEIGHT_MAX && is_valid_thread(&allocation->thread) &&
	       allocation->stack.record.size == size - offsetof(struct agent_allocation, stack) &&
	       is_valid_stack(&allocation->stack);
}

static bool is_valid_release(const struct agent_block *block)
{
	return block->record.size == sizeof(*block) && block->kind < AGENT_BLOCK_KIND_COUNT;
}

static bool is_valid_sample(const struct agent_sample *sample)
{
	size_t size = sample->record.size;

	return size >= sizeof(*sample) && sample->periods && sample->periods <= INT32_MAX &&
	       is_valid_thread(&sample->thread) &&
	       sample->stack.record.size == size - offsetof(struct agent_sample, stack) &&
	       is_valid_stack(&sample->stack);
}

static bool is_valid_usage(const struct agent_usage *usage)
{
	return usage->record.size == sizeof(*usage) && usage->cpu_ns <= INT64_MAX >> 4 &&
	       usage->peak_bytes <= AGENT_WEIGHT_MAX;
}

static bool is_valid_note(const struct agent_note *note)
{
	return note->record.size == sizeof(*note) &&
	       memchr(note->runtime, '\0', sizeof(note->runtime)) &&
	       memchr(note->text, '\0', sizeof(note->text));
}

static bool is_valid_range(const struct agent_range *range)
{
	return range->record.size > sizeof(*range) &&
	       memchr(range->interface, '\0', sizeof(range->interface)) &&
	       memchr(range->name, '\0', range->record.size - sizeof(*range));
}

static bool is_valid(const struct agent_record *record)
{
	switch (record->kind) {
	case AGENT_THREAD:
		return is_valid_thread((const void *)record);
	case AGENT_OPERATION:
		return is_valid_operation((const void *)record);
	case AGENT_STACK:
	case AGENT_WARM_UP:
		return is_valid_stack((const void *)record);
	case AGENT_CALL:
	case AGENT_FAILED_CALL:
		return is_valid_call((const void *)record);
	case AGENT_EXECUTION:
	case AGENT_WAIT:
		return is_valid_execution((const void *)record);
	case AGENT_ALLOCATION:
		return is_valid_allocation((const void *)record);
	case AGENT_RELEASE:
		return is_valid_release((const void *)record);
	case AGENT_SAMPLE:
		return is_valid_sample((const void *)record);
	case AGENT_MAPPINGS:
		return record->size >= sizeof(struct agent_mappings);
	case AGENT_USAGE:
		return is_valid_usage((const void *)record);
	case AGENT_RANGE:
		return is_valid_range((const void *)record);
	case AGENT_RANGE_CHANGE:
		return record->size == sizeof(struct agent_range_change);
	case AGENT_NOTE:
		return is_valid_note((const void *)record);
	case AGENT_OWN_ALLOCATOR:
		return true;
	default:
		return false;
	}
}

static bool copy_out(const struct agent_ring *ring, uint64_t position, char *bytes, size_t size)
{
	while (size) {
		size_t offset = position % AGENT_RING_SIZE;
		ssize_t copied = pread(ring->fd, bytes, MIN(size, AGENT_RING_SIZE - offset),
				       (off_t)(AGENT_HEADER_SIZE + offset));

		if (copied <= 0)
			return false;
		position += copied;
		bytes += copied;
		size -= copied;
	}
	return true;
}

/* Leaves a record that the chunk cuts short for the next chunk. */
static bool visit_chunk(const char *chunk, size_t size, uint64_t *position,
			agent_record_visitor *visit, void *context)
{
	size_t offset = 0;

	while (size - offset >= sizeof(struct agent_record)) {
		const struct agent_record *record = (const void *)(chunk + offset);

		if (record->size < sizeof(*record) || record->size > AGENT_RECORD_MAX ||
		    record->size % 8)
			return false;
		if (record->size > size - offset)
			break;
		if (!is_valid(record) || !visit(context, record, *position + record->size))
			return false;
		offset += record->size;
		*position += record->size;
	}
	return offset > 0;
}

bool agent_ring_read(const struct agent_ring *ring, uint64_t *position, uint64_t end,
		     agent_record_visitor *visit, void *context)
{
	if (end - *position > AGENT_RING_SIZE)
		return false;

	g_autofree char *chunk = g_malloc(MIN(end - *position, CHUNK_SIZE));

	while (*position != end) {
		size_t size = MIN(end - *position, CHUNK_SIZE);

		if (!copy_out(ring, *position, chunk, size) ||
		    !visit_chunk(chunk, size, position, visit, context))
			return false;
	}
	return true;
}
