/*
 * memory_books.h - apply each source's changes of memory to its process, in order of time.
 *
 * The processes of a rank share a ledger, so that its peak is the rank's. A change whose stack
 * waits for an unwind table holds back the rank's later ones.
 */
#pragma once

#include "collect/stacks.h"
#include "memory/image.h"

struct memory_books;
struct stack_event;

struct memory_books *memory_books_new(struct recording *recording);
void memory_books_free(struct memory_books *books);

/* stack is NULL for an action that has none. MEMORY_EXEC and MEMORY_EXIT end the process's image.
 */
void memory_books_enter(struct memory_books *books, struct process *process,
			struct memory_change change, const struct raw_stack *stack);

/* For an event that a BPF program sent, with a struct memory_event as its detail. */
void memory_books_enter_event(struct memory_books *books, const struct stack_event *event,
			      enum memory_kind kind);

/* After each round. With is_commit, all that is known goes to the store. */
void memory_books_settle(struct memory_books *books, bool is_commit);

/* For a new window, straight after the old one's last commit. */
void memory_books_restate(struct memory_books *books, uint64_t time_ns);
