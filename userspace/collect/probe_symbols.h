/* probe_symbols.h - name CUDA's kernels after the host's code for them, which a worker reads. */
#pragma once

#include <glib.h>

#include "probe_events.h"
#include "process/address_space.h"

struct kernel_symbol;

/* One process's. For g_hash_table_unref(). */
GHashTable *kernel_symbols_new(void);

/* A reference, or NULL if the launch leads to no code of a file. */
struct kernel_symbol *kernel_symbol_find(GHashTable *symbols, const struct address_space *space,
					 const struct launch *launch);

/* name is never NULL: without a symbol, it tells where the kernel's code or handle lies. */
typedef void kernel_symbol_handler(void *context, const char *name);

/* Takes the reference. Calls handler once: now, or when the worker has answered. */
void kernel_symbol_await(struct kernel_symbol *symbol, kernel_symbol_handler *handler,
			 void *context);
