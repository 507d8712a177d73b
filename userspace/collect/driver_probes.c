#include "collect/driver_probes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "collect/bpf_support.h"
#include "collect/kprobe.h"
#include "collect/sample_source.h"
#include "collect/trace_format.h"
#include "collect/tracefs.h"
#include "drivers.skel.h"

/* clang-format off */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#define OLD_JOB [FIELD_FENCE] = "fence", [FIELD_RING_NAME] = "name"
#define NEW_JOB [FIELD_CONTEXT] = "fence_context", [FIELD_SEQNO] = "fence_seqno", \
	[FIELD_RING_NAME] = "name", [FIELD_DEVICE] = "dev"
#define AMDGPU_JOB [FIELD_CONTEXT] = "context", [FIELD_SEQNO] = "seqno"
#define REQUEST [FIELD_CONTEXT] = "ctx", [FIELD_SEQNO] = "seqno", \
	[FIELD_CLASS] = "class", [FIELD_INSTANCE] = "instance"

enum hook {
	TRACEPOINT,
	FUNCTION_ENTRY,
	FUNCTION_RETURN,
};

/* The scheduler comes last, so that none of its jobs is seen without what its driver says of it. */
static const struct event_pair {
	enum driver driver;
	bool takes_stacks;
	struct event {
		const char *name, *program, *fields[FIELD_COUNT]; /* the second may have no name */
		enum hook hook;
	} events[SIDE_COUNT];
	bool is_of_buffers;
} pairs[] = {
	{ DRIVER_AMDGPU, false, {
		{ "amdgpu_cs_ioctl", "amdgpu_submit", { AMDGPU_JOB } },
		{ "amdgpu_sched_run_job", "amdgpu_run", { AMDGPU_JOB } } } },
	{ DRIVER_XE, false, {
		{ "xe_sched_job_exec", "xe_submit",
		  { [FIELD_FENCE] = "fence", [FIELD_FLAGS] = "flags" } },
		{ "xe_sched_job_set_error", "xe_error",
		  { [FIELD_FENCE] = "fence", [FIELD_ERROR] = "error" } } } },
	{ DRIVER_I915, true, {
		{ "i915_request_queue", "i915_submit", { REQUEST } },
		{ "i915_request_add", "i915_run", { REQUEST, [FIELD_DEVICE] = "dev" } } } },
	{ DRIVER_SCHEDULER, true, {
		{ "drm_sched_job", "scheduler_submit", { OLD_JOB } },
		{ "drm_run_job", "scheduler_run",
		  { OLD_JOB, [FIELD_JOBS_ON_RING] = "hw_job_count" } } } },
	{ DRIVER_SCHEDULER, true, {
		{ "drm_sched_job_queue", "scheduler_submit", { NEW_JOB } },
		{ "drm_sched_job_run", "scheduler_run",
		  { NEW_JOB, [FIELD_JOBS_ON_RING] = "hw_job_count" } } } },

	{ DRIVER_AMDGPU, true, {
		{ "amdgpu_bo_create", "amdgpu_buffer",
		  { [FIELD_OBJECT] = "bo", [FIELD_SIZE] = "pages", [FIELD_FLAGS] = "prefer" } },
		{ "drm_gem_object_release", "gem_buffer_end", .hook = FUNCTION_ENTRY } }, true },
	{ DRIVER_AMDGPU, true, {
		{ "kfd_ioctl_alloc_memory_of_gpu", "kfd_allocating", .hook = FUNCTION_ENTRY },
		{ "kfd_ioctl_alloc_memory_of_gpu", "kfd_allocated", .hook = FUNCTION_RETURN } }, true },
	{ DRIVER_AMDGPU, false, {
		{ "kfd_ioctl_free_memory_of_gpu", "kfd_freeing", .hook = FUNCTION_ENTRY } }, true },
	{ DRIVER_I915, true, {
		{ "i915_gem_object_create", "i915_buffer",
		  { [FIELD_OBJECT] = "obj", [FIELD_SIZE] = "size" } },
		{ "i915_gem_object_destroy", "i915_buffer_end", { [FIELD_OBJECT] = "obj" } } }, true },
	{ DRIVER_XE, true, {
		{ "drm_gem_private_object_init", "gem_buffer", .hook = FUNCTION_ENTRY },
		{ "drm_gem_object_release", "gem_buffer_end", .hook = FUNCTION_ENTRY } }, true },
};
/* clang-format on */

struct attachment {
	struct drivers_bpf *bpf; /* NULL while not attached */
	int event_fds[SIDE_COUNT];
};

struct driver_probes {
	struct source_parts parts;
	int wake_fd;
	bool is_in_use[DRIVER_COUNT];
	/* Loaded with the first driver. It ends every driver's jobs, and owns the shared maps. */
	struct drivers_bpf *fences;
	struct ring ring;
	struct attachment attachments[G_N_ELEMENTS(pairs)];
	GPtrArray *closers; /* threads */
};

static void join_thread(void *thread)
{
	g_thread_join(thread);
}

