#include "collect/probe_source.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "collect/bpf_support.h"
#include "collect/probe_program.h"
#include "collect/probe_stream.h"
#include "collect/probed_files.h"
#include "collect/unseen.h"

#define UNSEEN "Some of the job's kernel launches are unseen"

/* A process, from one exec to the next. */
struct image {
	uint32_t process;
	pid_t pid;
	uint64_t epoch;
	uint32_t last_serial; /* of the mappings that have been looked at */
	const char *driver;   /* the runtime of the last GPU driver that it has loaded, or NULL */
	bool has_opencl_driver, has_opencl_loader;

	/* The rest is of use only once it has mapped a runtime's library. */
	GPtrArray *waiting, *probed; /* of struct probed_file; NULL before then */
	struct probe_stream stream;
	unsigned int libraries_unplaced;
	uint64_t unprobed_since_ns, longest_gap_ns;
	bool is_admitted, has_launched, is_given_up, had_no_main_thread;
	bool must_not_be_probed;
	uint64_t lost_launches_seen;
};

struct probe_source {
	struct source source;
	struct recording *recording;
	const struct sampler *sampler;
	struct probe_program program;
	struct timeline *timeline; /* during a drain */
	GHashTable *images;	   /* by the id of their process */
	GHashTable *files;
	uint32_t last_process; /* the newest as of the last round */
	uint64_t longest_gap_ns;
	bool is_stopped;
};

static struct image *image_by_id(const struct probe_source *source, uint32_t process)
{
	return g_hash_table_lookup(source->images, GUINT_TO_POINTER(process));
}

/* Probes outlast an exec for a moment, and what they see then is not the old program's. */
static struct image *probed_image(const struct probe_source *source, const struct process *process)
{
	struct image *image = process ? image_by_id(source, process->id) : NULL;

	return image && image->probed && image->epoch == process->epoch ? image : NULL;
}

static void handle_launch(void *context, const struct stack_event *event)
{
	struct probe_source *source = context;
	struct image *image = probed_image(source, event->process);

	if (image)
		image->has_launched = true;
	probe_stream_add_launch(image ? &image->stream : NULL, source->recording, event);
}

static void handle_handle(void *context, const void *data, size_t size)
{
	struct probe_source *source = context;
	const struct handle_event *event = data;
	struct image *image =
		probed_image(source, process_find(source->recording->processes, event->header.pid));

	if (image)
		probe_stream_add_handle(&image->stream, event, size);
}

static void read_event(void *context, const void *data, size_t size)
{
	struct probe_source *source = context;

	timeline_add(source->timeline, ((const struct event_header *)data)->time_ns, handle_handle,
		     source, data, size);
}

static void give_up(struct probe_source *source, struct image *image,
		    const struct probed_file *library, const char *why)
{
	image->is_given_up = true;
	recording_note_of(source->recording, process_find(source->recording->processes, image->pid),
			  UNSEEN ", since %s could not be probed: %s.", library->binary->path, why);
}

static void take_answer(struct probe_source *source, const struct uprobe_request *answer)
{
	struct image *image = image_by_id(source, answer->process);
	const struct probed_file *file = answer->context;

	/* Without its return sites a file only gives no names, which kernel@<handle> then shows. */
	if (!image || image->epoch != answer->epoch || !file->runtime || answer->code == -ESRCH ||
	    answer->code == -ECANCELED)
		return;
	if (answer->code) {
		give_up(source, image, file, uprobes_refusal_text(answer->code));
		return;
	}
	image->longest_gap_ns =
		MAX(image->longest_gap_ns, answer->placed_ns - image->unprobed_since_ns);
	if (!--image->libraries_unplaced)
		image->stream.watched_ns = answer->placed_ns;
}

static void take_answers(struct probe_source *source)
{
	struct uprobe_request answer;

	while (uprobes_next_answer(source->program.uprobes, &answer)) {
		take_answer(source, &answer);
		probed_file_unref(answer.context);
	}
}

