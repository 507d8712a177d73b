#include "collect/heap_probe_source.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "collect/bpf_support.h"
#include "collect/memory_books.h"
#include "collect/memory_notes.h"
#include "collect/probed_files.h"
#include "collect/sample_source.h"
#include "collect/uprobes.h"
#include "heap.skel.h"

/* A call takes one to three traps. The probes may cost 5% of a core, after a burst of 0.5 s. */
#define CALL_COST_US 5
#define CALLS_PER_S_MAX 10000
#define CALLS_IN_BURST_MAX 100000

static const char *const allocator_libraries[] = { "libc.so", "libc-", "libjemalloc", "libtcmalloc",
						   "libmimalloc" };

/* A process, from one exec to the next. */
struct image {
	uint32_t process;
	pid_t pid;
	uint64_t epoch;
	uint32_t last_serial;
	GPtrArray *waiting, *surveyed; /* of struct probed_file */
	bool is_admitted, is_given_up;
	struct heap_counts seen;
	double calls_over;
	uint64_t looked_ns;
};

struct heap_probe_source {
	struct source source;
	struct recording *recording;
	struct heap_bpf *bpf;
	struct uprobes *uprobes;
	GHashTable *images; /* by the id of their process */
	GHashTable *files;
	GHashTable *ended_epochs; /* whose blocks are still in the map */
	bool is_stopped;
};

static void on_event(void *context, const struct stack_event *event)
{
	const struct heap_probe_source *source = context;
	const struct memory_event *detail = event->detail;

	memory_books_enter_event(source->recording->memory, event,
				 detail->is_estimate ? MEMORY_HEAP_SAMPLED : MEMORY_HEAP);
}

static int counts_fd(const struct heap_probe_source *source)
{
	return bpf_map__fd(source->bpf->maps.heap_counts);
}

/* Returns how many calls it has made since the last time. */
static uint64_t read_counts(struct heap_probe_source *source, struct image *image)
{
	struct heap_counts counts, before = image->seen;

	if (!image->is_admitted || bpf_map_lookup_elem(counts_fd(source), &image->pid, &counts))
		return 0;
	image->seen = counts;
	recording_count_loss(source->recording, image->process, LOSS_MEMORY_EVENTS,
			     counts.lost - before.lost);
	recording_count_loss(source->recording, image->process, LOSS_MEMORY_UNTRACKED,
			     counts.untracked - before.untracked);
	return counts.calls - before.calls;
}

static void let_go(struct heap_probe_source *source, struct image *image)
{
	read_counts(source, image);
	image->is_given_up = true;
	if (!image->is_admitted)
		return;
	image->is_admitted = false;
	bpf_map_delete_elem(counts_fd(source), &image->pid);
	uprobes_remove(source->uprobes, image->process);
	g_hash_table_add(source->ended_epochs, GSIZE_TO_POINTER(image->epoch));
}

static void give_up(struct heap_probe_source *source, struct image *image, const char *path,
		    const char *why)
{
	let_go(source, image);
	recording_note(source->recording, HEAP_UNSEEN_NOTE "%s could not be probed: %s.", path,
		       why);
}

static void drain(struct source *base, struct timeline *timeline G_GNUC_UNUSED)
{
	struct heap_probe_source *source = (struct heap_probe_source *)base;
	struct uprobe_request answer;

	while (uprobes_next_answer(source->uprobes, &answer)) {
		struct image *image =
			g_hash_table_lookup(source->images, GUINT_TO_POINTER(answer.process));
		struct probed_file *file = answer.context;

		if (image && image->epoch == answer.epoch && answer.code && answer.code != -ESRCH &&
		    answer.code != -ECANCELED)
			give_up(source, image, file->binary->path,
				uprobes_refusal_text(answer.code));
		probed_file_unref(file);
	}
}

static bool may_hold_an_allocator(const struct binary *binary)
{
	const char *slash = strrchr(binary->path, '/');

	for (size_t i = 0; slash && i < G_N_ELEMENTS(allocator_libraries); i++)
		if (g_str_has_prefix(slash + 1, allocator_libraries[i]))
			return true;
	return false;
}

