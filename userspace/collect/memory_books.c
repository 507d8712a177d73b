#include "collect/memory_books.h"

#include "agent_channel.h"
#include "base/clock.h"
#include "collect/recording.h"

#define TRACKED_MAX (1U << 20)
#define WAITING_MAX (256U << 10)
/* A young rank is flushed more often, so that a short run too shows how it grew. */
#define FLUSH_MIN_NS (50 * NS_PER_MS)
#define FLUSHES_PER_AGE 16

struct book {
	struct memory_books *books;
	struct role *role; /* keeps its key from being used again */
	struct ledger *ledger;
	GQueue waiting;
	unsigned int images;
	uint64_t opened_ns, flushed_ns;
};

struct account {
	struct book *book;
	struct memory_image *image;
	uint64_t epoch;
	uint32_t process;
	pid_t pid;
};

struct entry {
	struct account *account;
	struct memory_change change;
	bool lacks_stack, has_heap_agent;
	GList link;
};

struct memory_books {
	struct recording *recording;
	GHashTable *books;    /* by rank, or by process */
	GHashTable *accounts; /* the open ones, by process */
	GHashTable *dropped;  /* counts since the last commit, by process */
	size_t tracked, waiting;
};

static void apply(struct memory_books *books, struct account *account,
		  const struct memory_change *change)
{
	books->tracked -= memory_image_size(account->image);
	if (change->action == MEMORY_EXEC || change->action == MEMORY_EXIT) {
		memory_image_end(account->image, change->time_ns, change->action == MEMORY_EXIT);
		account->book->images--;
		g_free(account);
		return;
	}
	memory_image_change(account->image, change);
	books->tracked += memory_image_size(account->image);
}

static void apply_waiting(struct book *book)
{
	struct entry *entry;

	while ((entry = g_queue_peek_head(&book->waiting)) && !entry->lacks_stack) {
		g_queue_unlink(&book->waiting, &entry->link);
		book->books->waiting--;
		apply(book->books, entry->account, &entry->change);
		g_free(entry);
	}
}

static void on_stack_resolved(void *data, const void *note G_GNUC_UNUSED,
			      struct resolved_stack stack)
{
	struct entry *entry = data;

	entry->change.stack = stack.id;
	entry->change.is_of_allocator |= entry->has_heap_agent && stack.may_be_in_heap_agent;
	entry->lacks_stack = false;
	apply_waiting(entry->account->book);
}

static struct entry *queue(struct account *account, struct memory_change change)
{
	struct entry *entry = g_new(struct entry, 1);

	*entry = (struct entry){ .account = account, .change = change, .link.data = entry };
	g_queue_push_tail_link(&account->book->waiting, &entry->link);
	account->book->books->waiting++;
	return entry;
}

static void end_account(struct account *account, enum memory_action action, uint64_t time_ns)
{
	struct book *book = account->book;

	queue(account, (struct memory_change){ .time_ns = time_ns, .action = action });
	apply_waiting(book);
}

static void close_account(struct memory_books *books, struct account *account,
			  enum memory_action action, uint64_t time_ns)
{
	g_hash_table_remove(books->accounts, GUINT_TO_POINTER(account->process));
	end_account(account, action, time_ns);
}

static struct book *book_of(struct memory_books *books, const struct process *process)
{
	/* No pointer is odd. */
	const void *key = role_rank(process->role) ?: GSIZE_TO_POINTER((size_t)process->id * 2 + 1);
	struct book *book = g_hash_table_lookup(books->books, key);

	if (!book) {
		book = g_new(struct book, 1);
		*book = (struct book){ .books = books,
				       .role = role_ref(process->role),
				       .ledger = ledger_new(books->recording->store),
				       .opened_ns = now_ns() };
		g_hash_table_insert(books->books, (void *)key, book);
	}
	return book;
}

static struct account *open_account(struct memory_books *books, const struct process *process)
{
	struct account *account = g_new(struct account, 1);
	struct book *book = book_of(books, process);

	*account = (struct account){
		book, memory_image_new(book->ledger, process->id, books->recording->is_attached),
		process->epoch, process->id, process->pid
	};
	book->images++;
	g_hash_table_insert(books->accounts, GUINT_TO_POINTER(process->id), account);
	return account;
}

static bool has_room_for(const struct memory_books *books, enum memory_action action)
{
	if (action <= MEMORY_LAST_WITH_STACK || action == MEMORY_RESERVE)
		return books->tracked < TRACKED_MAX && books->waiting < WAITING_MAX;
	return books->waiting < 2 * WAITING_MAX;
}

static void count_dropped(struct memory_books *books, uint32_t process)
{
	void *key = GUINT_TO_POINTER(process);
	size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(books->dropped, key));

	g_hash_table_insert(books->dropped, key, GSIZE_TO_POINTER(count + 1));
}

