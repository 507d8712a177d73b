/*
 * excerpt_memory.c - copy changes of memory into an excerpt, so that its peaks stay exact.
 *
 * Each store says what was held at its start. The excerpt keeps only what that changes.
 */
#include "history/excerpt_parts.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

struct site {
	uint64_t thread, stack, kind;
	uint64_t bytes, stated_bytes;
};

/* The records of one process, by time, with the excerpt's ids. */
struct account {
	struct subject *subject;
	GArray *records;
};

static struct site *site_of(struct keyed *sites, const struct record *record)
{
	return keyed_get(sites, &(struct site){ .thread = record->thread,
						.stack = record->stack,
						.kind = kind_of_metric(record->metric) });
}

/* Returns how much it changes: what is not held cannot be given back. */
static uint64_t apply(struct site *site, const struct record *record)
{
	uint64_t bytes = MIN(record->weight,
			     gives_back(record->metric) ? site->bytes : UINT64_MAX - site->bytes);

	site->bytes = gives_back(record->metric) ? site->bytes - bytes : site->bytes + bytes;
	return bytes;
}

static int compare_changes(const void *left, const void *right)
{
	const struct record *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns)
		       ?: COMPARE(gives_back(a->metric), gives_back(b->metric));
}

static void translate(struct origin *origin, const struct subject *subject, struct record *record)
{
	record->thread = origin_thread(origin, subject, record->thread);
	record->stack = origin_stack(origin, record->stack);
}

/* sites have the store's ids. */
static void state_opening(struct origin *origin, struct account *account, const struct keyed *sites,
			  int64_t time_ns)
{
	struct keyed *held = account->subject->held;

	for (guint i = 0; i < sites->entries->len; i++) {
		const struct site *site = sites->entries->pdata[i];
		struct record record = { .thread = site->thread,
					 .stack = site->stack,
					 .metric = METRIC_MEMORY_HELD + site->kind };

		if (!site->bytes)
			continue;
		translate(origin, account->subject, &record);
		site_of(held, &record)->stated_bytes += site->bytes;
	}
	for (guint i = 0; i < held->entries->len; i++) {
		struct site *site = held->entries->pdata[i];
		bool has_more = site->stated_bytes > site->bytes;
		struct record change = {
			.time_ns = time_ns,
			.thread = site->thread,
			.stack = site->stack,
			.metric = has_more ? METRIC_MEMORY_HELD + site->kind
					   : METRIC_MEMORY + 2 * site->kind + 1,
			.weight = has_more ? site->stated_bytes - site->bytes
					   : site->bytes - site->stated_bytes,
		};

		if (change.weight)
			g_array_append_val(account->records, change);
		site->bytes = site->stated_bytes;
		site->stated_bytes = 0;
	}
}

/* Each store has its own idea of real time, and nothing may be given back before it was taken. */
static void follow_earlier_stores(const struct account *account)
{
	uint64_t *last_ns = &account->subject->last_change_ns, own_ns = UINT64_MAX;

	for_each_row (struct record, record, account->records) {
		if ((int64_t)record->time_ns < account->subject->row.private_until_ns)
			continue;
		if (record->time_ns != own_ns)
			*last_ns = MAX(record->time_ns, *last_ns + 1);
		own_ns = record->time_ns;
		record->time_ns = *last_ns;
	}
}

static struct account open_account(struct origin *origin, const struct appearance *appearance,
				   GArray *own)
{
	struct subject *subject = appearance->subject;
	struct account account = { subject, g_array_new(false, false, sizeof(struct record)) };
	g_autoptr(keyed_set) sites = keyed_new(struct site, bytes);
	int64_t start_ns = MAX(appearance->since_ns, origin->start_ns);
	bool is_open = false;

	subject->held = subject->held ?: keyed_new(struct site, bytes);
	g_array_sort(own, compare_changes);
	for_each_row (struct record, record, own) {
		int64_t time_ns = (int64_t)record->time_ns;

		if (!is_memory_metric(record->metric) || time_ns < appearance->hidden_until_ns ||
		    time_ns >= origin->until_ns)
			continue;
		if (!is_open && time_ns >= start_ns + is_held_metric(record->metric)) {
			state_opening(origin, &account, sites, start_ns);
			is_open = true;
		}
		record->weight = apply(site_of(sites, record), record);
		if (!is_open || !record->weight)
			continue;
		translate(origin, subject, record);
		apply(site_of(subject->held, record), record);
		g_array_append_vals(account.records, record, 1);
	}
	if (!is_open)
		state_opening(origin, &account, sites, start_ns);
	follow_earlier_stores(&account);
	return account;
}

