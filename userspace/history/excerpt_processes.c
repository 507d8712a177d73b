/* excerpt_processes.c - choose an excerpt's processes, and copy the rows that describe them. */
#include <stdlib.h>

#include "base/clock.h"
#include "history/excerpt_parts.h"
#include "store/paths.h"

/* /proc gives a start to within a tick, and a collector that starts again has only that. */
#define START_SLACK_NS (100 * NS_PER_MS)
#define TRIFLE_LIFE_NS NS_PER_S
/* A living process is in every window, though the latest may be some seconds behind. */
#define HORIZON_SLACK_NS (10 * NS_PER_S)

struct appearance *origin_appearance(const struct origin *origin, int64_t process)
{
	gssize index = row_index(origin->tables[TABLE_PROCESSES], process);

	return index != NO_ROW && origin->appearances[index].subject ? &origin->appearances[index]
								     : NULL;
}

static bool is_chosen(const struct origin *origin, const struct process_row *row)
{
	const struct excerpt_order *order = origin->draft->order;

	return (origin->uid == ANY_USER || row->uid == origin->uid) &&
	       (!order->job || !g_strcmp0(row->job, order->job)) &&
	       row->start_ns < origin->until_ns &&
	       (row->end_ns == STORE_NONE || row->end_ns >= origin->since_ns);
}

static struct subject *subject_for(struct draft *draft, const struct process_row *row,
				   int64_t own_start_ns, bool is_trusted)
{
	struct subject *subject =
		g_hash_table_lookup(draft->subjects_by_pid, GSIZE_TO_POINTER(row->pid));

	if (subject && (is_trusted || subject->row.uid == row->uid) &&
	    (subject->own_start_ns == own_start_ns ||
	     llabs(MAX(subject->row.start_ns, 0) - MAX(row->start_ns, 0)) < START_SLACK_NS))
		return subject;
	subject = g_new(struct subject, 1);
	*subject = (struct subject){ .row = { .id = draft->subjects->len + 1,
					      .start_ns = row->start_ns },
				     .own_start_ns = own_start_ns };
	g_ptr_array_add(draft->subjects, subject);
	g_hash_table_insert(draft->subjects_by_pid, GSIZE_TO_POINTER(row->pid), subject);
	return subject;
}

static void appear(struct origin *origin, struct appearance *appearance, struct process_row row,
		   int64_t own_start_ns)
{
	const struct run_row *run = (const void *)origin->tables[TABLE_RUN]->data;
	struct subject *subject =
		subject_for(origin->draft, &row, own_start_ns, origin->uid == ANY_USER);
	const struct appearance *parent = origin_appearance(origin, row.parent);
	bool is_window = g_str_has_suffix(run->id ?: "", RUN_WINDOW);
	/* Such as a window that was thinned and is still there. Two windows only seem to, if the
	 * clock was set back. */
	bool overlaps = !(is_window && subject->was_last_in_window) &&
			origin_real_time(origin, run->start_ns) <
				subject->covered_until_ns - CLOCK_SLACK_NS;

	if (overlaps && origin->end_ns <= subject->covered_until_ns + CLOCK_SLACK_NS)
		return;
	*appearance = (struct appearance){
		.subject = subject,
		.since_ns = MAX(origin->since_ns, overlaps ? subject->covered_until_ns : 0),
		.hidden_until_ns =
			origin->draft->order->hides_private ? MAX(row.private_until_ns, 0) : 0,
	};
	if (!subject->parent && parent && parent->subject->row.id < subject->row.id)
		subject->parent = parent->subject;
	if (row.end_ns >= origin->until_ns)
		row.end_ns = row.exit_code = row.exit_signal = STORE_NONE;
	row.id = subject->row.id;
	row.start_ns = subject->row.start_ns;
	row.parent = subject->parent ? subject->parent->row.id : 0;
	subject->row = row;
	subject->was_last_in_window = is_window;
	subject->covered_until_ns = MAX(subject->covered_until_ns, origin->end_ns);
}

void origin_choose_processes(struct origin *origin)
{
	GArray *processes = origin->tables[TABLE_PROCESSES];

	origin->appearances = g_new0(struct appearance, processes->len);
	for (guint i = 0; i < processes->len; i++) {
		const struct process_row *own = &g_array_index(processes, struct process_row, i);
		struct process_row row = *own;

		row.start_ns = origin_real_time(origin, own->start_ns);
		row.end_ns = origin_real_time(origin, own->end_ns);
		if (row.private_until_ns > 0 && row.private_until_ns < FOREVER)
			row.private_until_ns = origin_real_time(origin, own->private_until_ns);
		if (is_chosen(origin, &row))
			appear(origin, &origin->appearances[i], row, own->start_ns);
	}
}

