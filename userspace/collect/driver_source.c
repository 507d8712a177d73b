#include "collect/driver_source.h"

#include <sys/epoll.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "collect/bpf_support.h"
#include "collect/driver_buffers.h"
#include "collect/driver_probes.h"
#include "collect/driver_sysfs.h"
#include "collect/job_joiner.h"
#include "collect/kernel_module.h"

#define UPDATE_NS (250 * NS_PER_MS)
#define ENDLESS_UPDATE_NS (2 * NS_PER_S)

struct driver_source {
	struct source source;
	struct recording *recording;
	struct driver_probes *probes;
	struct job_joiner *joiner;
	struct driver_buffers *buffers;
	struct timeline *timeline;   /* during a drain */
	uint64_t update_ns, stop_ns; /* UINT64_MAX for never, and for not yet */
	GHashTable *devices;	     /* by number, since the last update */
	int module_fd;
	struct error why_no_module;
	uint64_t lost_events_seen, lost_jobs_seen, lost_buffers_seen;
	GHashTable *untimed; /* counts since the last commit, by process and loss */
};

/* It is stored once it has both its stack and its outcome, which come in either order. */
struct submission {
	struct driver_source *source;
	uint64_t time_ns;
	uint32_t process, thread, location, stack;
	struct job_outcome outcome;
	bool has_ended;
};

static void put(const struct submission *submission, enum metric metric, uint64_t start_ns,
		uint64_t end_ns)
{
	struct recording *recording = submission->source->recording;
	struct record record = { .time_ns = start_ns,
				 .span_ns = end_ns - start_ns,
				 .thread = submission->thread,
				 .stack = catalog_callee(recording->catalog, submission->stack,
							 submission->location),
				 .metric = metric,
				 .count = 1,
				 .weight = end_ns - start_ns };

	store_put_record(recording->store, submission->process, &record);
}

static void count_untimed(const struct submission *submission, enum loss loss)
{
	GHashTable *untimed = submission->source->untimed;
	void *key = GSIZE_TO_POINTER((size_t)submission->process * LOSS_COUNT + loss);
	size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(untimed, key));

	g_hash_table_insert(untimed, key, GSIZE_TO_POINTER(count + 1));
}

static gboolean report_untimed(void *key, void *count, void *recording)
{
	recording_count_loss(recording, GPOINTER_TO_SIZE(key) / LOSS_COUNT,
			     GPOINTER_TO_SIZE(key) % LOSS_COUNT, GPOINTER_TO_SIZE(count));
	return true;
}

static void explain_unarmed(const struct submission *submission)
{
	const struct driver_source *source = submission->source;

	if (!source->why_no_module.text[0])
		count_untimed(submission, LOSS_DRIVER_JOB_IN_DOUBT); /* it came just too early */
	else
		recording_note(
			source->recording,
			"i915 requests were counted but not timed, since i915 reports their "
			"ends late. rankflame.ko would add their run and queue times, but %s.",
			source->why_no_module.text);
}

static void store(const struct submission *submission)
{
	const struct driver_source *source = submission->source;
	const struct job_outcome *outcome = &submission->outcome;

	switch (outcome->fate) {
	case JOB_DRIVERS_OWN:
		return;
	case JOB_TIMED:
		put(submission, METRIC_GPU_QUEUED, submission->time_ns, outcome->start_ns);
		put(submission, METRIC_GPU, outcome->start_ns, outcome->end_ns);
		break;
	case JOB_UNARMED:
		explain_unarmed(submission);
		break;
	case JOB_LONG_RUNNING:
		recording_note(source->recording,
			       "Jobs on long-running queues of xe were counted but not timed: the "
			       "driver does not report their ends.");
		break;
	case JOB_IN_DOUBT:
		count_untimed(submission, LOSS_DRIVER_JOB_IN_DOUBT);
		break;
	case JOB_FAILED:
		count_untimed(submission, LOSS_DRIVER_JOB_FAILED);
		break;
	case JOB_UNFINISHED:
		count_untimed(submission, LOSS_DRIVER_JOB_UNFINISHED);
		break;
	}
	put(submission, METRIC_GPU_CALL, submission->time_ns, submission->time_ns);
}

