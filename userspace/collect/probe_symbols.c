#include "collect/probe_symbols.h"

#include <inttypes.h>

#include "base/text.h"
#include "collect/binaries.h"

#define SYMBOLS_MAX 65536

struct waiter {
	kernel_symbol_handler *handler;
	void *context;
};

struct kernel_symbol {
	char *name;
	GArray *waiters; /* NULL once the name is final */
};

struct question {
	struct task task;
	struct kernel_symbol *symbol;
	struct binary *binary;
	uint64_t offsets[2];
	size_t offset_count;
	char *answer;
};

static void clear_symbol(void *data)
{
	g_free(((struct kernel_symbol *)data)->name);
}

static void unref_symbol(void *symbol)
{
	g_rc_box_release_full(symbol, clear_symbol);
}

GHashTable *kernel_symbols_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, unref_symbol);
}

static void run_question(struct task *task, struct worker *worker)
{
	struct question *question = (struct question *)task;
	struct error err;

	worker_read_kernel(worker, &question->binary->file, question->offsets,
			   question->offset_count, &question->answer, &err);
	if (binary_was_overwritten(question->binary))
		g_clear_pointer(&question->answer, g_free);
}

static void finish_question(struct task *task)
{
	struct question *question = (struct question *)task;
	struct kernel_symbol *symbol = question->symbol;
	g_autoptr(GArray) waiters = g_steal_pointer(&symbol->waiters);

	if (question->answer) {
		g_free(symbol->name);
		symbol->name = question->answer;
	}
	for (guint i = 0; i < waiters->len; i++) {
		const struct waiter *waiter = &g_array_index(waiters, struct waiter, i);

		waiter->handler(waiter->context, symbol->name);
	}
	unref_symbol(symbol);
	binary_unref(question->binary);
	g_free(question);
}

/* A place in a file is the same for every rank, as an address is not. */
static char *name_without_symbol(const struct question *question, const struct launch *launch)
{
	g_autofree char *file = g_path_get_basename(question->binary->path);
	g_autofree char *printable = text_printable(file);

	if (question->offset_count > 1)
		return g_strdup_printf("kernel@0x%llx", launch->kernel);
	return g_strdup_printf("kernel@%s+0x%" PRIx64, printable, question->offsets[0]);
}

static struct kernel_symbol *ask(struct question question, const struct launch *launch)
{
	struct kernel_symbol *symbol = g_rc_box_new0(struct kernel_symbol);

	symbol->name = name_without_symbol(&question, launch);
	binary_need_file(question.binary);
	if (question.binary->file.fd < 0)
		return symbol;
	symbol->waiters = g_array_new(false, false, sizeof(struct waiter));
	question.task =
		(struct task){ .run = run_question, .finish = finish_question, .is_urgent = true };
	question.symbol = g_rc_box_acquire(symbol);
	binary_ref(question.binary);
	lane_submit(binary_lane(question.binary), g_memdup2(&question, sizeof(question)));
	return symbol;
}

static uint64_t offset_of_call(const struct mapping *mapping, uint64_t return_address)
{
	return return_address > mapping->start && return_address <= mapping->end
		       ? mapping_file_offset(mapping, return_address - 1)
		       : 0;
}

struct kernel_symbol *kernel_symbol_find(GHashTable *symbols, const struct address_space *space,
					 const struct launch *launch)
{
	const struct mapping *mapping = address_space_find(space, launch->kernel);
	struct question question = { .offset_count = 1 };

	if (mapping) {
		question.offsets[0] = mapping_file_offset(mapping, launch->kernel);
	} else if (launch->level == CUDA_FROM_STUB &&
		   (mapping = address_space_find(space, launch->callers[0] - 1))) {
		question.offsets[0] = offset_of_call(mapping, launch->callers[0]);
		question.offsets[question.offset_count++] =
			offset_of_call(mapping, launch->callers[1]);
	} else {
		return NULL;
	}
	question.binary = mapping->binary;

	/* A handle is one kernel's, so it needs no second site in its key. */
	g_autofree char *key = g_strdup_printf("%u %llx %" PRIx64, mapping->serial, launch->kernel,
					       question.offsets[0]);
	struct kernel_symbol *symbol = g_hash_table_lookup(symbols, key);

	if (!symbol) {
		if (g_hash_table_size(symbols) >= SYMBOLS_MAX)
			g_hash_table_remove_all(symbols);
		symbol = ask(question, launch);
		g_hash_table_insert(symbols, g_steal_pointer(&key), symbol);
	}
	return g_rc_box_acquire(symbol);
}

void kernel_symbol_await(struct kernel_symbol *symbol, kernel_symbol_handler *handler,
			 void *context)
{
	struct waiter waiter = { handler, context };

	if (symbol->waiters)
		g_array_append_val(symbol->waiters, waiter);
	else
		handler(context, symbol->name);
	unref_symbol(symbol);
}
