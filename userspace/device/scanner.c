#include "device/scanner.h"

#include <errno.h>

#include "base/clock.h"
#include "device/holdings.h"

#define PASS_NS (200 * NS_PER_MS)
#define SEARCH_MIN_NS (50 * NS_PER_MS)
#define SEARCH_MAX_NS (2 * NS_PER_S)
/* Searching and reading may each take this part of a CPU, and save up for a burst. */
#define CPU_SHARE_DIVISOR 100
#define SEARCH_BURST_NS (500 * NS_PER_MS)
#define READ_BURST_NS (100 * NS_PER_MS)
/* Between two such stretches of searching, orders are taken and the holders are read. */
#define STRETCH_NS (50 * NS_PER_MS)

struct budget {
	int64_t left_ns, most_ns; /* of this thread's CPU time */
	uint64_t filled_ns;
};

struct watch {
	struct holder holder;
	uint32_t process, parent;
	uint64_t since_ns, due_ns;
	unsigned int refusals; /* in a row: an exec or an exit causes one */
	GSequenceIter *turn;
};

struct scanner {
	GArray *gpus;
	struct holdings_reader *reader;
	struct shares *shares;
	GHashTable *watches;
	GSequence *turns; /* the watches, by when they are next searched */
	GTree *holders;	  /* those with descriptors, the oldest first */
	struct budget searching, reading;
	uint64_t pass_ns; /* when the holders are next read */
	uint32_t refused; /* among the watches that have ended */
};

static int compare_processes(const void *a, const void *b)
{
	return (GPOINTER_TO_UINT(a) > GPOINTER_TO_UINT(b)) -
	       (GPOINTER_TO_UINT(a) < GPOINTER_TO_UINT(b));
}

static int compare_turns(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	const struct watch *first = a, *second = b;

	if (first->due_ns != second->due_ns)
		return first->due_ns < second->due_ns ? -1 : 1;
	return compare_processes(GUINT_TO_POINTER(first->process),
				 GUINT_TO_POINTER(second->process));
}

static void free_watch(void *data)
{
	struct watch *watch = data;

	g_sequence_remove(watch->turn);
	holder_release(&watch->holder);
	g_free(watch);
}

struct scanner *scanner_new(GArray *gpus, share_handler *handler, void *context)
{
	struct scanner *scanner = g_new(struct scanner, 1);

	*scanner = (struct scanner){
		.gpus = gpus,
		.reader = holdings_reader_new(gpus),
		.shares = shares_new(gpus->len, handler, context),
		.watches = g_hash_table_new_full(NULL, NULL, NULL, free_watch),
		.turns = g_sequence_new(NULL),
		.holders = g_tree_new(compare_processes),
		.searching = { SEARCH_BURST_NS, SEARCH_BURST_NS, now_ns() },
		.reading = { READ_BURST_NS, READ_BURST_NS, now_ns() },
	};
	return scanner;
}

void scanner_free(struct scanner *scanner)
{
	if (!scanner)
		return;
	g_tree_unref(scanner->holders);
	g_hash_table_unref(scanner->watches);
	g_sequence_free(scanner->turns);
	shares_free(scanner->shares);
	holdings_reader_free(scanner->reader);
	g_free(scanner);
}

static bool is_refused(const struct watch *watch)
{
	return watch->refusals > 2 && !watch->holder.was_searched;
}

void scanner_obey(struct scanner *scanner, const struct watch_order *order)
{
	void *key = GUINT_TO_POINTER(order->process);
	struct watch *watch = g_hash_table_lookup(scanner->watches, key);

	if (watch) {
		scanner->refused += is_refused(watch);
		shares_forget(scanner->shares, order->process);
		g_tree_remove(scanner->holders, key);
		g_hash_table_remove(scanner->watches, key);
	}
	if (!order->pid)
		return;
	watch = g_new(struct watch, 1);
	*watch = (struct watch){ .holder = { .pid = order->pid, .is_old = order->is_old },
				 .process = order->process,
				 .parent = order->parent < order->process ? order->parent : 0,
				 .since_ns = now_ns() };
	watch->due_ns = watch->since_ns;
	watch->turn = g_sequence_insert_sorted(scanner->turns, watch, compare_turns, NULL);
	g_hash_table_insert(scanner->watches, key, watch);
}

/* When there is next something to spend, which may be now. */
static uint64_t budget_ready_ns(struct budget *budget)
{
	uint64_t time_ns = now_ns();
	int64_t earned_ns = (int64_t)(time_ns - budget->filled_ns) / CPU_SHARE_DIVISOR;

	budget->left_ns = MIN(budget->left_ns + earned_ns, budget->most_ns);
	budget->filled_ns = time_ns;
	return budget->left_ns > 0 ? 0 : time_ns - budget->left_ns * CPU_SHARE_DIVISOR + PASS_NS;
}

static void budget_charge(struct budget *budget, uint64_t since_cpu_ns)
{
	budget->left_ns -= (int64_t)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - since_cpu_ns);
}

