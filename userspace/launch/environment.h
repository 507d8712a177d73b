/* environment.h - the environment that the command runs in. None of it is kept or stored. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/identity.h"

/* What the command would have had without rankflame and without sudo, for g_strfreev(). */
char **environment_of_caller(const struct identity *user);

/* Adds the agent to what is there, and tells it the collector's address. */
int environment_add_agent(char ***environment, const char *address, const struct identity *user,
			  struct error *err);
int environment_add_heap_agent(char ***environment, const char *address, uint64_t interval,
			       const struct identity *user, struct error *err);

/* For WAY_TIMER, in which the job samples itself. */
int environment_add_timer(char ***environment, const char *address, unsigned int frequency_hz,
			  const struct identity *user, struct error *err);
