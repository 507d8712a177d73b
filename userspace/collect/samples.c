#include "collect/samples.h"

#include <string.h>

#include "base/clock.h"
#include "collect/agent_ranges.h"
#include "events.h"
#include "process/procfs.h"

#define SLICE_BYTES (STACK_SLICE_PAGES * STACK_PAGE_SIZE)
#define SAMPLE_MAX_BYTES                                                               \
	(sizeof(struct sample_event) + STACK_MAX_FRAMES * sizeof(struct stack_frame) + \
	 STACK_MAX_KERNEL_FRAMES * sizeof(__u64) + sizeof(struct sample_slice))
#define SLICE_PAGES_PER_S 16384

/* The pages that a CPU has sent ahead of its sample. */
struct slice_pages {
	uint64_t time_ns;
	uint64_t missing; /* a bit for each page */
	char bytes[SLICE_BYTES];
};

struct samples {
	struct recording *recording;
	struct timeline *timeline; /* during a drain */
	GHashTable *pages_by_walker;
	uint64_t refilled_ns;
	char joined[SAMPLE_MAX_BYTES + sizeof(struct slice_pages)];
};

/* What is kept of a sample until its stack is known. */
struct sample_note {
	uint64_t time_ns, weight_ns;
	uint32_t process, thread;
};

struct samples *samples_new(struct recording *recording)
{
	struct samples *samples = g_new0(struct samples, 1);

	samples->recording = recording;
	samples->pages_by_walker = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return samples;
}

void samples_free(struct samples *samples)
{
	if (samples)
		g_hash_table_unref(samples->pages_by_walker);
	g_free(samples);
}

static void put_record(void *context, const void *data, struct resolved_stack stack)
{
	const struct recording *recording = context;
	const struct sample_note *note = data;
	struct record record = { .time_ns = note->time_ns,
				 .thread = note->thread,
				 .stack = stack.id,
				 .metric = METRIC_CPU,
				 .count = 1,
				 .weight = note->weight_ns };

	store_put_record(recording->store, note->process, &record);
}

void samples_put(struct recording *recording, struct process *process, uint32_t thread,
		 uint64_t time_ns, uint64_t weight_ns, const struct raw_stack *raw)
{
	struct sample_note note = { time_ns, weight_ns, process->id, thread };
	struct raw_stack ranged = *raw;

	ranged.range = agent_ranges_find(recording->ranges, process, thread);
	stacks_resolve(recording->stacks, process, &ranged, put_record, recording, &note,
		       sizeof(note));
}

static size_t size_without_slice(const struct sample_event *event)
{
	return sizeof(*event) + event->frame_count * sizeof(struct stack_frame) +
	       (event->header.kind == EVENT_SAMPLE ? event->kernel_frame_count * sizeof(__u64)
						   : STACK_EVENT_DETAIL_BYTES);
}

/* A process whose fork or exec event was lost sends slices until it is taken up here. */
static struct process *catch_up(struct processes *processes, struct process *process, pid_t pid,
				uint64_t epoch)
{
	if (process && process->epoch >= epoch)
		return process;
	if (!process || process->forget_ns)
		process = process_fork(processes, 0, pid, epoch);
	process->epoch = epoch;
	process->republish_ns = 0;
	procfs_read_mappings(processes, process);
	return process->is_left_out ? NULL : process;
}

