#include "collect/resident_sizes.h"

#include <string.h>

#include "base/clock.h"
#include "device/attributes.h"
#include "process/description.h"
#include "process/procfs.h"

#define ROW_PAUSE_NS (100 * NS_PER_MS)
/* Most of a node's processes never change. Growth is seen at once, by its faults. */
#define POLL_PAUSE_MIN_NS (NS_PER_S / 2)
#define POLL_PAUSE_MAX_NS (16 * NS_PER_S)
/* Without BPF no fault is seen, so the pauses are shorter by this. */
#define UNAIDED_HASTE 8

struct resident {
	struct process_memory_row row, stored;
	struct resident_size_row size; /* the last that was stored */
	uint64_t poll_ns, poll_pause_ns;
	uint64_t seen_ended_ns; /* the last poll that found it among the ended processes */
	struct resident_size_row
		held_back;  /* the latest, which may have come too soon to be stored */
	int64_t first_peak; /* of a process that was there before the recording */
};

struct resident_sizes {
	struct recording *recording;
	GHashTable *by_process;
	uint64_t began_ns;
	bool can_poll;
};

struct resident_sizes *resident_sizes_new(struct recording *recording)
{
	struct resident_sizes *sizes = g_new(struct resident_sizes, 1);

	*sizes =
		(struct resident_sizes){ recording, g_hash_table_new_full(NULL, NULL, NULL, g_free),
					 now_ns(), procfs_is_ours() };
	return sizes;
}

void resident_sizes_free(struct resident_sizes *sizes)
{
	g_hash_table_unref(sizes->by_process);
	g_free(sizes);
}

static struct resident *resident_of(struct resident_sizes *sizes, const struct process *process)
{
	struct resident *resident =
		g_hash_table_lookup(sizes->by_process, GUINT_TO_POINTER(process->id));

	if (!resident) {
		resident = g_new(struct resident, 1);
		*resident = (struct resident){
			.row = { process->id, STORE_NONE, .limit_bytes = STORE_NONE },
			.first_peak = STORE_NONE,
		};
		g_hash_table_insert(sizes->by_process, GUINT_TO_POINTER(process->id), resident);
	}
	return resident;
}

static void store_row(struct resident_sizes *sizes, struct resident *resident)
{
	if (memcmp(&resident->row, &resident->stored, sizeof(resident->row)) != 0)
		store_put_process_memory(sizes->recording->store, &resident->row);
	resident->stored = resident->row;
}

static void add_peak(struct resident *resident, int64_t bytes)
{
	if (bytes > 0 && bytes > resident->row.peak_rss_bytes)
		resident->row.peak_rss_bytes = bytes;
	resident->row.is_peak_earlier &= resident->row.peak_rss_bytes <= resident->first_peak;
}

static void store_held_back(struct resident_sizes *sizes, struct resident *resident)
{
	if (resident->held_back.time_ns <= resident->size.time_ns)
		return;
	resident->size = resident->held_back;
	store_put_resident_size(sizes->recording->store, &resident->size);
}

static void add_size(struct resident_sizes *sizes, const struct process *process,
		     struct resident *resident, uint64_t time_ns, int64_t bytes)
{
	struct resident_size_row *size = &resident->held_back;
	bool is_first = !size->time_ns;

	if (bytes == size->bytes || (int64_t)time_ns <= size->time_ns)
		return;
	if (bytes < size->bytes && size->bytes > resident->size.bytes + resident->size.bytes / 8)
		store_held_back(sizes, resident);
	*size = (struct resident_size_row){ process->id, (int64_t)time_ns, bytes,
					    process->program_count ? 0
					    : is_first		   ? bytes
						       : MIN(size->inherited_bytes, bytes) };
	if (is_first || size->time_ns >= resident->size.time_ns + ROW_PAUSE_NS)
		store_held_back(sizes, resident);
}

/* Until a fork's first exec, its memory was its parent's. */
static void end_program(struct resident *resident, const struct process *process,
			const struct memory_event *event)
{
	if (event->action == MEMORY_EXEC && process->program_count == 1)
		resident->row.peak_rss_bytes = STORE_NONE;
	else
		add_peak(resident, (int64_t)event->size);
}

