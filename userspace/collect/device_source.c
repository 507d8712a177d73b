#include "collect/device_source.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/device_uses.h"
#include "device/monitor.h"
#include "device/node.h"
#include "process/procfs.h"

#define ORDER_PAUSE_NS (40 * NS_PER_MS)
/* For the last reports. A recording must let go within a second, even of a driver that hangs. */
#define END_PATIENCE_NS (600 * NS_PER_MS)
#define REPORTS_PER_ROUND_MAX 4096

G_STATIC_ASSERT(NOT_MEASURED == STORE_NONE);

/* Its id is its index plus one. */
struct device {
	struct gpu_identity identity;
	bool is_used, is_done;
};

struct device_source {
	struct source source;
	struct recording *recording;
	struct monitor monitor;
	GArray *gpus;
	struct device *devices;
	struct device_uses *uses;
	bool can_watch, has_sent_end, is_scan_done;
	GHashTable *watched; /* the ids of the processes that the monitor watches, or soon will */
	GArray *unsent;	     /* struct watch_order */
	uint64_t began_ns, ordered_ns, stopped_ns;
};

static const char *text_or_none(const char *text)
{
	return *text ? text : NULL;
}

static const char *address_of(const struct device_source *source, size_t gpu)
{
	return g_array_index(source->gpus, struct gpu, gpu).address;
}

static void take_identity(struct device_source *source, int gpu, struct gpu_identity identity)
{
	source->devices[gpu].identity = identity;
	store_put_device(source->recording->store,
			 &(struct device_row){
				 gpu + 1, address_of(source, gpu), text_or_none(identity.driver),
				 text_or_none(identity.name), identity.memory_bytes });
}

static void take_reading(struct device_source *source, int gpu, const struct monitor_report *report)
{
	const struct gpu_reading *reading = &report->reading;

	if (reading->is_load_a_bound)
		recording_note(source->recording,
			       "The load of an Intel GPU is the time that it was out of its idle "
			       "state, which is an upper bound.");
	store_put_device_reading(
		source->recording->store,
		&(struct device_reading_row){ gpu + 1, (int64_t)report->time_ns, reading->load_pct,
					      reading->memory_bytes, reading->clock_mhz,
					      reading->power_mw });
}

/* After its end, the pid may have been a stranger's. */
static void take_share(struct device_source *source, int gpu, const struct monitor_report *report)
{
	const struct process *process = process_find(source->recording->processes, report->pid);

	if (!process || process->id != report->process ||
	    (process->forget_ns && (int64_t)report->time_ns > process->row.end_ns))
		return;
	device_uses_set(source->uses, process, gpu + 1, &report->share);
	if (gpu != NO_GPU)
		source->devices[gpu].is_used = true;
}

static void take_gaps(struct device_source *source, struct scan_gaps gaps)
{
	source->is_scan_done = true;
	if (gaps.late)
		recording_note(
			source->recording,
			"There was no time to look at every process's descriptors, so some "
			"shares of GPUs may be missing: record for longer, or fewer processes.");
	if (gaps.refused)
		recording_note(source->recording,
			       "The descriptors of some processes may not be read, so their shares "
			       "of GPUs are unseen: record as root.");
}

static void take_report(void *context, const void *data, size_t size G_GNUC_UNUSED)
{
	struct device_source *source = context;
	const struct monitor_report *report = data;
	int gpu = gpus_find(source->gpus, report->address);

	if (report->kind == REPORT_SHARE)
		take_share(source, gpu, report);
	else if (report->kind == REPORT_SCAN_DONE)
		take_gaps(source, report->gaps);
	else if (gpu == NO_GPU)
		return;
	else if (report->kind == REPORT_IDENTITY)
		take_identity(source, gpu, report->identity);
	else if (report->kind == REPORT_READING)
		take_reading(source, gpu, report);
	else
		source->devices[gpu].is_done = true;
}

static void drain(struct source *base, struct timeline *timeline)
{
	struct device_source *source = (struct device_source *)base;
	struct monitor_report report;

	/* What the timeline holds back in the last round would be lost. */
	if (source->stopped_ns)
		return;
	for (int left = REPORTS_PER_ROUND_MAX;
	     left && monitor_receive(&source->monitor, &report, 0); left--)
		timeline_add(timeline, report.time_ns, take_report, source, &report,
			     sizeof(report));
}

static int compare_orders(const void *a, const void *b)
{
	const struct watch_order *first = a, *second = b;

	return (first->process > second->process) - (first->process < second->process);
}

static void order_changes(struct device_source *source)
{
	const GPtrArray *current = source->recording->processes->current;
	size_t waiting = source->unsent->len;

	for (size_t i = 0; i < current->len && source->can_watch; i++) {
		const struct process *process = current->pdata[i];
		void *key = GUINT_TO_POINTER(process->id);
		bool is_wanted = !process->forget_ns && !process->is_left_out;
		struct watch_order order = {
			.process = process->id,
			.parent = process->row.parent,
			.pid = is_wanted ? process->pid : 0,
			.is_old = source->recording->is_attached &&
				  process->row.start_ns < (int64_t)source->began_ns,
		};

		if (is_wanted ? g_hash_table_add(source->watched, key)
			      : g_hash_table_remove(source->watched, key))
			g_array_append_val(source->unsent, order);
	}
	if (source->unsent->len > waiting)
		qsort(&g_array_index(source->unsent, struct watch_order, waiting),
		      source->unsent->len - waiting, sizeof(struct watch_order), compare_orders);
}

