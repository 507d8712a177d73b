/*
 * lock.h - the one lock over the agent's state, which is safe across fork.
 *
 * Never call a GPU runtime while holding it: runtimes call back with locks of their own.
 */
#pragma once

#include <stdbool.h>

/* Fails if this thread holds it already, as when a signal handler calls exit(). */
bool agent_lock(void) __attribute__((warn_unused_result));
void agent_unlock(void);

static inline void unlock_if_held(const bool *is_held)
{
	if (*is_held)
		agent_unlock();
}

/* Holds the lock to the end of the block, or else returns the argument, if there is one. */
#define HOLD_LOCK_OR_RETURN(...)                                                    \
	__attribute__((cleanup(unlock_if_held))) const bool is_held = agent_lock(); \
	if (!is_held)                                                               \
	return __VA_ARGS__