void resident_sizes_add_event(struct resident_sizes *sizes, const struct process *process,
			      uint64_t time_ns, const struct memory_event *event)
{
	if (!event->resident_bytes && event->action < MEMORY_EXEC)
		return;

	struct resident *resident = resident_of(sizes, process);

	if (event->resident_bytes) {
		add_peak(resident, (int64_t)event->resident_bytes);
		add_size(sizes, process, resident, time_ns, (int64_t)event->resident_bytes);
		resident->poll_ns = resident->poll_pause_ns = 0;
		return;
	}
	if (event->action == MEMORY_KILL) {
		resident->row.was_oom_killed = true;
		resident->row.limit_bytes = (int64_t)event->size ?: STORE_NONE;
	} else {
		end_program(resident, process, event);
	}
	store_held_back(sizes, resident);
	store_row(sizes, resident);
}

static int64_t bytes_of(const char *status, const char *key)
{
	g_autofree char *value = value_of_key(status, key);
	const char *unit;

	return measured_product(measured_parse(value, &unit), 1024);
}

static void poll_process(struct resident_sizes *sizes, const struct process *process,
			 struct resident *resident)
{
	g_autofree char *status = attribute_text("/proc/%d/status", process->pid);

	if (status && bytes_of(status, "VmRSS:") == NOT_MEASURED) {
		g_free(status);
		status = attribute_text("/proc/%d/status", description_memory_id(process->pid));
	}

	int64_t bytes = bytes_of(status, "VmRSS:"), peak = bytes_of(status, "VmHWM:");
	bool is_old =
		sizes->recording->is_attached && process->row.start_ns < (int64_t)sizes->began_ns;

	resident->poll_pause_ns =
		bytes == resident->held_back.bytes ? 2 * resident->poll_pause_ns : 0;
	resident->poll_pause_ns =
		CLAMP(resident->poll_pause_ns, POLL_PAUSE_MIN_NS, POLL_PAUSE_MAX_NS);
	resident->poll_ns =
		now_ns() + resident->poll_pause_ns / (sizes->recording->watch ? UNAIDED_HASTE : 1);
	if (bytes == NOT_MEASURED || peak == NOT_MEASURED)
		return;
	if (is_old && resident->first_peak == STORE_NONE) {
		resident->first_peak = peak;
		resident->row.is_peak_earlier = peak > bytes;
	}
	add_peak(resident, peak);
	add_size(sizes, process, resident, now_ns(), bytes);
}

/* Were it dropped while its process is still listed, a new row would replace its peak. */
static gboolean is_forgotten(void *id G_GNUC_UNUSED, void *resident, void *time_ns)
{
	uint64_t seen_ns = ((const struct resident *)resident)->seen_ended_ns;

	return seen_ns && seen_ns < *(const uint64_t *)time_ns;
}

void resident_sizes_poll(struct resident_sizes *sizes, bool is_last)
{
	const GPtrArray *current = sizes->recording->processes->current;
	uint64_t time_ns = now_ns();

	for (guint i = 0; i < current->len; i++) {
		const struct process *process = current->pdata[i];

		if (process->is_left_out || (!process_has_code(process) && !process->forget_ns))
			continue;

		struct resident *resident = resident_of(sizes, process);

		if (sizes->can_poll && !process->forget_ns && process->epoch &&
		    (is_last || resident->poll_ns <= time_ns))
			poll_process(sizes, process, resident);
		resident->row.is_heap_cut = process->is_heap_cut;
		store_held_back(sizes, resident);
		store_row(sizes, resident);
		resident->seen_ended_ns = process->forget_ns ? time_ns : 0;
	}
	g_hash_table_foreach_remove(sizes->by_process, is_forgotten, &time_ns);
	sizes->can_poll &= !is_last;
}

void resident_sizes_restate(struct resident_sizes *sizes, uint64_t time_ns)
{
	const GPtrArray *current = sizes->recording->processes->current;

	for (guint i = 0; i < current->len; i++) {
		const struct process *process = current->pdata[i];
		struct resident *resident =
			g_hash_table_lookup(sizes->by_process, GUINT_TO_POINTER(process->id));

		if (!resident || process->forget_ns || !resident->size.time_ns)
			continue;
		resident->first_peak = resident->row.peak_rss_bytes;
		resident->row.is_peak_earlier = resident->row.peak_rss_bytes > resident->size.bytes;
		resident->stored = (struct process_memory_row){ 0 };
		store_row(sizes, resident);
		resident->held_back.time_ns = (int64_t)time_ns;
		store_held_back(sizes, resident);
	}
}
