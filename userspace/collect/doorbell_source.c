#include "collect/doorbell_source.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/epoll.h>

#include "agent_channel.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "collect/bpf_support.h"
#include "collect/doorbell_library.h"
#include "collect/doorbell_stream.h"
#include "collect/probed_files.h"
#include "collect/ring.h"
#include "collect/sample_source.h"
#include "collect/uprobes.h"
#include "doorbell.skel.h"

#define UNSEEN "The AMD kernels of a process are unseen"
#define SAMPLING_PATIENCE_NS (250 * NS_PER_MS)

/* A process, from one exec to the next. */
struct image {
	uint32_t process;
	pid_t pid;
	uint64_t epoch;
	uint32_t last_serial; /* of the mappings that have been looked at */
	const char *tool;     /* one that it has loaded, and that may hold its queues */

	GPtrArray *libraries; /* of struct doorbell_library */
	guint libraries_asked, libraries_placed;
	uint64_t unprobed_since_ns, gap_ns;
	struct doorbell_process state;	/* as last seen; all zeros until it is admitted */
	struct doorbell_stream *stream; /* NULL until its first event */
	bool is_given_up;
};

struct doorbell_source {
	struct source source;
	struct recording *recording;
	const struct sampler *sampler;
	struct doorbell_bpf *bpf;
	struct ring ring;
	struct uprobes *uprobes; /* NULL unless the program is loaded */
	struct queue_sampler *queues;
	struct timeline *timeline; /* during a drain */
	uint64_t drained_ns;
	GHashTable *images; /* by the id of their process */
	GHashTable *libraries;
	uint64_t longest_gap_ns;
	bool is_stopped;
};

static const char *const faults[] = {
	[FAULT_SIGNAL] = "a signal is of no known kind",
	[FAULT_QUEUE] = "a doorbell leads to no queue of the known layout",
	[FAULT_INDEX] = "a queue's indices contradict its doorbell",
	[FAULT_PACKET] = "a packet is of no known form",
};

static const struct {
	const char *library, *name;
} tools[] = {
	{ "/librocprofiler64.so", "rocprof" },
	{ "/librocprofiler-sdk.so", "rocprofiler-sdk" },
	{ "/" AGENT_FILE_NAME, "another rankflame's agent" },
};

static struct image *image_by_id(const struct doorbell_source *source, uint32_t process)
{
	return g_hash_table_lookup(source->images, GUINT_TO_POINTER(process));
}

static const struct process *process_of(const struct doorbell_source *source,
					const struct image *image)
{
	return process_find(source->recording->processes, image->pid);
}

static int states_fd(const struct doorbell_source *source)
{
	return bpf_map__fd(source->bpf->maps.doorbell_processes);
}

/* Probes outlast an exec for a moment, and what they see then is not the old program's. */
static struct doorbell_stream *stream_of(struct doorbell_source *source,
					 const struct process *process)
{
	struct image *image = process ? image_by_id(source, process->id) : NULL;

	if (!image || !image->state.admitted_ns || image->epoch != process->epoch)
		return NULL;
	if (!image->stream)
		image->stream = doorbell_stream_new(source->recording, process, source->queues,
						    states_fd(source), image->state.admitted_ns);
	return image->stream;
}

static void handle_ring(void *context, const struct stack_event *event)
{
	struct doorbell_source *source = context;
	struct doorbell_stream *stream = stream_of(source, event->process);

	if (stream)
		doorbell_stream_add_ring(stream, event);
	else if (((const struct slot *)event->detail)->is_kernel)
		recording_count_loss(source->recording, event->process->id, LOSS_LAUNCH_EVENTS, 1);
}

static void handle_event(void *context, const void *data, size_t size G_GNUC_UNUSED)
{
	struct doorbell_source *source = context;
	const struct event_header *header = data;
	struct process *process = process_find(source->recording->processes, (pid_t)header->pid);
	struct doorbell_stream *stream = stream_of(source, process);

	if (stream)
		doorbell_stream_add_event(stream, process, header);
}

static void read_event(void *context, const void *data, size_t size)
{
	struct doorbell_source *source = context;

	timeline_add(source->timeline, ((const struct event_header *)data)->time_ns, handle_event,
		     source, data, size);
}

