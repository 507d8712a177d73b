/* memory_merge.c - add each rank's records up in order of time, to find its peaks and who held
 * them. */
#include "analyze/memory_merge.h"

#include "analyze/memory_site.h"

/* The start and the end of a life are left out: set-up and clean-up are no growth. */
#define FIRST_MARK 0.15
#define MARK_STEP 0.2

struct change {
	uint64_t time_ns;
	const struct record *record; /* NULL for the end of its process */
	uint32_t process;	     /* its row */
	uint32_t thread;	     /* likewise */
};

struct holder {
	uint64_t thread, stack, kind;
	uint64_t taken, given_back;
	struct memory_use use;
};

struct replay {
	const struct merged_node *merged;
	struct rank *rank;
	const struct change *changes;
	size_t count;
	uint64_t (*levels)[POOL_COUNT]; /* by process */
	uint64_t *ends_ns;		/* likewise; UINT64_MAX for none */
	uint64_t peak_bytes[POOL_COUNT], peak_ns[POOL_COUNT];
	uint64_t marks_ns[GROWTH_MARKS];
};

/* Where records were dropped, more may be given back than was taken. */
static void take_off(uint64_t *level, uint64_t bytes)
{
	*level -= MIN(*level, bytes);
}

static void find_peaks(struct replay *replay)
{
	uint64_t levels[POOL_COUNT] = { 0 };

	for (size_t i = 0; i < replay->count; i++) {
		const struct change *change = &replay->changes[i];
		const struct record *record = change->record;
		uint64_t *own = replay->levels[change->process];

		for (int pool = 0; !record && pool < POOL_COUNT; pool++)
			take_off(&levels[pool], own[pool]);
		if (record) {
			enum memory_pool pool = pool_of(kind_of_metric(record->metric));
			void (*apply)(uint64_t *, uint64_t) =
				gives_back(record->metric) ? take_off : add_to;

			apply(&levels[pool], record->weight);
			apply(&own[pool], record->weight);
		}
		if (i + 1 < replay->count && change[1].time_ns == change->time_ns)
			continue;
		for (int pool = 0; pool < POOL_COUNT; pool++)
			if (levels[pool] > replay->peak_bytes[pool]) {
				replay->peak_bytes[pool] = levels[pool];
				replay->peak_ns[pool] = change->time_ns;
			}
	}
}

static void place_marks(struct replay *replay)
{
	const struct node *node = replay->merged->node;
	uint64_t last_ns = amount(node->start_ns), end_ns = 0, start_ns = replay->changes->time_ns;

	add_to(&last_ns, node->duration_ns);
	for (size_t i = 0; i < replay->count; i++)
		end_ns = MAX(end_ns, MIN(replay->ends_ns[replay->changes[i].process], last_ns));
	for (int i = 0; i < GROWTH_MARKS; i++)
		replay->marks_ns[i] =
			start_ns + (uint64_t)((double)(end_ns - MIN(start_ns, end_ns)) *
					      (FIRST_MARK + MARK_STEP * i));
}

static void add_change(const struct replay *replay, struct keyed *holders,
		       const struct change *change)
{
	const struct record *record = change->record;
	struct holder *holder =
		keyed_get(holders, &(struct holder){ .thread = change->thread,
						     .stack = record->stack,
						     .kind = kind_of_metric(record->metric) });
	uint64_t end_ns = replay->ends_ns[change->process];
	uint64_t peak_ns = replay->peak_ns[pool_of(holder->kind)];
	struct memory_use *use = &holder->use;

	add_to(gives_back(record->metric) ? &holder->given_back : &holder->taken, record->weight);
	if (!gives_back(record->metric) && !is_held_metric(record->metric))
		add_to(&use->allocated_bytes, record->weight);
	use->live_bytes = holder->taken - MIN(holder->taken, holder->given_back);
	if (change->time_ns <= peak_ns && peak_ns < end_ns)
		use->peak_bytes = use->live_bytes;
	for (int i = 0; i < GROWTH_MARKS; i++)
		if (change->time_ns <= replay->marks_ns[i] && replay->marks_ns[i] < end_ns)
			use->marked_bytes[i] = use->live_bytes;
}

/* A runtime's buffers lie within the driver's. They say more, unless they are the lesser part. */
static enum memory_pool pool_to_leave_out(const struct replay *replay)
{
	const uint64_t *peaks = replay->peak_bytes;

	return peaks[POOL_RUNTIME] >= peaks[POOL_DRIVER] / 2 && peaks[POOL_RUNTIME] ? POOL_DRIVER
										    : POOL_RUNTIME;
}

static uint64_t scaled(uint64_t bytes, double factor)
{
	return factor < 1 ? (uint64_t)((double)bytes * factor) : bytes;
}

static void add_use(const struct replay *replay, struct holder *holder, double resident_factor)
{
	const struct merged_node *merged = replay->merged;
	struct rank_memory *memory = &replay->rank->memory;
	struct memory_use *use = &holder->use;

	use->thread = &merged->threads[holder->thread];
	use->path = stack_names_get(merged->names, (int64_t)holder->stack).path;
	use->site = memory_site_of(merged->profile, merged->names, (int64_t)holder->stack);
	use->kind = holder->kind;
	if (use->kind == MEMORY_RESIDENT) {
		use->peak_bytes = scaled(use->peak_bytes, resident_factor);
		use->live_bytes = scaled(use->live_bytes, resident_factor);
	}
	add_to(&memory->peak_bytes[pool_of(use->kind)], use->peak_bytes);
	memory->has_heap |= use->kind == MEMORY_HEAP || use->kind == MEMORY_HEAP_SAMPLED;
	g_array_append_val(memory->uses, *use);
}