void memory_books_enter(struct memory_books *books, struct process *process,
			struct memory_change change, const struct raw_stack *stack)
{
	struct account *account =
		g_hash_table_lookup(books->accounts, GUINT_TO_POINTER(process->id));

	if (account && change.action == MEMORY_EXIT)
		close_account(books, g_steal_pointer(&account), MEMORY_EXIT, change.time_ns);
	if (account && process->epoch && account->epoch != process->epoch)
		close_account(books, g_steal_pointer(&account), MEMORY_EXEC, change.time_ns);
	if (change.action >= MEMORY_EXEC || process->forget_ns || !process->epoch)
		return;
	if (!has_room_for(books, change.action)) {
		count_dropped(books, process->id);
		return;
	}
	account = account ?: open_account(books, process);

	struct entry *entry = queue(account, change);

	entry->lacks_stack = stack != NULL;
	entry->has_heap_agent = process->has_heap_agent;
	if (stack)
		stacks_resolve(books->recording->stacks, process, stack, on_stack_resolved, entry,
			       NULL, 0);
	else
		apply_waiting(account->book);
}

void memory_books_enter_event(struct memory_books *books, const struct stack_event *event,
			      enum memory_kind kind)
{
	const struct memory_event *detail = event->detail;
	struct process *process = event->process;
	bool is_agents_ring = process->loaded_agent && detail->size == AGENT_CHANNEL_SIZE;
	struct memory_change change = {
		.time_ns = event->time_ns,
		.address = detail->address,
		.size = detail->size,
		.action = detail->action,
		.kind = kind,
		.thread = event->thread,
		.is_of_allocator =
			(detail->is_in_allocator && !process->is_heap_cut) || is_agents_ring,
	};

	memory_books_enter(books, process, change,
			   change.action <= MEMORY_LAST_WITH_STACK ? event->stack : NULL);
}

static gboolean report_dropped(void *process, void *count, void *recording)
{
	recording_count_loss(recording, GPOINTER_TO_UINT(process), LOSS_MEMORY_UNTRACKED,
			     GPOINTER_TO_SIZE(count));
	return true;
}

/* For a process whose last event was lost, or never sent. */
static gboolean end_if_gone(void *id G_GNUC_UNUSED, void *value, void *processes)
{
	struct account *account = value;
	const struct process *process =
		processes ? process_followed(processes, account->pid) : NULL;

	if (process && process->id == account->process)
		return false;
	end_account(account, MEMORY_EXIT, now_ns());
	return true;
}

static void free_book(void *data)
{
	struct book *book = data;

	ledger_free(book->ledger);
	role_unref(book->role);
	g_free(book);
}

static gboolean flush_book(void *key G_GNUC_UNUSED, void *value, void *is_commit)
{
	struct book *book = value;
	uint64_t time_ns = now_ns();
	uint64_t pause_ns = MAX(FLUSH_MIN_NS, (time_ns - book->opened_ns) / FLUSHES_PER_AGE);

	if (is_commit || !book->images || time_ns - book->flushed_ns >= pause_ns) {
		ledger_flush(book->ledger);
		book->flushed_ns = time_ns;
	}
	return !book->images;
}

void memory_books_settle(struct memory_books *books, bool is_commit)
{
	if (is_commit) {
		g_hash_table_foreach_remove(books->accounts, end_if_gone,
					    books->recording->processes);
		g_hash_table_foreach_remove(books->dropped, report_dropped, books->recording);
	}
	g_hash_table_foreach_remove(books->books, flush_book, GINT_TO_POINTER(is_commit));
}

static void restate_book(void *key G_GNUC_UNUSED, void *book, void *time_ns)
{
	ledger_restate(((struct book *)book)->ledger, *(const uint64_t *)time_ns);
}

void memory_books_restate(struct memory_books *books, uint64_t time_ns)
{
	g_hash_table_foreach(books->books, restate_book, &time_ns);
}

struct memory_books *memory_books_new(struct recording *recording)
{
	struct memory_books *books = g_new(struct memory_books, 1);

	*books = (struct memory_books){ .recording = recording,
					.books = g_hash_table_new_full(NULL, NULL, NULL, free_book),
					.accounts = g_hash_table_new(NULL, NULL),
					.dropped = g_hash_table_new(NULL, NULL) };
	return books;
}

void memory_books_free(struct memory_books *books)
{
	g_hash_table_foreach_remove(books->accounts, end_if_gone, NULL);
	g_hash_table_unref(books->accounts);
	g_hash_table_unref(books->books);
	g_hash_table_unref(books->dropped);
	g_free(books);
}