/* Moves each change to the moment of its pool's highest level, or else to the last moment. */
static void gather_around_peaks(struct record **changes, size_t count)
{
	double levels[POOL_COUNT] = { 0 }, peaks[POOL_COUNT] = { 0 };
	uint64_t peaks_ns[POOL_COUNT] = { 0 }, last_ns = changes[count - 1]->time_ns;

	for (size_t i = 0; i < count; i++) {
		const struct record *change = changes[i];

		levels[pool_of(kind_of_metric(change->metric))] +=
			(gives_back(change->metric) ? -1 : 1) * (double)change->weight;
		if (i + 1 < count && changes[i + 1]->time_ns == change->time_ns)
			continue;
		for (int pool = 0; pool < POOL_COUNT; pool++)
			if (levels[pool] > peaks[pool]) {
				peaks[pool] = levels[pool];
				peaks_ns[pool] = change->time_ns;
			}
	}
	for (size_t i = 0; i < count; i++) {
		uint64_t peak_ns = peaks_ns[pool_of(kind_of_metric(changes[i]->metric))];

		changes[i]->time_ns = changes[i]->time_ns <= peak_ns ? peak_ns : last_ns;
	}
}

static int compare_pointed_changes(const void *a, const void *b)
{
	return compare_changes(*(void *const *)a, *(void *const *)b);
}

static int compare_times(const void *a, const void *b)
{
	return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

/*
 * No change may move past a process's end, which frees its memory, or out of its private time. Nor
 * does any move past or away from a statement of what is held, which stays where it is.
 */
static void thin_rank(const struct draft *draft, const struct account *accounts, size_t count)
{
	g_autoptr(GPtrArray) all = g_ptr_array_new();
	g_autoptr(GArray) ends = g_array_new(false, false, sizeof(int64_t));

	for (size_t i = 0; i < count; i++) {
		for_each_row (struct record, record, accounts[i].records) {
			int64_t around_ns[] = { record->time_ns, record->time_ns + 1 };

			g_ptr_array_add(all, record);
			if (is_held_metric(record->metric))
				g_array_append_vals(ends, around_ns, 2);
		}
		g_array_append_val(ends, accounts[i].subject->row.end_ns);
		g_array_append_val(ends, accounts[i].subject->row.private_until_ns);
	}
	g_array_append_vals(ends, &(int64_t){ FOREVER }, 1);
	g_ptr_array_sort(all, compare_pointed_changes);
	g_array_sort(ends, compare_times);

	struct record **changes = (struct record **)all->pdata;
	const int64_t *end_ns = (const int64_t *)ends->data;

	for (guint first = 0, next; first < all->len; first = next) {
		int64_t time_ns = (int64_t)changes[first]->time_ns;

		while (*end_ns <= time_ns)
			end_ns++;

		int64_t limit_ns =
			MIN(*end_ns, draft_step_of(draft, time_ns) + draft->order->resolution_ns);

		for (next = first + 1;
		     next < all->len && (int64_t)changes[next]->time_ns < limit_ns;)
			next++;
		gather_around_peaks(changes + first, next - first);
	}
	for (size_t i = 0; i < count; i++)
		records_sum_up(accounts[i].records);
}

static int compare_ranks(const void *left, const void *right)
{
	const struct process_row *a = &((const struct account *)left)->subject->row;
	const struct process_row *b = &((const struct account *)right)->subject->row;
	int64_t ranks[] = { a->is_launcher > 0 ? STORE_NONE : a->rank,
			    b->is_launcher > 0 ? STORE_NONE : b->rank };

	return COMPARE(ranks[0], ranks[1]) ?:
	       ranks[0] < 0 ? COMPARE(a->id, b->id) : g_strcmp0(a->job, b->job) ?: g_strcmp0(a->world, b->world);
}

static void close_account(void *account)
{
	g_array_unref(((struct account *)account)->records);
}

bool origin_copy_memory(struct origin *origin)
{
	const GArray *processes = origin->tables[TABLE_PROCESSES];
	g_autoptr(GArray) records = g_array_new(false, false, sizeof(struct record));
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct account));

	g_array_set_clear_func(list, close_account);
	for (guint i = 0; i < processes->len; i++) {
		const struct appearance *appearance = &origin->appearances[i];

		if (!appearance->subject)
			continue;
		if (!origin_read_records(origin, g_array_index(processes, struct process_row, i).id,
					 true, records))
			return false;

		struct account account = open_account(origin, appearance, records);

		g_array_append_val(list, account);
		if (appearance->subject->row.end_ns != STORE_NONE &&
		    appearance->subject->row.end_ns < origin->end_ns)
			g_clear_pointer(&appearance->subject->held, keyed_free);
	}
	g_array_sort(list, compare_ranks);

	const struct account *accounts = (const void *)list->data;

	for (guint first = 0, next; first < list->len && origin->draft->order->resolution_ns;
	     first = next) {
		for (next = first + 1;
		     next < list->len && !compare_ranks(&accounts[first], &accounts[next]);)
			next++;
		thin_rank(origin->draft, accounts + first, next - first);
	}
	for (guint i = 0; i < list->len; i++)
		draft_add_block(origin->draft, accounts[i].subject, accounts[i].records);
	return true;
}
