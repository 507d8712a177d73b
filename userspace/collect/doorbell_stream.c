#include "collect/doorbell_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "collect/binaries.h"
#include "collect/doorbell_queue.h"
#include "collect/queue_device.h"
#include "device/attributes.h"
#include "device/kfd.h"

#define QUEUES_MAX 256
#define KERNELS_MAX 65536

/* A launch that raced with an unload is told after the first one that followed it. */
struct kernel {
	struct {
		uint32_t unloads;
		struct code_object *code;
	} now, before;
};

struct doorbell_stream {
	struct doorbell_subject subject;
	struct queue_sampler *sampler;
	GHashTable *queues;  /* by address */
	GHashTable *kernels; /* by kernel_object */
	GHashTable *objects; /* by bias, the last that was fetched */
	uint32_t last_queue;
};

static void free_kernel(void *data)
{
	struct kernel *kernel = data;

	code_object_unref(kernel->now.code);
	code_object_unref(kernel->before.code);
	g_free(kernel);
}

/* As its user, so that the memory of a program with privileges stays closed. */
static int open_memory(const struct doorbell_subject *subject)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/mem", subject->pid);

	identity_borrow(subject->owner);

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	identity_return();
	return fd < 0 ? -errno : fd;
}

struct doorbell_stream *doorbell_stream_new(struct recording *recording,
					    const struct process *process,
					    struct queue_sampler *sampler, int states_fd,
					    uint64_t admitted_ns)
{
	struct doorbell_stream *stream = g_new(struct doorbell_stream, 1);
	cleanup(close_fd) int root = mapped_file_open_root(process->pid);

	*stream = (struct doorbell_stream){
		.subject = { .recording = recording,
			     .process = process->id,
			     .pid = process->pid,
			     .owner = process->owner ?: recording->binaries->user,
			     .states_fd = states_fd,
			     .admitted_ns = admitted_ns,
			     .has_own_root = root >= 0 },
		.sampler = sampler,
		.queues = g_hash_table_new(NULL, NULL),
		.kernels = g_hash_table_new_full(NULL, NULL, NULL, free_kernel),
		.objects =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)code_object_unref),
	};
	stream->subject.memory_fd = open_memory(&stream->subject);
	return stream;
}

static gboolean close_queue(void *address G_GNUC_UNUSED, void *value, void *context)
{
	const struct doorbell_stream *stream = context;
	struct doorbell_queue *queue = value;

	queue_sampler_leave(stream->sampler, &queue->sampling);
	doorbell_queue_free(queue);
	return true;
}

void doorbell_stream_free(struct doorbell_stream *stream)
{
	g_hash_table_foreach_remove(stream->queues, close_queue, stream);
	g_hash_table_unref(stream->queues);
	g_hash_table_unref(stream->kernels);
	g_hash_table_unref(stream->objects);
	close_fd(&stream->subject.memory_fd);
	g_free(stream);
}

/* NULL for AMD's OpenCL, whose launches the probes on the loader count. */
static const char *runtime_at(const struct address_space *space, uint64_t address)
{
	const struct mapping *mapping = address_space_find(space, address);
	const char *path = mapping ? mapping->binary->path : "";

	if (strstr(path, "/libamdocl"))
		return NULL;
	if (strstr(path, "/libamdhip"))
		return "HIP";
	return strstr(path, "/libomptarget") ? "OpenMP" : "HSA";
}

static const char *device_of(pid_t pid, uint64_t doorbell)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/maps", pid);
	g_autofree char *maps = NULL;

	if (access(KFD_SYSFS, F_OK) || !g_file_get_contents(path, &maps, NULL, NULL))
		return NULL;

	g_autofree char *address = queue_device_address(KFD_SYSFS, queue_device_id(maps, doorbell));

	return g_intern_string(address);
}

static const char *why_unsampled(int code)
{
	if (code == -EACCES || code == -EPERM)
		return "its memory may not be read; that takes root or CAP_SYS_PTRACE, and a "
		       "program without privileges of its own";
	if (code == -ENOSPC)
		return G_STRINGIFY(QUEUE_WATCHES_MAX) " other queues were being sampled";
	return g_strerror(-code);
}

static void begin_sampling(struct doorbell_stream *stream, const struct process *process,
			   struct doorbell_queue *queue, uint64_t address)
{
	const struct doorbell_subject *subject = &stream->subject;
	int code = MIN(subject->memory_fd, 0)
			   ?: queue_sampler_watch(stream->sampler, subject->pid, subject->memory_fd,
						  address, &queue->ledger, &queue->sampling);

	if (code) {
		queue_ledger_close(&queue->ledger);
		recording_note_of(subject->recording, process,
				  "The kernels on an AMD queue of a process are counted but not "
				  "timed: %s.",
				  why_unsampled(code));
		return;
	}
	queue->route.is_sampled = true;
	recording_note_of(
		subject->recording, process,
		"Attached, the times of AMD kernels are estimates: %s looked at their queues about "
		"%u times a second. Copies on DMA engines are unseen. For exact times, start the "
		"job "
		"with rankflame record -- COMMAND.",
		queue->sampling.is_by_module ? "the kernel module" : "a thread",
		queue->sampling.rate_hz);
}

static void drop_queue(struct doorbell_stream *stream, uint64_t address)
{
	void *key = GSIZE_TO_POINTER(address), *queue;

	if (g_hash_table_steal_extended(stream->queues, key, NULL, &queue))
		close_queue(key, queue, stream);
}