static void drain(struct source *base, struct timeline *timeline)
{
	struct probe_source *source = (struct probe_source *)base;

	if (!source->program.uprobes)
		return;
	take_answers(source);
	wake_acknowledge(base->wake_fd);
	source->timeline = timeline;
	ring_drain(&source->program.handle_ring, read_event, source);
}

static bool add_file(struct probe_source *source, struct image *image, struct binary *binary)
{
	if (probed_files_hold(image->waiting, binary) || probed_files_hold(image->probed, binary))
		return false;
	g_ptr_array_add(image->waiting,
			probed_file_get(source->files, binary, probed_runtime_of(binary)));
	return true;
}

static void add_library(struct probe_source *source, struct image *image,
			const struct mapping *mapping)
{
	if (!image->probed) {
		image->waiting = g_ptr_array_new_with_free_func((GDestroyNotify)probed_file_unref);
		image->probed = g_ptr_array_new_with_free_func((GDestroyNotify)probed_file_unref);
		image->stream = probe_stream_new();
	}
	if (!add_file(source, image, mapping->binary))
		return;
	if (!image->libraries_unplaced++)
		image->unprobed_since_ns = MAX(mapping->mapped_ns, image->epoch);
	image->stream.watched_ns = UINT64_MAX;
	binary_load_table(mapping->binary);
}

/* Launches come too fast to wait for a table, and every stack ends in the C library. */
static void add_caller(struct probe_source *source, struct image *image, struct binary *binary)
{
	if (strstr(binary->path, "/libc.so") || strstr(binary->path, "/libc-"))
		binary_load_table(binary);
	else if (binary->file.fd >= 0)
		add_file(source, image, binary);
}

/* A loader alone says little: hwloc loads OpenCL's and Level Zero's anywhere. */
static void note_driver(struct image *image, const struct binary *binary)
{
	if (is_opencl_driver(binary->path)) {
		image->has_opencl_driver = true;
		image->driver = probed_opencl.name;
	} else if (probed_runtime_of(binary) == &probed_cuda_driver) {
		image->driver = probed_cuda_driver.name;
	} else if (strstr(binary->path, "/libze_intel_gpu.so")) {
		image->driver = probed_level_zero.name;
	}
}

static void look_at_mappings(struct probe_source *source, struct image *image,
			     const struct process *process)
{
	const struct address_space *space = process->space;
	uint32_t callers_after = image->probed ? image->last_serial : 0;

	for (size_t i = 0; i < space->mappings->len; i++) {
		const struct mapping *mapping = address_space_at(space, i);

		if (mapping->serial <= image->last_serial)
			continue;
		/* A child that only has its parent's libraries is most often about to exec. */
		if ((int64_t)mapping->mapped_ns >= process->row.start_ns)
			note_driver(image, mapping->binary);
		image->has_opencl_loader |= probed_runtime_of(mapping->binary) == &probed_opencl;
		if (probed_runtime_of(mapping->binary))
			add_library(source, image, mapping);
	}
	if (image->probed && !image->must_not_be_probed && code_translator_in(space)) {
		image->must_not_be_probed = image->is_given_up = true;
		recording_note_of(
			source->recording, process_find(source->recording->processes, image->pid),
			"Any kernel launches of a process under %s are unseen, since a probe "
			"would end it.",
			code_translator_in(space));
	}
	for (size_t i = 0; image->probed && i < space->mappings->len; i++)
		if (address_space_at(space, i)->serial > callers_after)
			add_caller(source, image, address_space_at(space, i)->binary);
	image->last_serial = source->recording->processes->last_serial;
}

static bool admit(struct probe_source *source, struct image *image)
{
	struct probe_program *program = &source->program;
	struct error err;

	if (image->is_admitted)
		return true;
	if (!program->bpf &&
	    probe_program_load(program, source->sampler, source->source.wake_fd, &err))
		recording_note(source->recording, UNSEEN " for want of probes: %s.", err.text);
	if (!program->uprobes) {
		image->is_given_up = true;
		return false;
	}

	int code = probe_program_admit(program, image->pid);

	if (code)
		give_up(source, image, image->waiting->pdata[0], g_strerror(-code));
	return image->is_admitted = !code;
}