struct driver_probes *driver_probes_new(const struct source_parts *parts, int wake_fd)
{
	struct driver_probes *probes = g_new0(struct driver_probes, 1);

	probes->parts = *parts;
	probes->wake_fd = wake_fd;
	probes->closers = g_ptr_array_new_with_free_func(join_thread);
	return probes;
}

static int share_maps(const struct drivers_bpf *owner, struct drivers_bpf *bpf)
{
	return bpf_map__reuse_fd(bpf->maps.driver_ring, bpf_map__fd(owner->maps.driver_ring)) ?:
	       bpf_map__reuse_fd(bpf->maps.driver_losses, bpf_map__fd(owner->maps.driver_losses)) ?:
	       bpf_map__reuse_fd(bpf->maps.job_contexts, bpf_map__fd(owner->maps.job_contexts));
}

/* Loads the two named programs alone. */
static int load(const struct driver_probes *probes, struct drivers_bpf *bpf, bool takes_stacks,
		const char *first, const char *second)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, bpf->obj)
	{
		const char *name = bpf_program__name(program);

		bpf_program__set_autoload(program,
					  !strcmp(name, first) || !g_strcmp0(name, second));
	}
	bpf_map__set_autocreate(bpf->maps.walks, takes_stacks);

	int code = sampler_share_maps(probes->parts.sampler, bpf->obj);

	if (!code && probes->fences)
		code = share_maps(probes->fences, bpf);
	return code ?: drivers_bpf__load(bpf);
}

static int watch_fences(struct driver_probes *probes, struct error *err)
{
	struct drivers_bpf *bpf = drivers_bpf__open();
	int code = bpf ? load(probes, bpf, false, "fence_signaled", NULL) : -errno;
	int ring_fd = code ? -1 : bpf_map__fd(bpf->maps.driver_ring);

	if (code || (code = ring_map(&probes->ring, ring_fd, DRIVER_RING_BYTES)) ||
	    (code = wake_on(probes->wake_fd, ring_fd)) || (code = drivers_bpf__attach(bpf))) {
		ring_unmap(&probes->ring);
		drivers_bpf__destroy(bpf);
		return bpf_explain(err, code, "run a BPF program on dma_fence_signaled");
	}
	probes->fences = bpf;
	return 0;
}

struct layout {
	uint32_t ids[SIDE_COUNT];
	struct field_place places[SIDE_COUNT][FIELD_COUNT];
};

/* -ENOENT if the kernel has no such event. */
static int read_layout(int tracefs, const struct event_pair *pair, enum driver_side side,
		       struct layout *layout, struct error *err)
{
	const struct event *event = &pair->events[side];

	if (!event->name || event->hook != TRACEPOINT)
		return 0;

	g_autofree char *format =
		tracefs_read_format(tracefs, driver_names[pair->driver], event->name);

	if (!format && errno == ENOENT)
		return fail(err, -ENOENT, "this kernel has no event %s", event->name);
	if (!format)
		return fail(err, -errno,
			    "the format of event %s cannot be read (%s): record as root",
			    event->name, strerror(errno));
	layout->ids[side] = trace_format_id(format);
	for (int i = 0; i < FIELD_COUNT; i++)
		if (event->fields[i] &&
		    !trace_format_field(format, event->fields[i], &layout->places[side][i]))
			return fail(
				err, -EPROTO,
				"event %s has no field '%s' in this kernel: use a later rankflame",
				event->name, event->fields[i]);
	return 0;
}

static void *close_event(void *fd)
{
	close(GPOINTER_TO_INT(fd));
	return NULL;
}

/* Each close waits for RCU, which must hold up neither the others nor the collector. */
static void detach(struct driver_probes *probes, struct attachment *attachment)
{
	for (int side = 0; attachment->bpf && side < SIDE_COUNT; side++) {
		int fd = take_fd(&attachment->event_fds[side]);
		GThread *closer = fd < 0 ? NULL
					 : g_thread_try_new("rf-detach", close_event,
							    GINT_TO_POINTER(fd), NULL);

		if (closer)
			g_ptr_array_add(probes->closers, closer);
		else
			close_fd(&fd);
	}
	g_clear_pointer(&attachment->bpf, drivers_bpf__destroy);
}

static int load_and_attach(struct driver_probes *probes, const struct event_pair *pair,
			   const struct layout *layout, struct attachment *attachment)
{
	struct drivers_bpf *bpf = drivers_bpf__open();

	if (!bpf)
		return -errno;
	*attachment = (struct attachment){ bpf, { -1, -1 } };
	memcpy((void *)bpf->rodata->places, layout->places, sizeof(layout->places));

	int code = load(probes, bpf, pair->takes_stacks, pair->events[SIDE_SUBMIT].program,
			pair->events[SIDE_RUN].program);

	/* Backwards, so that a job whose submission is seen is seen whole. */
	for (int side = SIDE_COUNT - 1; side >= 0 && !code; side--) {
		const struct event *event = &pair->events[side];

		if (!event->name)
			continue;

		int program =
			bpf_program__fd(bpf_object__find_program_by_name(bpf->obj, event->program));

		attachment->event_fds[side] =
			event->hook == TRACEPOINT
				? trace_event_attach(layout->ids[side], program)
				: kprobe_attach(event->name, event->hook == FUNCTION_RETURN,
						program);
		code = MIN(attachment->event_fds[side], 0);
	}
	return code;
}