/* NULL if its slots are not to be counted. */
static struct doorbell_queue *queue_of(struct doorbell_stream *stream, struct process *process,
				       const struct slot *slot)
{
	void *key = GSIZE_TO_POINTER(slot->queue);
	struct doorbell_queue *queue = g_hash_table_lookup(stream->queues, key);

	if (queue && queue->id == slot->queue_id && queue->ledger.size == slot->queue_size)
		return queue;

	const char *runtime = runtime_at(process->space, slot->caller);

	drop_queue(stream, slot->queue);
	if (!runtime)
		return NULL;
	if (g_hash_table_size(stream->queues) == QUEUES_MAX) {
		recording_note_of(stream->subject.recording, process,
				  "A process had over %d AMD queues, and the kernels on the later "
				  "ones are unseen.",
				  QUEUES_MAX);
		return NULL;
	}
	queue = doorbell_queue_new(
		&stream->subject, slot,
		(struct doorbell_route){ .runtime = runtime,
					 .address = device_of(process->pid, slot->doorbell),
					 .queue = ++stream->last_queue });
	g_hash_table_insert(stream->queues, key, queue);
	process->has_doorbells = true;
	begin_sampling(stream, process, queue, slot->queue);
	return queue;
}

static struct code_object *code_of(const struct doorbell_stream *stream, const struct slot *slot)
{
	const struct kernel *kernel =
		g_hash_table_lookup(stream->kernels, GSIZE_TO_POINTER(slot->packet.kernel_object));

	if (kernel && kernel->now.unloads == slot->unloads)
		return kernel->now.code;
	return kernel && kernel->before.unloads == slot->unloads ? kernel->before.code : NULL;
}

static void add_kernel(struct doorbell_stream *stream, const struct process *process,
		       const struct kernel_event *event)
{
	void *bias = GSIZE_TO_POINTER(event->bias), *key = GSIZE_TO_POINTER(event->kernel_object);
	struct kernel *kernel = g_hash_table_lookup(stream->kernels, key);

	if (!kernel && g_hash_table_size(stream->kernels) == KERNELS_MAX)
		return;
	if (!kernel)
		g_hash_table_insert(stream->kernels, key, kernel = g_new0(struct kernel, 1));

	struct code_object *code = g_hash_table_lookup(stream->objects, bias);

	if (!code_object_holds(code, event)) {
		if (g_hash_table_size(stream->objects) == CODE_OBJECTS_MAX)
			g_hash_table_remove_all(stream->objects);
		code = code_object_fetch(&stream->subject, process->space, event);
		g_hash_table_insert(stream->objects, bias, code);
	}
	code_object_unref(kernel->before.code);
	kernel->before = kernel->now;
	kernel->now.unloads = event->unloads;
	kernel->now.code = code_object_ref(code);
}

/* Takes origin. */
static void add_ring(struct doorbell_stream *stream, struct doorbell_queue *queue,
		     const struct slot *slot, uint64_t time_ns, struct doorbell_origin *origin)
{
	doorbell_queue_ring(queue, slot, time_ns, code_of(stream, slot), origin);
	doorbell_origin_unref(origin);
}

void doorbell_stream_add_ring(struct doorbell_stream *stream, const struct stack_event *event)
{
	struct doorbell_queue *queue = queue_of(stream, event->process, event->detail);

	if (queue)
		add_ring(stream, queue, event->detail, event->time_ns,
			 doorbell_origin_of(stream->subject.recording, event));
}

static void add_slot(struct doorbell_stream *stream, struct process *process,
		     const struct slot_event *event)
{
	const struct slot *slot = &event->slot;
	struct doorbell_queue *queue = queue_of(stream, process, slot);

	if (!queue)
		return;

	uint32_t thread = process_thread(stream->subject.recording->processes, process,
					 (pid_t)event->tid, NULL);

	if (event->header.kind == SLOT_COVERED)
		doorbell_queue_cover(queue, slot, event->header.time_ns, code_of(stream, slot),
				     thread);
	else
		add_ring(stream, queue, slot, event->header.time_ns,
			 doorbell_origin_without_stack(thread, STACK_NO_ROOM));
}

static void free_queue(struct doorbell_stream *stream, const struct slot_event *event)
{
	struct doorbell_queue *queue =
		g_hash_table_lookup(stream->queues, GSIZE_TO_POINTER(event->slot.queue));

	if (queue)
		queue_ledger_look(&queue->ledger,
				  &(struct queue_look){ .time_ns = event->header.time_ns,
							.since_ns = queue->ledger.last.time_ns,
							.read_index = event->slot.index,
							.state = QUEUE_GONE });
	drop_queue(stream, event->slot.queue);
}

void doorbell_stream_add_event(struct doorbell_stream *stream, struct process *process,
			       const struct event_header *header)
{
	if (header->kind == KERNEL_FOUND)
		add_kernel(stream, process, (const struct kernel_event *)header);
	else if (header->kind == QUEUE_FREED)
		free_queue(stream, (const struct slot_event *)header);
	else
		add_slot(stream, process, (const struct slot_event *)header);
}

bool doorbell_stream_has_seen_a_queue(const struct doorbell_stream *stream)
{
	return stream->last_queue;
}

void doorbell_stream_settle(struct doorbell_stream *stream, uint64_t time_ns)
{
	GHashTableIter each;
	void *queue;

	g_hash_table_iter_init(&each, stream->queues);
	while (g_hash_table_iter_next(&each, NULL, &queue))
		doorbell_queue_settle(queue, time_ns);
}

void doorbell_stream_restate(struct doorbell_stream *stream, uint64_t time_ns)
{
	GHashTableIter each;
	void *queue;

	g_hash_table_iter_init(&each, stream->queues);
	while (g_hash_table_iter_next(&each, NULL, &queue))
		doorbell_queue_restate(queue, time_ns);
}
