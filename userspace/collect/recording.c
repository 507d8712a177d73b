#include "collect/recording.h"

#include "base/clock.h"
#include "collect/binaries.h"
#include "collect/memory_books.h"
#include "process/owners.h"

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
	recording->memory = memory_books_new(recording);
	recording->losses = g_hash_table_new(NULL, NULL);
	recording->notes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	return recording;
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;
	memory_books_free(recording->memory);
	stacks_free(recording->stacks);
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
	g_hash_table_insert(recording->losses, key, GSIZE_TO_POINTER(total));
	store_put_loss(recording->store,
		       &(struct loss_row){ process, loss_cause(loss)->cause.name, total });
}

void recording_note(struct recording *recording, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	if (g_hash_table_add(recording->notes, text))
		store_put_note(recording->store, &(struct note_row){ text });
}