static void store_if_whole(struct submission *submission)
{
	if (!submission->stack || !submission->has_ended)
		return;
	store(submission);
	g_free(submission);
}

static void on_job_ended(void *data, struct job_outcome outcome)
{
	struct submission *submission = data;

	submission->outcome = outcome;
	submission->has_ended = true;
	store_if_whole(submission);
}

static void on_stack_resolved(void *data, const void *note G_GNUC_UNUSED,
			      struct resolved_stack stack)
{
	struct submission *submission = data;

	submission->stack = stack.id;
	store_if_whole(submission);
}

static void free_device(void *device)
{
	g_free(((struct job_device *)device)->name);
	g_free(device);
}

static const struct job_device *device_of(struct driver_source *source,
					  const struct driver_submission *detail)
{
	void *key = GSIZE_TO_POINTER((size_t)detail->major << 32 | detail->minor);
	struct job_device *device = g_hash_table_lookup(source->devices, key);

	if (!device) {
		device = g_new(struct job_device, 1);
		*device = job_device_find(detail->major, detail->minor);
		g_hash_table_insert(source->devices, key, device);
	}
	return device;
}

static char *ring_name(const struct driver_submission *detail)
{
	static const char *const classes[] = { "rcs", "bcs", "vcs", "vecs", "ccs" };
	unsigned int class = detail->engine_class, instance = detail->engine_instance;

	if (detail->event.kind != DRIVER_I915_SUBMITTED) {
		g_autofree char *name = text_printable(detail->ring_name);

		return g_strconcat("ring ", name, NULL);
	}
	if (class >= G_N_ELEMENTS(classes))
		return g_strdup_printf("ring %u:%u", class, instance);
	if (instance == I915_VIRTUAL_INSTANCE)
		return g_strdup_printf("ring %s (any)", classes[class]);
	return g_strdup_printf("ring %s%u", classes[class], instance);
}

static uint32_t locate(struct catalog *catalog, const struct driver_submission *detail,
		       const struct job_device *device)
{
	g_autofree char *ring = ring_name(detail);
	g_autofree char *named = detail->device[0] ? text_printable(detail->device) : NULL;
	struct gpu_operation_row row = { .device = named ?: device->name, .timing = TIMING_DRIVER };

	return catalog_gpu_location(catalog, "DRM", ring, &row);
}

static void on_submission(void *context, const struct stack_event *event)
{
	struct driver_source *source = context;
	const struct driver_submission *detail = event->detail;

	if (detail->event.time_ns > source->stop_ns)
		return;

	const struct job_device *device = device_of(source, detail);
	struct submission *submission = g_new(struct submission, 1);

	*submission = (struct submission){ .source = source,
					   .time_ns = detail->event.time_ns,
					   .process = event->process->id,
					   .thread = event->thread };
	if (!job_joiner_submit(source->joiner, &detail->event, device->marks_users_jobs,
			       submission)) {
		g_free(submission);
		return;
	}
	event->process->has_driver_jobs = true;
	submission->location = locate(source->recording->catalog, detail, device);
	stacks_resolve(source->recording->stacks, event->process, event->stack, on_stack_resolved,
		       submission, NULL, 0);
}

static void on_event(void *context, const void *data, size_t size G_GNUC_UNUSED)
{
	const struct driver_source *source = context;
	const struct driver_event *event = data;

	/* After the stop, some of a job's events may come without the others. */
	if (event->time_ns > source->stop_ns)
		return;
	if (event->kind == DRIVER_BUFFER_GONE)
		driver_buffers_end(source->buffers, event);
	else
		job_joiner_add(source->joiner, event);
}