static void give_up(struct doorbell_source *source, struct image *image)
{
	image->is_given_up = true;
	if (image->state.admitted_ns)
		uprobes_remove(source->uprobes, image->process);
}

static void cannot_probe(struct doorbell_source *source, struct image *image,
			 const struct doorbell_library *library, const char *why)
{
	recording_note_of(source->recording, process_of(source, image),
			  UNSEEN ", since %s could not be probed: %s.", library->binary->path, why);
	give_up(source, image);
}

static void take_answers(struct doorbell_source *source)
{
	struct uprobe_request answer;

	while (uprobes_next_answer(source->uprobes, &answer)) {
		struct image *image = image_by_id(source, answer.process);
		bool matters = image && image->epoch == answer.epoch && answer.code != -ESRCH &&
			       answer.code != -ECANCELED;

		if (matters && answer.code) {
			cannot_probe(source, image, answer.context,
				     uprobes_refusal_text(answer.code));
		} else if (matters) {
			image->libraries_placed++;
			image->gap_ns =
				MAX(image->gap_ns, answer.placed_ns - image->unprobed_since_ns);
		}
		doorbell_library_unref(answer.context);
	}
}

static void drain(struct source *base, struct timeline *timeline)
{
	struct doorbell_source *source = (struct doorbell_source *)base;

	if (!source->uprobes)
		return;
	source->drained_ns = now_ns();
	source->timeline = timeline;
	take_answers(source);
	wake_acknowledge(base->wake_fd);
	ring_drain(&source->ring, read_event, source);
	queue_sampler_drain(source->queues, timeline);
}

static int load_program(struct doorbell_source *source)
{
	struct doorbell_bpf *bpf = source->bpf = doorbell_bpf__open();
	int code;

	if (!bpf)
		return -errno;
	uprobes_prepare(bpf->obj);
	if ((code = sampler_share_maps(source->sampler, bpf->obj)) ||
	    (code = doorbell_bpf__load(bpf)) ||
	    (code = ring_map(&source->ring, bpf_map__fd(bpf->maps.doorbell_ring),
			     DOORBELL_RING_BYTES)) ||
	    (code = wake_on(source->source.wake_fd, bpf_map__fd(bpf->maps.doorbell_ring))))
		return code;
	source->uprobes = uprobes_new(bpf->obj);
	return 0;
}

static bool admit(struct doorbell_source *source, struct image *image)
{
	int code = source->bpf ? 0 : load_program(source);
	struct doorbell_process state = { .admitted_ns = now_ns() };
	struct error err;

	if (code) {
		bpf_explain(&err, code, "load their BPF program");
		recording_note(source->recording, "AMD kernels are unseen for want of probes: %s.",
			       err.text);
	}
	if (!source->uprobes)
		give_up(source, image);
	else if ((code = bpf_map_update_elem(states_fd(source), &image->pid, &state, BPF_ANY)))
		cannot_probe(source, image, image->libraries->pdata[0], g_strerror(-code));
	else
		image->state = state;
	return !image->is_given_up;
}

static void place_what_is_surveyed(struct doorbell_source *source, struct image *image)
{
	while (!image->is_given_up && image->libraries_asked < image->libraries->len) {
		struct doorbell_library *library = image->libraries->pdata[image->libraries_asked];

		if ((!image->state.admitted_ns && !admit(source, image)) || !library->is_surveyed)
			return;
		image->libraries_asked++;
		if (library->problem)
			cannot_probe(source, image, library, library->problem);
		else
			uprobes_place(
				source->uprobes,
				(struct uprobe_request){ .process = image->process,
							 .pid = image->pid,
							 .set = &library->set,
							 .context = doorbell_library_ref(library),
							 .epoch = image->epoch });
	}
}

/* One file can be two binaries, if /proc told of it once and the kernel's events another time. */
static void add_library(struct doorbell_source *source, struct image *image,
			const struct mapping *mapping)
{
	for (guint i = 0; i < image->libraries->len; i++) {
		const struct doorbell_library *known = image->libraries->pdata[i];

		if (known->binary->id.inode == mapping->binary->id.inode &&
		    known->binary->id.device == mapping->binary->id.device)
			return;
	}
	g_ptr_array_add(image->libraries, doorbell_library_get(source->libraries, mapping->binary));
	image->unprobed_since_ns = MAX(mapping->mapped_ns, image->epoch);
}