static bool is_trifle(const struct appearance *appearance)
{
	const struct subject *subject = appearance->subject;
	const struct process_row *row = &subject->row;

	return !subject->is_kept && !appearance->has_work && row->start_ns > 0 && row->end_ns > 0 &&
	       row->end_ns - row->start_ns < TRIFLE_LIFE_NS && row->exit_signal <= 0 &&
	       subject->parent && subject->parent->row.job == row->job &&
	       subject->parent->row.rank == row->rank;
}

void origin_drop_trifles(struct origin *origin)
{
	for (guint i = origin->tables[TABLE_PROCESSES]->len; i-- > 0;) {
		struct appearance *appearance = &origin->appearances[i];

		if (appearance->subject && origin->draft->order->is_thinning &&
		    is_trifle(appearance))
			appearance->subject = NULL;
		for (struct subject *each = appearance->subject; each && !each->is_kept;
		     each = each->parent)
			each->is_kept = true;
	}
}

static int64_t sum_of(int64_t a, int64_t b)
{
	return __builtin_add_overflow(MAX(a, 0), MAX(b, 0), &a) ? INT64_MAX : a;
}

/* Of each step, the greatest size and the last. */
static bool outlasts_thinning(const struct draft *draft, const struct resident_size_row *size,
			      const struct resident_size_row *end,
			      const struct resident_size_row **greatest)
{
	int64_t step_ns = draft_step_of(draft, size->time_ns);

	if (!*greatest || draft_step_of(draft, (*greatest)->time_ns) != step_ns) {
		*greatest = size;
		for (const struct resident_size_row *each = size;
		     each < end && draft_step_of(draft, each->time_ns) == step_ns; each++)
			*greatest = each->bytes > (*greatest)->bytes ? each : *greatest;
	}
	return size == *greatest || size + 1 == end ||
	       draft_step_of(draft, size[1].time_ns) != step_ns;
}

/* Returns the greatest of them. */
static int64_t copy_sizes(struct origin *origin, const struct appearance *appearance,
			  int64_t process)
{
	GArray *all = origin->tables[TABLE_RESIDENT_SIZES];
	g_autoptr(GArray) sizes = g_array_new(false, false, sizeof(struct resident_size_row));
	const struct resident_size_row *greatest = NULL;
	int64_t most = STORE_NONE;

	for (gssize i = row_index(all, process); i != NO_ROW && i < all->len; i++) {
		struct resident_size_row size = g_array_index(all, struct resident_size_row, i);

		size.time_ns = MAX(origin_real_time(origin, size.time_ns), appearance->since_ns);
		if (size.process != process || size.time_ns >= origin->until_ns)
			break;
		/* Of those before the span, the last still holds. */
		if (size.time_ns == appearance->since_ns)
			g_array_set_size(sizes, 0);
		size.process = appearance->subject->row.id;
		g_array_append_val(sizes, size);
	}
	for_each_row (const struct resident_size_row, size, sizes) {
		most = MAX(most, size->bytes);
		if (outlasts_thinning(origin->draft, size, size_end, &greatest))
			draft_insert(origin->draft, TABLE_RESIDENT_SIZES, size);
	}
	return most;
}

static void copy_peak(struct origin *origin, const struct appearance *appearance,
		      struct process_memory_row row)
{
	struct subject *subject = appearance->subject;
	struct process_memory_row *known = &subject->memory;
	const struct run_row *run = (const void *)origin->tables[TABLE_RUN]->data;
	int64_t most = copy_sizes(origin, appearance, row.process);
	int64_t began_ns = MAX(origin_real_time(origin, run->start_ns), subject->row.start_ns);

	/* The kernel's figure is of a whole life, and the span may be a part of it. */
	if (origin->is_cut_short && subject->row.end_ns == STORE_NONE)
		row = (struct process_memory_row){ row.process,	    most,  false,
						   row.is_heap_cut, false, STORE_NONE };
	else if (appearance->since_ns > began_ns)
		row.is_peak_earlier = most < MAX(row.peak_rss_bytes, 0) / 8 * 7;
	if (known->process && known->peak_rss_bytes >= row.peak_rss_bytes) {
		row.peak_rss_bytes = known->peak_rss_bytes;
		row.is_peak_earlier = known->is_peak_earlier;
	}
	row.process = subject->row.id;
	*known = row;
}

static void copy_readings(struct origin *origin, GHashTable *held_devices)
{
	const struct excerpt_order *order = origin->draft->order;

	for_each_row (struct device_reading_row, reading, origin->tables[TABLE_DEVICE_READINGS]) {
		reading->device = origin_device(origin, reading->device);
		reading->time_ns = origin_real_time(origin, reading->time_ns);
		if (reading->time_ns >= origin->since_ns && reading->time_ns < origin->until_ns &&
		    ((!order->job && order->uid == ANY_USER) ||
		     g_hash_table_contains(held_devices, GSIZE_TO_POINTER(reading->device))))
			draft_insert(origin->draft, TABLE_DEVICE_READINGS, reading);
	}
}

