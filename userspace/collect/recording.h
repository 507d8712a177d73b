/* recording.h - what sources record into. Only the collector's loop touches it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/identity.h"
#include "collect/catalog.h"
#include "collect/stacks.h"
#include "collect/unwind_pool.h"
#include "process/process.h"
#include "store/causes.h"
#include "store/writer.h"

struct recording {
	struct store_writer *store;
	struct catalog *catalog;
	struct processes *processes;
	struct binaries *binaries;
	struct stacks *stacks;
	struct unwind_pool *pool;
	GHashTable *losses;
};

/* Adds to a running total. process is an id, or 0 if not known. */
void recording_count_loss(struct recording *recording, uint32_t process, enum loss loss,
			  uint64_t count);

/* A sentence for the summary. Repeats are dropped. */
void recording_note(struct recording *recording, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