static void replay_rank(struct replay *replay)
{
	g_autoptr(keyed_set) holders = keyed_new(struct holder, taken);
	uint64_t figure = replay->rank->memory.total_rss_bytes;

	find_peaks(replay);
	place_marks(replay);
	for (size_t i = 0; i < replay->count; i++)
		if (replay->changes[i].record)
			add_change(replay, holders, &replay->changes[i]);

	double factor =
		figure ? (double)figure / (double)MAX(replay->peak_bytes[POOL_RESIDENT], 1) : 1;

	for (guint i = 0; i < holders->entries->len; i++) {
		struct holder *holder = holders->entries->pdata[i];

		if (pool_of(holder->kind) != pool_to_leave_out(replay))
			add_use(replay, holder, factor);
	}
}

/* Scaling the samples up instead would charge sites with pages that they never touched. */
static void add_unattributed(const struct merged_node *merged, const struct member *member)
{
	struct profile *profile = merged->profile;
	struct rank_memory *memory = &member->rank->memory;
	uint64_t *sampled = &memory->peak_bytes[POOL_RESIDENT];

	if (memory->total_rss_bytes <= *sampled)
		return;

	struct thread *thread = profile_allocate(profile, sizeof(*thread));
	const struct frame *frame = keyed_get(
		profile->frames, &(struct frame){ .name = profile_text(profile, UNATTRIBUTED_NAME),
						  .kind = FRAME_TRUNCATED });
	struct memory_use use = { .thread = thread,
				  .path = profile_path(profile, NULL, frame),
				  .site.function = frame,
				  .kind = MEMORY_RESIDENT,
				  .peak_bytes = memory->total_rss_bytes - *sampled };

	*thread = (struct thread){ (struct member *)member, member->name, STORE_NONE, 0 };
	*sampled = memory->total_rss_bytes;
	g_array_append_val(memory->uses, use);
}

static void list_changes(const struct merged_node *merged, GArray *changes, uint64_t *ends_ns)
{
	const struct node_rows *rows = merged->rows;

	for (guint i = 0; i < rows->memory_records->len; i++) {
		const struct record *record =
			&g_array_index(rows->memory_records, struct record, i);
		gssize thread = row_index(rows->threads, record->thread);
		const struct thread_row *row = row_find(rows->threads, record->thread);
		gssize process = row ? row_index(rows->processes, row->process) : NO_ROW;
		struct change change = { MIN(record->time_ns, INT64_MAX), record, process, thread };

		if (process == NO_ROW || !merged->members[process].rank ||
		    !is_memory_metric(record->metric))
			continue;
		ends_ns[process] = MAX(ends_ns[process], change.time_ns + 1);
		g_array_append_val(changes, change);
	}
	for (guint i = 0; i < rows->processes->len; i++) {
		int64_t end_ns = g_array_index(rows->processes, struct process_row, i).end_ns;
		struct change end = { MAX(ends_ns[i], amount(end_ns)), NULL, i, 0 };

		if (ends_ns[i] && end_ns > 0)
			g_array_append_val(changes, end);
		ends_ns[i] = end_ns > 0 ? end.time_ns : UINT64_MAX;
	}
}

/* What is taken comes before what is given back, or a level would stop at zero in between. */
static int compare_changes(const void *a, const void *b, void *members)
{
	const struct change *first = a, *second = b;
	const struct rank *ranks[] = { ((const struct member *)members)[first->process].rank,
				       ((const struct member *)members)[second->process].rank };

	return COMPARE((uintptr_t)ranks[0], (uintptr_t)ranks[1]) ?:
	       COMPARE(first->time_ns, second->time_ns) ?:
	       COMPARE(!first->record || gives_back(first->record->metric),
		       !second->record || gives_back(second->record->metric));
}

void merge_memory_records(const struct merged_node *merged)
{
	guint process_count = merged->rows->processes->len;
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct change));
	g_autofree uint64_t *ends_ns = g_new0(uint64_t, process_count + 1);
	g_autofree void *levels = g_new0(uint64_t, (process_count + 1) * POOL_COUNT);

	list_changes(merged, list, ends_ns);
	g_array_sort_with_data(list, compare_changes, merged->members);
	for (guint first = 0; first < list->len;) {
		const struct change *changes = &g_array_index(list, struct change, first);
		struct replay replay = { .merged = merged,
					 .rank = merged->members[changes->process].rank,
					 .changes = changes,
					 .levels = levels,
					 .ends_ns = ends_ns };

		while (first + replay.count < list->len &&
		       merged->members[changes[replay.count].process].rank == replay.rank)
			replay.count++;
		replay_rank(&replay);
		first += replay.count;
	}
	for (guint i = 0; i < process_count; i++)
		if (merged->members[i].rank && merged->rows->is_memory_skipped[i])
			merged->members[i].rank->memory.is_skipped = true;
		else if (merged->members[i].rank)
			add_unattributed(merged, &merged->members[i]);
}