/* Launches come too fast to wait for the tables that every stack of theirs needs. */
static void load_tables(const struct address_space *space)
{
	for (size_t i = 0; i < space->mappings->len; i++) {
		struct binary *binary = address_space_at(space, i)->binary;

		if (is_hsa_runtime(binary) || strstr(binary->path, "/libamdhip64") ||
		    strstr(binary->path, "/libc.so"))
			binary_load_table(binary);
	}
}

static void look_at_mappings(struct doorbell_source *source, struct image *image,
			     const struct address_space *space)
{
	bool has_news = false;

	for (size_t i = 0; i < space->mappings->len; i++) {
		const struct mapping *mapping = address_space_at(space, i);

		if (mapping->serial <= image->last_serial)
			continue;
		has_news = true;
		if (is_hsa_runtime(mapping->binary))
			add_library(source, image, mapping);
		for (size_t j = 0; j < G_N_ELEMENTS(tools); j++)
			if (strstr(mapping->binary->path, tools[j].library))
				image->tool = tools[j].name;
	}
	image->last_serial = source->recording->processes->last_serial;
	if (!has_news || !image->libraries->len || image->is_given_up)
		return;
	load_tables(space);
	if (!code_translator_in(space))
		return;
	recording_note_of(source->recording, process_of(source, image),
			  UNSEEN ", since under %s a probe would end it.",
			  code_translator_in(space));
	give_up(source, image);
}

static void read_state(struct doorbell_source *source, struct image *image)
{
	struct doorbell_process now;

	if (!image->state.admitted_ns || bpf_map_lookup_elem(states_fd(source), &image->pid, &now))
		return;
	recording_count_loss(source->recording, image->process, LOSS_LAUNCH_EVENTS,
			     now.lost_launches - image->state.lost_launches);
	recording_count_loss(source->recording, image->process, LOSS_UNREADABLE_PACKETS,
			     now.unreadable_rings - image->state.unreadable_rings);
	image->state = now;
	if (!now.fault || now.fault >= G_N_ELEMENTS(faults) || image->is_given_up)
		return;
	recording_note_of(source->recording, process_of(source, image),
			  "The probes on AMD's runtime were turned off in a process, since %s, so "
			  "its kernels are unseen from there on: start the job with rankflame "
			  "record -- COMMAND.",
			  faults[now.fault]);
	give_up(source, image);
}

static void check_image(struct doorbell_source *source, struct image *image)
{
	read_state(source, image);
	/* If it were mapped again, the breakpoints would fall into the middle of its new code. */
	for (guint i = 0; i < image->libraries_asked && !image->is_given_up; i++) {
		const struct doorbell_library *library = image->libraries->pdata[i];

		if (binary_was_overwritten(library->binary))
			cannot_probe(source, image, library,
				     "it was written over; install by renaming");
	}
}

static void say_what_was_missed(struct doorbell_source *source, const struct image *image)
{
	bool has_rung = image->stream && doorbell_stream_has_seen_a_queue(image->stream);

	if (has_rung)
		source->longest_gap_ns = MAX(source->longest_gap_ns, image->gap_ns);
	if (has_rung || image->is_given_up || !image->libraries->len)
		return;
	if (image->libraries_placed < image->libraries->len)
		recording_note_of(
			source->recording, process_of(source, image),
			"A process that had loaded AMD's runtime, or the recording, ended "
			"before the probes were in place, so any kernels of that process "
			"are unseen.");
	else if (image->tool)
		recording_note_of(source->recording, process_of(source, image),
				  "No AMD kernel was seen in a process that has loaded %s. A tool "
				  "that intercepts queues hides them from probes: run the job "
				  "without it.",
				  image->tool);
}

static void end_image(struct doorbell_source *source, struct image *image)
{
	read_state(source, image);
	say_what_was_missed(source, image);
	if (image->state.admitted_ns) {
		uprobes_remove(source->uprobes, image->process);
		bpf_map_delete_elem(states_fd(source), &image->pid);
	}
	g_clear_pointer(&image->stream, doorbell_stream_free);
	g_ptr_array_unref(image->libraries);
	g_hash_table_remove(source->images, GUINT_TO_POINTER(image->process));
}

static struct image *begin_image(struct doorbell_source *source, const struct process *process)
{
	struct image *image = g_new0(struct image, 1);