static void look_at_mappings(struct heap_probe_source *source, struct image *image,
			     const struct address_space *space)
{
	for (size_t i = 0; i < space->mappings->len; i++) {
		const struct mapping *mapping = address_space_at(space, i);
		struct binary *binary = mapping->binary;

		/* The first is the program, which may have an allocator linked in. */
		if (mapping->serial <= image->last_serial || *binary->path != '/' ||
		    (i && !may_hold_an_allocator(binary)) ||
		    probed_files_hold(image->waiting, binary) ||
		    probed_files_hold(image->surveyed, binary))
			continue;
		g_ptr_array_add(image->waiting,
				probed_file_get(source->files, binary, &probed_allocator));
		binary_load_table(binary);
	}
	image->last_serial = source->recording->processes->last_serial;
	if (image->waiting->len && code_translator_in(space))
		give_up(source, image, "it",
			"it runs under Valgrind or the like, where a probe would end it");
}

static void place(struct heap_probe_source *source, struct image *image, struct probed_file *file)
{
	int code = image->is_admitted ? 0
				      : bpf_map_update_elem(counts_fd(source), &image->pid,
							    &(struct heap_counts){ 0 }, BPF_ANY);

	image->is_admitted = !code;
	if (code)
		give_up(source, image, file->binary->path, g_strerror(-code));
	else
		uprobes_place(source->uprobes,
			      (struct uprobe_request){ .process = image->process,
						       .pid = image->pid,
						       .set = &file->set,
						       .context = probed_file_ref(file),
						       .epoch = image->epoch });
}

static void place_what_is_surveyed(struct heap_probe_source *source, struct image *image)
{
	for (guint i = image->waiting->len; i-- > 0 && !image->is_given_up;) {
		struct probed_file *file = image->waiting->pdata[i];

		if (!file->is_surveyed)
			continue;
		g_ptr_array_add(image->surveyed, g_ptr_array_steal_index(image->waiting, i));
		if (file->set.count)
			place(source, image, file);
		else if (file->problem && may_hold_an_allocator(file->binary))
			give_up(source, image, file->binary->path, file->problem);
	}
}

static void limit_cost(struct heap_probe_source *source, struct image *image,
		       struct process *process)
{
	uint64_t time_ns = now_ns();
	double allowed = (double)(time_ns - image->looked_ns) * CALLS_PER_S_MAX / NS_PER_S;

	image->calls_over += (double)read_counts(source, image) - allowed;
	image->calls_over = MAX(image->calls_over, 0);
	image->looked_ns = time_ns;
	if (image->calls_over <= CALLS_IN_BURST_MAX)
		return;
	let_go(source, image);
	process->is_heap_cut = true;
	recording_note(
		source->recording,
		"The heap probes were taken out of %s, which called its allocator over %d times "
		"a second. Its heap figures end there: for whole ones, start the job with "
		"rankflame record --heap.",
		process->row.name ?: "a process", CALLS_PER_S_MAX);
}

static void end_image(struct heap_probe_source *source, struct image *image)
{
	let_go(source, image);
	g_ptr_array_unref(image->waiting);
	g_ptr_array_unref(image->surveyed);
	g_hash_table_remove(source->images, GUINT_TO_POINTER(image->process));
}

static struct image *begin_image(struct heap_probe_source *source, const struct process *process)
{
	struct image *image = g_new(struct image, 1);

	*image = (struct image){
		.process = process->id,
		.pid = process->pid,
		.epoch = process->epoch,
		.waiting = g_ptr_array_new_with_free_func((GDestroyNotify)probed_file_unref),
		.surveyed = g_ptr_array_new_with_free_func((GDestroyNotify)probed_file_unref),
		.looked_ns = now_ns(),
	};
	g_hash_table_insert(source->images, GUINT_TO_POINTER(process->id), image);
	return image;
}

static bool is_to_be_probed(const struct heap_probe_source *source, const struct process *process)
{
	return process->epoch && !process->is_left_out && !process->forget_ns &&
	       !process->is_heap_cut && !source->is_stopped;
}

