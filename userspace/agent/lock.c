#include "agent/lock.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static __thread bool is_held_for_fork;

bool agent_lock(void)
{
	return pthread_mutex_lock(&mutex) == 0;
}

void agent_unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

static void lock_before_fork(void)
{
	is_held_for_fork = agent_lock();
}

static void unlock_in_parent(void)
{
	if (is_held_for_fork)
		agent_unlock();
}

/* The child's thread has a new id, so it is not the owner and cannot unlock. */
static void renew_in_child(void)
{
	mutex = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void guard_forks(void)
{
	pthread_atfork(lock_before_fork, unlock_in_parent, renew_in_child);
}
