#include "collect/recording.h"

#include "base/clock.h"
#include "collect/agent_ranges.h"
#include "collect/binaries.h"
#include "collect/memory_books.h"
#include "process/owners.h"

static guint hash_note(const void *note)
{
	return g_str_hash(((const struct note_row *)note)->text);
}

static gboolean is_same_note(const void *left, const void *right)
{
	const struct note_row *a = left, *b = right;

	return a->uid == b->uid && !g_strcmp0(a->job, b->job) && !g_strcmp0(a->text, b->text);
}

static void free_note(void *data)
{
	struct note_row *note = data;

	g_free((char *)note->text);
	g_free((char *)note->job);
	g_free(note);
}

struct recording *recording_new(const struct recording_parts *parts)
{
	struct recording *recording = g_new0(struct recording, 1);

	recording->store = parts->store;
	recording->kernel_names = parts->kernel_names;
	recording->is_attached = parts->is_attached;
	recording->has_memory = parts->has_memory;
	recording->heap_interval = parts->heap_interval;
	recording->period_ns = NS_PER_S / parts->frequency_hz;
	recording->catalog = catalog_new(parts->store);
	recording->pool = unwind_pool_new(parts->pool_words);
	recording->binaries =
		binaries_new(parts->store, recording->catalog, recording->pool, parts->user);
	recording->processes = processes_new(parts->store, recording->binaries);
	recording->owners = owners_new();
	recording->processes->owners = parts->is_attached ? recording->owners : NULL;
	recording->processes->chosen_ranks = parts->chosen_ranks;
	recording->stacks = stacks_new(recording);
	recording->ranges = agent_ranges_new();
	recording->memory = memory_books_new(recording);
	recording->losses = g_hash_table_new(NULL, NULL);
	recording->notes = g_hash_table_new_full(hash_note, is_same_note, free_note, NULL);
	return recording;
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;
	memory_books_free(recording->memory);
	stacks_free(recording->stacks);
	agent_ranges_free(recording->ranges);
	processes_free(recording->processes);
	binaries_free(recording->binaries);
	g_ptr_array_unref(recording->owners);
	unwind_pool_free(recording->pool);
	catalog_free(recording->catalog);
	g_hash_table_unref(recording->losses);
	g_hash_table_unref(recording->notes);
	g_free(recording);
}

void recording_listen(struct recording *recording, enum event_kind kind,
		      struct stack_listener listener)
{
	recording->listeners[kind] = listener;
}

void recording_count_loss(struct recording *recording, uint32_t process, enum loss loss,
			  uint64_t count)
{
	void *key = GSIZE_TO_POINTER((size_t)process * LOSS_COUNT + loss);
	size_t total = GPOINTER_TO_SIZE(g_hash_table_lookup(recording->losses, key)) + count;

	if (!count)
		return;
	recording->lost_samples += loss_cause(loss)->is_samples ? count : 0;
	g_hash_table_insert(recording->losses, key, GSIZE_TO_POINTER(total));
	store_put_loss(recording->store,
		       &(struct loss_row){ process, loss_cause(loss)->cause.name, total });
}

static void G_GNUC_PRINTF(3, 0) add_note(struct recording *recording, struct note_row subject,
					 const char *format, va_list arguments)
{
	struct note_row *note = g_new(struct note_row, 1);

	*note = (struct note_row){ g_strdup_vprintf(format, arguments), subject.uid,
				   g_strdup(subject.job) };
	if (g_hash_table_add(recording->notes, note))
		store_put_note(recording->store, note);
}

void recording_note(struct recording *recording, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	add_note(recording, (struct note_row){ .uid = ANY_USER }, format, arguments);
	va_end(arguments);
}

void recording_note_event(struct recording *recording, const char *text)
{
	store_put_note(recording->store, &(struct note_row){ text, ANY_USER, NULL });
}

static struct note_row subject_of(const struct process *process)
{
	return (struct note_row){ .uid = process ? MAX(process->row.uid, 0) : 0,
				  .job = process && process->role ? process->role->job : NULL };
}

void recording_note_of(struct recording *recording, const struct process *process,
		       const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	add_note(recording, subject_of(process), format, arguments);
	va_end(arguments);
}

static gboolean restate_or_drop(void *key, void *value G_GNUC_UNUSED, void *data)
{
	const struct recording *recording = data;
	const GPtrArray *current = recording->processes->current;
	const struct note_row *note = key;
	bool holds = note->uid == ANY_USER;

	for (guint i = 0; i < current->len && !holds; i++) {
		struct note_row subject = subject_of(current->pdata[i]);

		holds = subject.uid == note->uid && !g_strcmp0(subject.job, note->job);
	}
	if (holds)
		store_put_note(recording->store, note);
	return !holds;
}

void recording_restate(struct recording *recording)
{
	g_hash_table_remove_all(recording->losses);
	g_hash_table_foreach_remove(recording->notes, restate_or_drop, recording);
}
