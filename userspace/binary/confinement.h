/* confinement.h - leave the worker nothing but its socket, before it reads an untrusted byte. */
#pragma once

#include "base/error.h"

/* After a failure the process may still be privileged, and must parse nothing. */
int confine_worker(struct error *err);

/* If memory runs out, this process goes before the job and the collector do. */
void volunteer_for_oom_killer(void);