static void place(struct probe_source *source, struct image *image, struct probed_file *file)
{
	if (file->runtime && !file->set.count)
		give_up(source, image, file, file->problem ?: "it exports none of the functions");
	if (!file->set.count)
		return;
	binary_load_table(file->binary);
	g_ptr_array_add(image->probed, probed_file_ref(file));
	uprobes_place(source->program.uprobes,
		      (struct uprobe_request){ .process = image->process,
					       .pid = image->pid,
					       .set = &file->set,
					       .context = probed_file_ref(file),
					       .epoch = image->epoch });
}

/* Libraries were added first, and return sites are of no use before them. */
static void place_what_is_surveyed(struct probe_source *source, struct image *image)
{
	if (!image->waiting || !image->waiting->len)
		return;
	if (image->must_not_be_probed || !admit(source, image)) {
		g_ptr_array_set_size(image->waiting, 0);
		return;
	}
	for (guint i = 0; i < image->waiting->len;) {
		struct probed_file *file = image->waiting->pdata[i];

		if (file->is_surveyed) {
			place(source, image, file);
			g_ptr_array_remove_index(image->waiting, i);
		} else if (file->runtime) {
			return;
		} else {
			i++;
		}
	}
}

static void count_losses(struct probe_source *source, struct image *image)
{
	if (image->is_admitted)
		recording_count_loss(
			source->recording, image->process, LOSS_LAUNCH_EVENTS,
			growth(&image->lost_launches_seen,
			       probe_program_lost_launches(&source->program, image->pid)));
}

static void say_what_was_missed(struct probe_source *source, const struct image *image)
{
	if (image->has_launched || image->driver)
		source->longest_gap_ns = MAX(source->longest_gap_ns, image->longest_gap_ns);
	if (!image->driver || image->is_given_up)
		return;
	if (image->has_opencl_driver && !image->has_opencl_loader)
		recording_note_of(
			source->recording, process_find(source->recording->processes, image->pid),
			"A process has an OpenCL driver but no libOpenCL.so to probe. Any "
			"launches that it makes straight to the driver are unseen.");
	else if (image->libraries_unplaced)
		recording_note_of(
			source->recording, process_find(source->recording->processes, image->pid),
			"A process that had loaded %s, or the recording, ended before "
			"the probes were in place, so any launches of that process are unseen.",
			image->driver);
}

static void end_image(struct probe_source *source, struct image *image)
{
	count_losses(source, image);
	say_what_was_missed(source, image);
	if (image->is_admitted) {
		uprobes_remove(source->program.uprobes, image->process);
		probe_program_dismiss(&source->program, image->pid);
	}
	g_clear_pointer(&image->waiting, g_ptr_array_unref);
	g_clear_pointer(&image->probed, g_ptr_array_unref);
	probe_stream_release(&image->stream);
	g_hash_table_remove(source->images, GUINT_TO_POINTER(image->process));
}

static struct image *begin_image(struct probe_source *source, const struct process *process)
{
	struct image *image = g_new0(struct image, 1);

	image->process = process->id;
	image->pid = process->pid;
	image->epoch = process->epoch;
	g_hash_table_insert(source->images, GUINT_TO_POINTER(process->id), image);
	return image;
}

static void follow(struct probe_source *source, struct process *process)
{
	struct image *image = image_by_id(source, process->id);
	bool is_target = process->epoch && !process->is_left_out;

	if (image && (image->epoch != process->epoch || !is_target))
		end_image(source, g_steal_pointer(&image));
	/* One that came and went since the last round is still looked at, once. */
	if (!is_target || (!image && process->forget_ns && process->id <= source->last_process))
		return;
	if (!image)
		image = begin_image(source, process);
	if (image->last_serial != source->recording->processes->last_serial)
		look_at_mappings(source, image, process);
	if (process->forget_ns)
		end_image(source, image);
	else if (!source->is_stopped)
		place_what_is_surveyed(source, image);
}