static void handle_sample(void *context, const void *data, size_t size)
{
	struct recording *recording = context;
	const struct sample_event *event = data;
	const struct stack_listener *listener = &recording->listeners[event->header.kind];
	struct process *process = process_find(recording->processes, event->header.pid);
	struct raw_stack raw = { .end = event->end,
				 .frames = (const struct stack_frame *)(event + 1),
				 .frame_count = event->frame_count,
				 .kernel_frame_count = event->kernel_frame_count };

	if (!process && process_is_left_out(recording->processes, event->header.pid))
		return;
	raw.kernel_frames = (const __u64 *)(raw.frames + raw.frame_count);
	if (size > size_without_slice(event)) {
		const struct sample_slice *slice = data + size_without_slice(event);
		const struct slice_pages *pages = (const void *)(slice + 1);

		raw.resume = &slice->resume;
		raw.slice = (struct stack_slice){ pages->bytes, slice->start,
						  slice->page_count * STACK_PAGE_SIZE,
						  pages->missing, STACK_SLICE_TOO_SHORT };
		process = catch_up(recording->processes, process, event->header.pid, slice->epoch);
	}
	if (!process) {
		recording_count_loss(
			recording, 0,
			listener->handler ? listener->loss : LOSS_SAMPLE_UNKNOWN_PROCESS, 1);
		return;
	}

	uint64_t time_ns = event->header.time_ns;
	uint32_t thread = event->tid ? process_thread(recording->processes, process, event->tid,
						      event->thread_name)
				     : 0;

	if (listener->handler)
		listener->handler(listener->context,
				  &(struct stack_event){ time_ns, process, thread,
							 raw.frames + raw.frame_count, &raw });
	else if (event->header.kind == EVENT_SAMPLE)
		samples_put(recording, process, thread, time_ns, recording->period_ns, &raw);
}

/* A CPU has a walker for each kind of event, and they can interrupt one another. */
static void *walker_of(const struct event_header *header)
{
	uint32_t kind = header->kind == EVENT_STACK_PAGE
				? ((const struct stack_page_event *)header)->event_kind
				: header->kind;

	return GUINT_TO_POINTER(header->cpu * EVENT_KIND_COUNT + kind);
}

static struct slice_pages *pages_of(struct samples *samples, const struct event_header *header)
{
	struct slice_pages *pages =
		g_hash_table_lookup(samples->pages_by_walker, walker_of(header));

	if (!pages || pages->time_ns != header->time_ns) {
		pages = g_new(struct slice_pages, 1);
		pages->time_ns = header->time_ns;
		pages->missing = UINT32_MAX;
		g_hash_table_insert(samples->pages_by_walker, walker_of(header), pages);
	}
	return pages;
}

static void add_sample_with_slice(struct samples *samples, const struct sample_event *event,
				  size_t size)
{
	const struct sample_slice *slice = (const void *)event + size_without_slice(event);
	size_t pages_size =
		offsetof(struct slice_pages, bytes) + slice->page_count * STACK_PAGE_SIZE;

	memcpy(samples->joined, event, size);
	memcpy(samples->joined + size, pages_of(samples, &event->header), pages_size);
	g_hash_table_remove(samples->pages_by_walker, walker_of(&event->header));
	timeline_add(samples->timeline, event->header.time_ns, handle_sample, samples->recording,
		     samples->joined, size + pages_size);
}

static void read_event(void *context, const void *data, size_t size)
{
	struct samples *samples = context;
	const struct event_header *header = data;

	if (header->kind == EVENT_STACK_PAGE) {
		const struct stack_page_event *page = data;
		struct slice_pages *pages = pages_of(samples, header);

		memcpy(pages->bytes + page->index * STACK_PAGE_SIZE, page->bytes, STACK_PAGE_SIZE);
		pages->missing &= ~(UINT64_C(1) << page->index);
	} else if (size > size_without_slice(data)) {
		add_sample_with_slice(samples, data, size);
	} else {
		timeline_add(samples->timeline, header->time_ns, handle_sample, samples->recording,
			     data, size);
	}
}

void samples_drain(struct samples *samples, struct ring *ring, struct timeline *timeline)
{
	samples->timeline = timeline;
	ring_drain(ring, read_event, samples);
}

/* The rate bounds what slices cost the job, and the room what they cost the collector. */
void samples_refill_budget(struct samples *samples, int64_t *pages)
{
	int64_t left = __atomic_load_n(pages, __ATOMIC_RELAXED);
	uint64_t time_ns = now_ns();
	int64_t earned =
		MIN(time_ns - samples->refilled_ns, NS_PER_S) * SLICE_PAGES_PER_S / NS_PER_S;
	int64_t room = ((int64_t)STACKS_WAITING_MAX_BYTES -
			(int64_t)stacks_waiting_bytes(samples->recording->stacks)) /
		       STACK_PAGE_SIZE;

	samples->refilled_ns = time_ns;
	__atomic_fetch_add(pages, MIN(earned, room - left), __ATOMIC_RELAXED);
}