static int attach_pair(struct driver_probes *probes, int tracefs, size_t index, struct error *err)
{
	const struct event_pair *pair = &pairs[index];
	struct layout layout = { 0 };
	int code;

	if ((code = read_layout(tracefs, pair, SIDE_SUBMIT, &layout, err)) ||
	    (code = read_layout(tracefs, pair, SIDE_RUN, &layout, err)) ||
	    (!probes->fences && (code = watch_fences(probes, err))))
		return code;
	if ((code = load_and_attach(probes, pair, &layout, &probes->attachments[index]))) {
		detach(probes, &probes->attachments[index]);
		if (code == -ENODEV)
			return fail(err, code, "this kernel was built without kprobes");
		if (code == -ENOENT)
			return fail(err, code, "this kernel has no %s", pair->events[0].name);
		return bpf_explain(err, code, "run BPF programs on its events");
	}
	return 0;
}

/* Each holds a reference to its module. */
static unsigned int count_tracepoints(const struct driver_probes *probes, enum driver driver)
{
	unsigned int count = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
		for (int side = 0; pairs[i].driver == driver && side < SIDE_COUNT; side++)
			count += probes->attachments[i].bpf && pairs[i].events[side].name &&
				 pairs[i].events[side].hook == TRACEPOINT;
	return count;
}

static bool is_followed(const struct driver_probes *probes, enum driver driver, bool for_buffers)
{
	for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
		if (pairs[i].driver == driver && pairs[i].is_of_buffers == for_buffers &&
		    probes->attachments[i].bpf)
			return true;
	return false;
}

/* A pair may be absent: the scheduler has two sets of names, and amdgpu can be built without KFD.
 */
static void attach_driver(struct driver_probes *probes, enum driver driver, bool for_buffers)
{
	struct error reason = { "" }, err;
	cleanup(close_fd) int tracefs = tracefs_open(&reason);
	bool was_refused = false;

	for (size_t i = 0; tracefs >= 0 && i < G_N_ELEMENTS(pairs); i++) {
		if (pairs[i].driver != driver || pairs[i].is_of_buffers != for_buffers ||
		    probes->attachments[i].bpf)
			continue;

		int code = attach_pair(probes, tracefs, i, &err);

		if (code && (code != -ENOENT || !reason.text[0]))
			reason = err;
		was_refused |= code && code != -ENOENT;
	}
	if (reason.text[0] && (was_refused || !is_followed(probes, driver, for_buffers)))
		recording_note(probes->parts.recording,
			       for_buffers ? BUFFERS_UNSEEN_NOTE "%s." : DRIVER_UNSEEN_NOTE "%s.",
			       driver_names[driver], reason.text);
}

void driver_probes_update(struct driver_probes *probes)
{
	unsigned int references[DRIVER_COUNT];
	bool is_in_use[DRIVER_COUNT];

	/* An event that is still being closed would pass for a user of its driver. */
	g_ptr_array_set_size(probes->closers, 0);
	for (enum driver driver = 0; driver < DRIVER_COUNT; driver++)
		references[driver] = count_tracepoints(probes, driver);
	drivers_find(references, is_in_use);
	if (memcmp(is_in_use, probes->is_in_use, sizeof(is_in_use)) == 0)
		return;
	memcpy(probes->is_in_use, is_in_use, sizeof(is_in_use));
	for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
		if (!is_in_use[pairs[i].driver])
			detach(probes, &probes->attachments[i]);
	for (enum driver driver = 0; driver < DRIVER_COUNT; driver++) {
		if (is_in_use[driver] && driver != DRIVER_SCHEDULER &&
		    probes->parts.recording->has_memory)
			attach_driver(probes, driver, true);
		if (is_in_use[driver])
			attach_driver(probes, driver, false);
	}
}

void driver_probes_stop(struct driver_probes *probes)
{
	for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
		detach(probes, &probes->attachments[i]);
	if (probes->fences)
		drivers_bpf__detach(probes->fences);
}

void driver_probes_free(struct driver_probes *probes)
{
	driver_probes_stop(probes);
	ring_unmap(&probes->ring);
	drivers_bpf__destroy(probes->fences);
	g_ptr_array_unref(probes->closers);
	g_free(probes);
}

bool driver_probes_follow_i915(const struct driver_probes *probes)
{
	return is_followed(probes, DRIVER_I915, false);
}

void driver_probes_drain(struct driver_probes *probes, ring_reader *reader, void *context)
{
	if (probes->fences)
		ring_drain(&probes->ring, reader, context);
}

struct driver_losses driver_probes_losses(const struct driver_probes *probes)
{
	struct driver_losses losses = { 0 };
	uint32_t key = 0;

	if (probes->fences)
		bpf_map_lookup_elem(bpf_map__fd(probes->fences->maps.driver_losses), &key, &losses);
	return losses;
}
