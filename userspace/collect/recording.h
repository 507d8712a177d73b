/* recording.h - what sources record into. Only the collector's loop touches it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/identity.h"
#include "collect/catalog.h"
#include "collect/kernel_names.h"
#include "collect/stacks.h"
#include "collect/unwind_pool.h"
#include "events.h"
#include "process/process.h"
#include "store/causes.h"
#include "store/writer.h"

/* What a BPF program sent with send_stack_event(). It lasts for the call. */
struct stack_event {
	uint64_t time_ns;
	struct process *process;
	uint32_t thread; /* its id in the store */
	const void *detail;
	const struct raw_stack *stack; /* for stacks_resolve() */
};

struct stack_listener {
	void (*handler)(void *context, const struct stack_event *event);
	void *context;
	enum loss loss; /* counts the events of processes that are not known */
};

struct recording {
	struct store_writer *store;
	struct catalog *catalog;
	struct processes *processes;
	struct binaries *binaries;
	struct stacks *stacks;
	struct agent_ranges *ranges;
	struct memory_books *memory;
	struct process_watch *watch; /* NULL with BPF */
	const struct place *place;   /* NULL outside a launcher */
	struct unwind_pool *pool;
	const struct kernel_names *kernel_names;
	GHashTable *losses, *notes;
	GPtrArray *owners;
	struct stack_listener listeners[EVENT_KIND_COUNT];
	bool is_attached, has_memory;
	bool has_timer;		  /* the job samples itself */
	bool spares_system_calls; /* rather than slow them all, it leaves mappings unseen */
	bool is_endless;	  /* and so looks for changes less often */
	uint64_t lost_samples;
	uint64_t heap_interval;	   /* 0 without --heap */
	uint64_t period_ns;	   /* what one sample stands for */
	uint64_t tables_published; /* binaries->tables_settled when the walkers were last told */
	uint64_t publications; /* counts the rounds in which a process's list may have changed */
};

/* All of it must outlive the recording. */
struct recording_parts {
	struct store_writer *store;
	uint64_t *pool_words;
	const struct kernel_names *kernel_names;
	const struct identity *user;
	unsigned int frequency_hz;
	bool is_attached;
	const GArray *chosen_ranks; /* NULL for every process */
	bool has_memory;
	uint64_t heap_interval;
};

struct recording *recording_new(const struct recording_parts *parts);
void recording_free(struct recording *recording);

/* The handler gets the events of that kind in the timeline's order. */
void recording_listen(struct recording *recording, enum event_kind kind,
		      struct stack_listener listener);

/* Adds to a running total. process is an id, or 0 if not known. */
void recording_count_loss(struct recording *recording, uint32_t process, enum loss loss,
			  uint64_t count);

/* A sentence for the summary, which every user may read and every window has. Repeats are dropped.
 */
void recording_note(struct recording *recording, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* One that only the present window has. */
void recording_note_event(struct recording *recording, const char *text);
/* One for that process's user and job alone, while they have processes. NULL is root. */
void recording_note_of(struct recording *recording, const struct process *process,
		       const char *format, ...) __attribute__((format(printf, 3, 4)));

/* For a new window: losses count from zero, and notes that still hold are put again. */
void recording_restate(struct recording *recording);
