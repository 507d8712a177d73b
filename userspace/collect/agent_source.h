/* agent_source.h - GPU operations, from the agent in each process that uses a GPU runtime. */
#pragma once

#include "base/error.h"
#include "collect/source.h"

/* Listens at address, the name of an abstract socket without its leading NUL. */
int agent_source_open(struct recording *recording, const char *address, struct source **source,
		      struct error *err);
