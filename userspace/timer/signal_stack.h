/*
 * signal_stack.h - room for the timer's signal, which a thread's or a coroutine's stack may lack.
 *
 * Ours is the thread's alternate stack while the program has none, or one so small that a tick
 * during a handler of its own would overflow it. The program reads back what it has set.
 */
#pragma once

#include <signal.h>

void signal_stack_add(void);
void signal_stack_remove(void);

/* The program's sigaltstack(). */
int signal_stack_change(const stack_t *wanted, stack_t *before);