static void publish(struct source *base)
{
	struct heap_probe_source *source = (struct heap_probe_source *)base;
	const struct processes *processes = source->recording->processes;

	/* A pid's old process ends before its new one is admitted. */
	for (guint i = 0; i < processes->current->len; i++) {
		const struct process *process = processes->current->pdata[i];
		struct image *image =
			g_hash_table_lookup(source->images, GUINT_TO_POINTER(process->id));

		if (image && (image->epoch != process->epoch || !is_to_be_probed(source, process)))
			end_image(source, image);
	}
	for (guint i = 0; i < processes->current->len; i++) {
		struct process *process = processes->current->pdata[i];

		if (!is_to_be_probed(source, process))
			continue;

		struct image *image =
			g_hash_table_lookup(source->images, GUINT_TO_POINTER(process->id))
				?: begin_image(source, process);

		if (!image->is_given_up && image->last_serial != processes->last_serial)
			look_at_mappings(source, image, process->space);
		place_what_is_surveyed(source, image);
		limit_cost(source, image, process);
	}
}

static void forget_ended_blocks(struct source *base)
{
	struct heap_probe_source *source = (struct heap_probe_source *)base;
	int map = bpf_map__fd(source->bpf->maps.heap_blocks);
	struct heap_block_key key, next;

	if (!g_hash_table_size(source->ended_epochs) || source->is_stopped)
		return;
	for (bool more = !bpf_map_get_next_key(map, NULL, &next); more;) {
		key = next;
		more = !bpf_map_get_next_key(map, &key, &next);
		if (g_hash_table_contains(source->ended_epochs, GSIZE_TO_POINTER(key.epoch)))
			bpf_map_delete_elem(map, &key);
	}
	g_hash_table_remove_all(source->ended_epochs);
}

static void stop(struct source *base)
{
	struct heap_probe_source *source = (struct heap_probe_source *)base;

	source->is_stopped = true;
	uprobes_stop(source->uprobes);
}

static void close_source(struct source *base)
{
	struct heap_probe_source *source = (struct heap_probe_source *)base;

	stop(base);
	drain(base, NULL);
	publish(base);
	uprobes_free(source->uprobes);
	heap_bpf__destroy(source->bpf);
	g_hash_table_unref(source->images);
	g_hash_table_unref(source->files);
	g_hash_table_unref(source->ended_epochs);
	g_free(source);
}

static struct heap_bpf *load(const struct source_parts *parts, int calls_fd)
{
	struct heap_bpf *bpf = heap_bpf__open();
	int code = bpf ? 0 : -errno;
	struct error err;

	if (bpf) {
		bpf->rodata->interval = parts->recording->heap_interval;
		uprobes_prepare(bpf->obj);
		code = sampler_share_maps(parts->sampler, bpf->obj) ?:
		       bpf_map__reuse_fd(bpf->maps.allocator_calls, calls_fd) ?: heap_bpf__load(bpf);
	}
	if (!code)
		return bpf;
	bpf_explain(&err, code, "load the probes' BPF program");
	recording_note(parts->recording, HEAP_UNSEEN_NOTE "%s.", err.text);
	heap_bpf__destroy(bpf);
	return NULL;
}

struct source *heap_probe_source_open(const struct source_parts *parts, int calls_fd)
{
	struct recording *recording = parts->recording;
	struct heap_bpf *bpf = recording->is_attached && recording->heap_interval && calls_fd >= 0
				       ? load(parts, calls_fd)
				       : NULL;

	if (!bpf)
		return NULL;

	struct heap_probe_source *source = g_new(struct heap_probe_source, 1);

	*source = (struct heap_probe_source){
		.source = { .wake_fd = -1,
			    .drain = drain,
			    .publish = publish,
			    .account = forget_ended_blocks,
			    .stop = stop,
			    .close = close_source },
		.recording = recording,
		.bpf = bpf,
		.uprobes = uprobes_new(bpf->obj),
		.images = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.files = g_hash_table_new(NULL, NULL),
		.ended_epochs = g_hash_table_new(NULL, NULL),
	};
	recording_listen(recording, EVENT_HEAP,
			 (struct stack_listener){ on_event, source, LOSS_MEMORY_EVENTS });
	recording_note(
		recording,
		"Attached, the heap is followed by probes, which add about %d µs to each call of "
		"the allocator.",
		CALL_COST_US);
	return &source->source;
}
