#include "collect/mapping_source.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "collect/bpf_support.h"
#include "collect/perf_buffer.h"
#include "collect/unseen.h"
#include "process/procfs.h"

#define ALL_BUFFERS_BYTES (16U << 20)
#define BUFFER_MIN_BYTES (64U << 10)
/* What a user may lock for each CPU without CAP_IPC_LOCK, by default. */
#define BUFFER_MAX_BYTES (512U << 10)

struct comm_record {
	struct perf_event_header header;
	uint32_t pid, tid;
};

struct buffer {
	struct perf_event_mmap_page *control; /* NULL once its timer has ended */
	uint64_t throttled_ns;
};

struct mapping_source {
	struct source source;
	struct recording *recording;
	const struct cpu_timers *timers;
	size_t mapped_bytes;
	GArray *buffers; /* one for each timer */
};

struct reading {
	struct recording *recording;
	struct buffer *buffer;
	struct timeline *timeline;
	uint64_t time_ns; /* of the last record */
};

void mapping_record_apply(struct recording *recording, const struct mmap_record *record)
{
	struct process *process = process_followed(recording->processes, record->pid);
	struct mapping_event event = {
		.time_ns = perf_record_time(&record->header),
		.pid = record->pid,
		.start = record->start,
		.end = record->start + record->length,
		.file_offset = record->file_offset,
		.file = { makedev(record->major, record->minor), record->inode,
			  record->generation },
		.path = record->path,
	};

	if (!process)
		return;
	process_map(recording->processes, process, &event);
	if (!process->is_left_out)
		unseen_check_mapping(recording, process, event.path);
}

static void handle_mapping(void *recording, const void *record, size_t size G_GNUC_UNUSED)
{
	mapping_record_apply(recording, record);
}

static void handle_exec_start(void *context, const void *data, size_t size G_GNUC_UNUSED)
{
	struct recording *recording = context;
	struct process *process =
		process_followed(recording->processes, ((const struct comm_record *)data)->pid);

	if (process)
		process_begin_exec(process);
}

static void handle_overflow(void *context, const void *data G_GNUC_UNUSED,
			    size_t size G_GNUC_UNUSED)
{
	struct processes *processes = ((struct recording *)context)->processes;

	for (size_t i = 0; i < processes->current->len; i++)
		if (!((struct process *)processes->current->pdata[i])->forget_ns)
			procfs_read_mappings(processes, processes->current->pdata[i]);
}

static void read_record(void *context, const struct perf_event_header *record)
{
	struct reading *reading = context;
	struct recording *recording = reading->recording;
	struct timeline *timeline = reading->timeline;
	struct buffer *buffer = reading->buffer;
	uint64_t time_ns = reading->time_ns = perf_record_time(record);

	if (record->type == PERF_RECORD_MMAP2) {
		timeline_add(timeline, time_ns, handle_mapping, recording, record, record->size);
	} else if (record->type == PERF_RECORD_COMM &&
		   (record->misc & PERF_RECORD_MISC_COMM_EXEC)) {
		timeline_add(timeline, time_ns, handle_exec_start, recording, record, record->size);
	} else if (record->type == PERF_RECORD_LOST) {
		recording_count_loss(recording, 0, LOSS_MAPPING_EVENTS,
				     ((const struct lost_record *)record)->count);
	} else if (record->type == PERF_RECORD_THROTTLE) {
		buffer->throttled_ns = time_ns;
	} else if (record->type == PERF_RECORD_UNTHROTTLE && buffer->throttled_ns) {
		recording_count_loss(recording, 0, LOSS_THROTTLED,
				     (time_ns - buffer->throttled_ns) / recording->period_ns);
		buffer->throttled_ns = 0;
	}
}

static void drain_buffer(struct recording *recording, struct buffer *buffer,
			 struct timeline *timeline)
{
	struct reading reading = { recording, buffer, timeline, 0 };

	/* The kernel tells of a loss only with its next record, which may never come. */
	if (perf_buffer_drain(buffer->control, read_record, &reading) < MMAP_RECORD_MAX_BYTES)
		timeline_add(timeline, reading.time_ns, handle_overflow, recording, NULL, 0);
}

static int add_buffers(struct mapping_source *source)
{
	while (source->buffers->len < source->timers->list->len) {
		int fd = cpu_timer_at(source->timers, source->buffers->len)->fd;
		void *control =
			mmap(NULL, source->mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		struct buffer buffer = { .control = control == MAP_FAILED ? NULL : control };
		/* Here EPERM means that the limit on locked memory is reached. */
		int code = buffer.control   ? wake_on(source->source.wake_fd, fd)
			   : errno == EPERM ? -ENOMEM
					    : -errno;

		g_array_append_val(source->buffers, buffer);
		if (code)
			return code;
	}
	return 0;
}

static void unmap_buffer(const struct mapping_source *source, struct buffer *buffer)
{
	if (buffer->control)
		munmap(g_steal_pointer(&buffer->control), source->mapped_bytes);
}

static void drain(struct source *base, struct timeline *timeline)
{
	struct mapping_source *source = (struct mapping_source *)base;

	wake_acknowledge(base->wake_fd);
	if (source->buffers->len < source->timers->list->len) {
		if (add_buffers(source))
			recording_note(
				source->recording,
				"Libraries loaded on a CPU that came online are unseen: raise "
				"the limit on locked memory.");
		/* The CPU has run for a while without a timer. */
		timeline_add(timeline, now_ns(), handle_overflow, source->recording, NULL, 0);
	}
	for (size_t i = 0; i < source->buffers->len; i++) {
		struct buffer *buffer = &g_array_index(source->buffers, struct buffer, i);

		if (buffer->control)
			drain_buffer(source->recording, buffer, timeline);
		if (cpu_timer_at(source->timers, i)->fd < 0)
			unmap_buffer(source, buffer);
	}
}

static void close_source(struct source *base)
{
	struct mapping_source *source = (struct mapping_source *)base;

	for (size_t i = 0; i < source->buffers->len; i++)
		unmap_buffer(source, &g_array_index(source->buffers, struct buffer, i));
	g_array_unref(source->buffers);
	close_fd(&base->wake_fd);
	g_free(source);
}

int mapping_source_open(struct recording *recording, const struct cpu_timers *timers,
			struct source **opened, struct error *err)
{
	struct mapping_source *source = g_new0(struct mapping_source, 1);
	size_t bytes = BUFFER_MAX_BYTES;

	while (bytes > BUFFER_MIN_BYTES && bytes * timers->list->len > ALL_BUFFERS_BYTES)
		bytes /= 2;
	source->source = (struct source){ .wake_fd = epoll_create1(EPOLL_CLOEXEC),
					  .drain = drain,
					  .close = close_source };
	source->recording = recording;
	source->timers = timers;
	source->mapped_bytes = bytes + sysconf(_SC_PAGESIZE);
	source->buffers = g_array_new(false, false, sizeof(struct buffer));

	int code = add_buffers(source);

	if (code) {
		close_source(&source->source);
		return bpf_explain(err, code, "share a sampling timer's buffer");
	}
	*opened = &source->source;
	return 0;
}