/* False if the socket is full. */
static bool send_orders(struct device_source *source)
{
	do {
		struct monitor_orders orders = { .kind = ORDER_WATCH };
		size_t count = MIN(source->unsent->len, MONITOR_ORDERS_MAX);

		for (size_t i = 0; i < count; i++)
			orders.watches[i] = g_array_index(source->unsent, struct watch_order, i);
		if (!monitor_send(&source->monitor, &orders, count))
			return false;
		g_array_remove_range(source->unsent, 0, count);
	} while (source->unsent->len);
	return true;
}

static void publish(struct source *base)
{
	struct device_source *source = (struct device_source *)base;
	bool is_first = !source->ordered_ns;

	if (source->stopped_ns || now_ns() - source->ordered_ns < ORDER_PAUSE_NS)
		return;
	source->ordered_ns = now_ns();
	source->source.patience_ns = 0;
	if (is_first)
		source->began_ns = source->ordered_ns;
	order_changes(source);
	if (is_first || source->unsent->len)
		send_orders(source);
}

static void send_end(struct device_source *source)
{
	if (!source->has_sent_end)
		source->has_sent_end =
			send_orders(source) &&
			monitor_send(&source->monitor,
				     &(struct monitor_orders){ .kind = ORDER_END }, 0);
}

static void stop(struct source *base)
{
	struct device_source *source = (struct device_source *)base;

	source->stopped_ns = now_ns();
	order_changes(source);
	send_end(source);
}

static void take_reports_until(struct device_source *source, uint64_t deadline_ns)
{
	struct monitor_report report;

	send_end(source);
	while (monitor_receive(&source->monitor, &report, deadline_ns))
		take_report(source, &report, sizeof(report));
}

static void account(struct source *base)
{
	struct device_source *source = (struct device_source *)base;

	/* A process that is about to be forgotten must not keep its watch. */
	if (source->began_ns && !source->stopped_ns)
		order_changes(source);
	device_uses_account(source->uses, false);
}

static void restate(struct source *base, uint64_t time_ns G_GNUC_UNUSED)
{
	device_uses_restate(((struct device_source *)base)->uses);
}

static void note_what_is_missing(struct device_source *source)
{
	for (size_t i = 0; i < source->gpus->len; i++) {
		const struct device *device = &source->devices[i];

		if (!device->is_done)
			recording_note(
				source->recording,
				"The driver of GPU %s stopped answering, so its last readings "
				"are missing: " DRIVER_CURE ".",
				address_of(source, i));
		else if (device->is_used && *device->identity.problem)
			recording_note(source->recording,
				       "Some figures of a %s GPU are missing: %s.",
				       device->identity.driver, device->identity.problem);
	}
	if (!source->is_scan_done)
		recording_note(source->recording,
			       "A GPU's driver stopped answering on a process's share, so shares "
			       "may be short or missing: " DRIVER_CURE ".");
}

static void close_source(struct source *base)
{
	struct device_source *source = (struct device_source *)base;

	if (source->stopped_ns) {
		/* Reading the last names may have taken all that time, with the monitor's socket
		 * full. */
		take_reports_until(source, MAX(source->stopped_ns + END_PATIENCE_NS,
					       now_ns() + END_PATIENCE_NS / 3));
		device_uses_account(source->uses, true);
		note_what_is_missing(source);
	}
	monitor_stop(&source->monitor);
	device_uses_free(source->uses);
	g_hash_table_unref(source->watched);
	g_array_unref(source->unsent);
	g_array_unref(source->gpus);
	g_free(source->devices);
	g_free(source);
}

static void store_node(struct recording *recording)
{
	struct node_hardware node = node_hardware_read();

	store_put_node(recording->store, &(struct node_row){ text_or_none(node.cpu), node.cores,
							     node.cpus, node.memory_bytes });
}

struct source *device_source_open(const struct source_parts *parts)
{
	struct recording *recording = parts->recording;
	g_autoptr(GArray) gpus = gpus_list();

	store_node(recording);
	if (!gpus->len)
		return NULL;

	struct device_source *source = g_new(struct device_source, 1);

	*source = (struct device_source){
		.source = { .wake_fd = -1,
			    .patience_ns = 1, /* the monitor starts with the first round */
			    .drain = drain,
			    .publish = publish,
			    .account = account,
			    .restate = restate,
			    .stop = stop,
			    .close = close_source },
		.recording = recording,
		.gpus = g_array_ref(gpus),
		.devices = g_new0(struct device, gpus->len),
		.uses = device_uses_new(recording),
		.can_watch = procfs_is_ours(),
		.watched = g_hash_table_new(NULL, NULL),
		.unsent = g_array_new(false, false, sizeof(struct watch_order)),
	};
	for (size_t i = 0; i < gpus->len; i++)
		take_identity(source, (int)i,
			      gpu_bare_identity(&g_array_index(gpus, struct gpu, i)));

	int code = monitor_start(&source->monitor);

	if (code) {
		recording_note(
			recording,
			"The process that reads the GPUs could not start (%s), so their load "
			"and shares are unseen: " MONITOR_START_CURE ".",
			g_strerror(-code));
		close_source(&source->source);
		return NULL;
	}
	if (!source->can_watch)
		recording_note(
			recording,
			"/proc belongs to another PID namespace, so the processes' shares of "
			"GPUs are unseen: mount one for this namespace.");
	return &source->source;
}