	image->process = process->id;
	image->pid = process->pid;
	image->epoch = process->epoch;
	image->libraries = g_ptr_array_new_with_free_func((GDestroyNotify)doorbell_library_unref);
	g_hash_table_insert(source->images, GUINT_TO_POINTER(process->id), image);
	return image;
}

static void follow(struct doorbell_source *source, const struct process *process)
{
	struct image *image = image_by_id(source, process->id);
	bool is_target = process->epoch && !process->is_left_out && !process->forget_ns;

	if (image && (image->epoch != process->epoch || !is_target))
		end_image(source, g_steal_pointer(&image));
	if (!is_target)
		return;
	image = image ?: begin_image(source, process);
	if (image->last_serial != source->recording->processes->last_serial)
		look_at_mappings(source, image, process->space);
	if (!source->is_stopped)
		place_what_is_surveyed(source, image);
	if (image->stream)
		doorbell_stream_settle(image->stream, source->drained_ns);
}

static void publish(struct source *base)
{
	struct doorbell_source *source = (struct doorbell_source *)base;
	const GPtrArray *current = source->recording->processes->current;

	/* A pid's old process ends before its new one is admitted. */
	for (int has_ended = true; has_ended >= 0; has_ended--)
		for (guint i = 0; i < current->len; i++)
			if (has_ended == (((struct process *)current->pdata[i])->forget_ns != 0))
				follow(source, current->pdata[i]);
	base->patience_ns = queue_sampler_is_idle(source->queues) ? 0 : SAMPLING_PATIENCE_NS;
}

static void account(struct source *base)
{
	struct doorbell_source *source = (struct doorbell_source *)base;
	GHashTableIter each;
	void *image;

	g_hash_table_iter_init(&each, source->images);
	while (g_hash_table_iter_next(&each, NULL, &image))
		check_image(source, image);
}

static void restate(struct source *base, uint64_t time_ns)
{
	struct doorbell_source *source = (struct doorbell_source *)base;
	GHashTableIter each;
	struct image *image;

	g_hash_table_iter_init(&each, source->images);
	while (g_hash_table_iter_next(&each, NULL, (void **)&image))
		if (image->stream)
			doorbell_stream_restate(image->stream, time_ns);
}

static void stop(struct source *base)
{
	struct doorbell_source *source = (struct doorbell_source *)base;

	source->is_stopped = true;
	if (source->uprobes)
		uprobes_stop(source->uprobes);
}

static void close_source(struct source *base)
{
	struct doorbell_source *source = (struct doorbell_source *)base;
	g_autoptr(GList) images = g_hash_table_get_values(source->images);

	stop(base);
	if (source->uprobes)
		take_answers(source);
	for (GList *link = images; link; link = link->next)
		end_image(source, link->data);
	if (source->longest_gap_ns)
		recording_note(
			source->recording,
			"Probes reached a process up to %.0f ms after it was found to have "
			"AMD's runtime. Kernels launched before that are counted only if they were "
			"still queued at a later launch.",
			ceil((double)source->longest_gap_ns / NS_PER_MS));
	queue_sampler_free(source->queues);
	g_clear_pointer(&source->uprobes, uprobes_free);
	ring_unmap(&source->ring);
	doorbell_bpf__destroy(source->bpf);
	g_hash_table_unref(source->images);
	g_hash_table_unref(source->libraries);
	close_fd(&base->wake_fd);
	g_free(source);
}

struct source *doorbell_source_open(const struct source_parts *parts)
{
	if (!parts->recording->is_attached)
		return NULL;

	struct doorbell_source *source = g_new0(struct doorbell_source, 1);

	source->source = (struct source){ .wake_fd = epoll_create1(EPOLL_CLOEXEC),
					  .drain = drain,
					  .publish = publish,
					  .account = account,
					  .restate = restate,
					  .stop = stop,
					  .close = close_source };
	source->recording = parts->recording;
	source->sampler = parts->sampler;
	source->queues = queue_sampler_new(parts->recording->is_endless);
	source->images = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	source->libraries = g_hash_table_new(NULL, NULL);
	recording_listen(parts->recording, EVENT_DOORBELL,
			 (struct stack_listener){ handle_ring, source, LOSS_LAUNCH_EVENTS });
	return &source->source;
}