static struct device_use_row *use_of(struct origin *origin, const struct appearance *appearance,
				     int64_t device)
{
	struct keyed *uses = origin->draft->device_uses;
	guint count = uses->entries->len;
	struct device_use_row *use =
		keyed_get(uses, &(struct device_use_row){ .device = origin_device(origin, device),
							  .process = appearance->subject->row.id });

	if (uses->entries->len > count)
		use->busy_ns = use->peak_memory_bytes = STORE_NONE;
	return use;
}

static void copy_devices(struct origin *origin)
{
	g_autoptr(GHashTable) held = g_hash_table_new(NULL, NULL);
	const struct appearance *appearance;

	for_each_row (const struct device_use_row, own, origin->tables[TABLE_DEVICE_USES]) {
		if (!(appearance = origin_appearance(origin, own->process)))
			continue;

		struct device_use_row *use = use_of(origin, appearance, own->device);

		use->busy_ns = MAX(use->busy_ns, MIN(own->busy_ns, 0));
		use->peak_memory_bytes = MAX(use->peak_memory_bytes, own->peak_memory_bytes);
		use->has_unseen_kernels |= own->has_unseen_kernels > 0;
		g_hash_table_add(held, GSIZE_TO_POINTER(use->device));
	}
	for_each_row (const struct device_busy_row, own, origin->tables[TABLE_DEVICE_BUSY]) {
		int64_t time_ns = origin_real_time(origin, own->time_ns);

		if (!(appearance = origin_appearance(origin, own->process)) ||
		    time_ns < appearance->since_ns || time_ns >= origin->until_ns)
			continue;

		struct device_use_row *use = use_of(origin, appearance, own->device);

		use->busy_ns = sum_of(use->busy_ns, own->busy_ns);
		draft_insert(origin->draft, TABLE_DEVICE_BUSY,
			     &(struct device_busy_row){ use->device, use->process, time_ns,
							own->busy_ns });
	}
	copy_readings(origin, held);
}

static void copy_losses(struct origin *origin)
{
	for_each_row (const struct loss_row, own, origin->tables[TABLE_LOSSES]) {
		const struct appearance *appearance = origin_appearance(origin, own->process);

		if (!appearance && own->process > 0)
			continue;
		/* The next part has this window's count, as it will be by then. */
		if (appearance && origin->draft->order->is_exact && origin->is_cut_short &&
		    appearance->subject->row.end_ns == STORE_NONE)
			continue;

		struct loss_row *loss =
			keyed_get(origin->draft->losses,
				  &(struct loss_row){ appearance ? appearance->subject->row.id : 0,
						      own->cause, 0 });

		loss->count = sum_of(loss->count, own->count);
	}
}

void origin_copy_process_rows(struct origin *origin)
{
	const struct appearance *appearance;

	for_each_row (const struct user_row, user, origin->tables[TABLE_USERS])
		if (origin->uid == ANY_USER || origin->uid == user->uid)
			draft_insert(origin->draft, TABLE_USERS, user);
	for_each_row (const struct process_memory_row, memory, origin->tables[TABLE_PROCESS_MEMORY])
		if ((appearance = origin_appearance(origin, memory->process)))
			copy_peak(origin, appearance, *memory);
	for_each_row (struct allotment_row, allotment, origin->tables[TABLE_ALLOTMENTS]) {
		if (!(appearance = origin_appearance(origin, allotment->process)))
			continue;
		allotment->process = appearance->subject->row.id;
		draft_insert(origin->draft, TABLE_ALLOTMENTS, allotment);
	}
	copy_devices(origin);
	copy_losses(origin);
}

void draft_finish_processes(struct draft *draft)
{
	int64_t horizon_ns =
		MIN(draft->order->horizon_ns - HORIZON_SLACK_NS, draft->order->until_ns);

	horizon_ns = MAX(horizon_ns, draft->run.end_ns) - CLOCK_SLACK_NS;
	for (guint i = 0; i < draft->subjects->len; i++) {
		struct subject *subject = draft->subjects->pdata[i];

		if (!subject->is_kept)
			continue;
		/* It ended in a gap, or with the node. */
		if (subject->row.end_ns == STORE_NONE && subject->covered_until_ns < horizon_ns)
			subject->row.end_ns = subject->covered_until_ns;
		draft_insert(draft, TABLE_PROCESSES, &subject->row);
		if (subject->memory.process)
			draft_insert(draft, TABLE_PROCESS_MEMORY, &subject->memory);
	}
	for (guint i = 0; i < draft->losses->entries->len; i++)
		draft_insert(draft, TABLE_LOSSES, draft->losses->entries->pdata[i]);
	for (guint i = 0; i < draft->device_uses->entries->len; i++)
		draft_insert(draft, TABLE_DEVICE_USES, draft->device_uses->entries->pdata[i]);
}