static void publish(struct source *base)
{
	struct probe_source *source = (struct probe_source *)base;
	const struct processes *processes = source->recording->processes;

	/* A pid's old process ends before its new one is admitted. */
	for (int has_ended = true; has_ended >= 0; has_ended--)
		for (size_t i = 0; i < processes->current->len; i++) {
			struct process *process = processes->current->pdata[i];

			if (has_ended == (process->forget_ns != 0))
				follow(source, process);
		}
	source->last_process = processes->last_process;
}

static bool has_no_main_thread(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/status", pid);
	g_autofree char *status = NULL;

	return g_file_get_contents(path, &status, NULL, NULL) && strstr(status, "\nState:\tZ") &&
	       !strstr(status, "\nThreads:\t1\n");
}

static void check_probes(struct probe_source *source, struct image *image)
{
	bool had_no_main_thread = image->had_no_main_thread;

	/* The kernel knows a process's memory by that thread. Once may be just an exit. */
	image->had_no_main_thread = has_no_main_thread(image->pid);
	if (image->had_no_main_thread && had_no_main_thread)
		recording_note_of(
			source->recording, process_find(source->recording->processes, image->pid),
			"The main thread of a process ended before its others, after which "
			"the kernel may drop its probes, and its launches go unseen.");

	/* If it were mapped again, the breakpoints would fall into the middle of its new code. */
	for (guint i = 0; i < image->probed->len && !image->must_not_be_probed; i++) {
		const struct probed_file *file = image->probed->pdata[i];

		if (!binary_was_overwritten(file->binary))
			continue;
		give_up(source, image, file, "it was written over; install by renaming");
		image->must_not_be_probed = true;
		image->libraries_unplaced++;
		image->stream.watched_ns = UINT64_MAX;
		uprobes_remove(source->program.uprobes, image->process);
	}
}

static void account(struct source *base)
{
	struct probe_source *source = (struct probe_source *)base;
	GHashTableIter each;
	struct image *image;

	g_hash_table_iter_init(&each, source->images);
	while (g_hash_table_iter_next(&each, NULL, (void **)&image)) {
		count_losses(source, image);
		if (image->is_admitted && !source->is_stopped)
			check_probes(source, image);
	}
}

static void stop(struct source *base)
{
	struct probe_source *source = (struct probe_source *)base;

	source->is_stopped = true;
	if (source->program.uprobes)
		uprobes_stop(source->program.uprobes);
}

static void close_source(struct source *base)
{
	struct probe_source *source = (struct probe_source *)base;
	g_autoptr(GList) images = g_hash_table_get_values(source->images);

	stop(base);
	if (source->program.uprobes)
		take_answers(source);
	for (GList *link = images; link; link = link->next)
		end_image(source, link->data);
	if (source->longest_gap_ns)
		recording_note(source->recording,
			       "Probes reached a process up to %.0f ms after it was found to have "
			       "a GPU runtime. Any launches before that are not counted.",
			       ceil((double)source->longest_gap_ns / NS_PER_MS));
	probe_program_unload(&source->program);
	g_hash_table_unref(source->images);
	g_hash_table_unref(source->files);
	close_fd(&base->wake_fd);
	g_free(source);
}

struct source *probe_source_open(const struct source_parts *parts)
{
	if (!parts->recording->is_attached)
		return NULL;

	struct probe_source *source = g_new0(struct probe_source, 1);

	source->source = (struct source){ .wake_fd = epoll_create1(EPOLL_CLOEXEC),
					  .drain = drain,
					  .publish = publish,
					  .account = account,
					  .stop = stop,
					  .close = close_source };
	source->recording = parts->recording;
	source->sampler = parts->sampler;
	source->images = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	source->files = g_hash_table_new(NULL, NULL);
	recording_listen(parts->recording, EVENT_LAUNCH,
			 (struct stack_listener){ handle_launch, source, LOSS_LAUNCH_EVENTS });
	return &source->source;
}