static void add_to_timeline(void *context, const void *record, size_t size)
{
	struct driver_source *source = context;

	timeline_add(source->timeline, ((const struct driver_event *)record)->time_ns, on_event,
		     source, record, size);
}

static void drain(struct source *base, struct timeline *timeline)
{
	struct driver_source *source = (struct driver_source *)base;

	wake_acknowledge(base->wake_fd);
	source->timeline = timeline;
	driver_probes_drain(source->probes, add_to_timeline, source);
}

/* Arming costs interrupts, so the module is held only for i915. It too may be loaded later. */
static void hold_module_for_i915(struct driver_source *source)
{
	if (!driver_probes_follow_i915(source->probes)) {
		close_fd(&source->module_fd);
	} else if (source->module_fd < 0) {
		source->module_fd = kernel_module_open(&source->why_no_module);
		job_joiner_set_armed(source->joiner, source->module_fd < 0 ? UINT64_MAX : now_ns());
	}
}

static void update_if_due(struct source *base)
{
	struct driver_source *source = (struct driver_source *)base;

	if (now_ns() < source->update_ns)
		return;
	driver_probes_update(source->probes);
	hold_module_for_i915(source);
	g_hash_table_remove_all(source->devices);
	source->update_ns =
		now_ns() + (source->recording->is_endless ? ENDLESS_UPDATE_NS : UPDATE_NS);
}

static void account(struct source *base)
{
	struct driver_source *source = (struct driver_source *)base;
	struct driver_losses losses = driver_probes_losses(source->probes);

	recording_count_loss(source->recording, 0, LOSS_DRIVER_EVENTS,
			     growth(&source->lost_events_seen, losses.events));
	recording_count_loss(source->recording, 0, LOSS_DRIVER_JOBS,
			     growth(&source->lost_jobs_seen, losses.submissions));
	recording_count_loss(source->recording, 0, LOSS_MEMORY_EVENTS,
			     growth(&source->lost_buffers_seen, losses.buffers));
	g_hash_table_foreach_remove(source->untimed, report_untimed, source->recording);
}

static void stop(struct source *base)
{
	struct driver_source *source = (struct driver_source *)base;

	source->stop_ns = now_ns();
	source->update_ns = UINT64_MAX;
	driver_probes_stop(source->probes);
	close_fd(&source->module_fd);
}

static void close_source(struct source *base)
{
	struct driver_source *source = (struct driver_source *)base;

	job_joiner_free(source->joiner);
	g_hash_table_foreach_remove(source->untimed, report_untimed, source->recording);
	driver_probes_free(source->probes);
	driver_buffers_free(source->buffers);
	close_fd(&source->module_fd);
	close_fd(&base->wake_fd);
	g_hash_table_unref(source->devices);
	g_hash_table_unref(source->untimed);
	g_free(source);
}

struct source *driver_source_open(const struct source_parts *parts)
{
	struct driver_source *source = g_new0(struct driver_source, 1);

	source->source = (struct source){ .wake_fd = epoll_create1(EPOLL_CLOEXEC),
					  .drain = drain,
					  .publish = update_if_due,
					  .account = account,
					  .stop = stop,
					  .close = close_source };
	source->recording = parts->recording;
	source->probes = driver_probes_new(parts, source->source.wake_fd);
	source->joiner = job_joiner_new(on_job_ended, parts->recording->is_attached);
	source->buffers = driver_buffers_new(parts->recording);
	source->stop_ns = UINT64_MAX;
	source->devices = g_hash_table_new_full(NULL, NULL, NULL, free_device);
	source->module_fd = -1;
	source->untimed = g_hash_table_new(NULL, NULL);
	recording_listen(parts->recording, EVENT_DRIVER_SUBMIT,
			 (struct stack_listener){ on_submission, source, LOSS_DRIVER_JOBS });
	update_if_due(&source->source);
	return &source->source;
}