/* True if it has new descriptors. Most programs open their GPUs early, so the young come often. */
static bool search(struct scanner *scanner, struct watch *watch)
{
	int found = holder_search(&watch->holder);
	uint64_t time_ns = now_ns();
	uint64_t pause_ns = CLAMP((time_ns - watch->since_ns) / 4, SEARCH_MIN_NS, SEARCH_MAX_NS);

	watch->refusals = found == -EACCES ? watch->refusals + 1 : 0;
	watch->due_ns = time_ns + (watch->holder.position ? 0 : pause_ns);
	g_sequence_sort_changed(watch->turn, compare_turns, NULL);
	if (found > 0)
		g_tree_insert(scanner->holders, GUINT_TO_POINTER(watch->process), watch);
	return found > 0;
}

static struct watch *next_to_search(const struct scanner *scanner)
{
	GSequenceIter *first = g_sequence_get_begin_iter(scanner->turns);

	return g_sequence_iter_is_end(first) ? NULL : g_sequence_get(first);
}

/* What a child has inherited is its parent's, so that must be known first. */
static void search_until(struct scanner *scanner, uint64_t due_ns)
{
	uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), end_ns = now_ns() + STRETCH_NS;
	struct watch *watch;

	while ((watch = next_to_search(scanner)) && watch->due_ns <= due_ns && now_ns() < end_ns) {
		for (; watch && search(scanner, watch);
		     watch = g_hash_table_lookup(scanner->watches, GUINT_TO_POINTER(watch->parent)))
			scanner->pass_ns = 0;
	}
	budget_charge(&scanner->searching, cpu_ns);
}

struct pass {
	struct scanner *scanner;
	bool *is_held; /* by GPU */
};

static gboolean read_holder(void *key G_GNUC_UNUSED, void *value, void *data)
{
	const struct pass *pass = data;
	struct scanner *scanner = pass->scanner;
	struct watch *watch = value;

	if (!holder_has_descriptors(&watch->holder))
		return false;

	g_autoptr(GArray) holdings = holdings_read(scanner->reader, &watch->holder);
	struct kfd_process kfd = { 0 };
	bool has_kfd = holdings_read_kfd(scanner->reader, &watch->holder, holdings, &kfd);

	/* KFD's record goes before the descriptors do, when a process ends. */
	if (has_kfd || !watch->holder.has_lost_kfd)
		shares_update(scanner->shares, (struct sharer){ watch->process, watch->holder.pid },
			      holdings, has_kfd ? &kfd : NULL);
	kfd_process_release(&kfd);
	for (size_t i = 0; i < holdings->len; i++)
		if (g_array_index(holdings, struct holding, i).gpu != NO_GPU)
			pass->is_held[g_array_index(holdings, struct holding, i).gpu] = true;
	return false;
}

static void read_holders(struct scanner *scanner)
{
	uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	g_autofree bool *is_held = g_new0(bool, scanner->gpus->len + 1);

	holdings_begin_pass(scanner->reader);
	shares_begin_pass(scanner->shares);
	g_tree_foreach(scanner->holders, read_holder, &(struct pass){ scanner, is_held });
	for (size_t i = 0; i < scanner->gpus->len; i++)
		g_atomic_int_set(&g_array_index(scanner->gpus, struct gpu, i).is_held, is_held[i]);
	/* When the last holder has gone, one more pass says so. */
	scanner->pass_ns = g_tree_nnodes(scanner->holders) ? now_ns() + PASS_NS : UINT64_MAX;
	budget_charge(&scanner->reading, cpu_ns);
}

uint64_t scanner_work(struct scanner *scanner)
{
	if (!budget_ready_ns(&scanner->searching))
		search_until(scanner, now_ns());
	if (scanner->pass_ns <= now_ns() && !budget_ready_ns(&scanner->reading))
		read_holders(scanner);

	const struct watch *next = next_to_search(scanner);
	uint64_t can_search_ns = budget_ready_ns(&scanner->searching);
	uint64_t can_read_ns = budget_ready_ns(&scanner->reading);
	/* Watches that fall due close together are searched together. */
	uint64_t search_ns = next ? (next->due_ns / SEARCH_MIN_NS + 1) * SEARCH_MIN_NS : UINT64_MAX;

	return MIN(MAX(search_ns, can_search_ns), MAX(scanner->pass_ns, can_read_ns));
}

void scanner_finish(struct scanner *scanner)
{
	search_until(scanner, now_ns());
	read_holders(scanner);
}

struct scan_gaps scanner_gaps(const struct scanner *scanner)
{
	struct scan_gaps gaps = { .refused = scanner->refused };
	GHashTableIter iterator;
	void *value;

	g_hash_table_iter_init(&iterator, scanner->watches);
	while (g_hash_table_iter_next(&iterator, NULL, &value)) {
		const struct watch *watch = value;

		gaps.refused += is_refused(watch);
		gaps.late += !watch->holder.was_searched && watch->due_ns <= now_ns();
	}
	return gaps;
}
