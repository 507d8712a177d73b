/* spaces.h - tell the walkers which unwind table serves each address of each process. */
#pragma once

#include "collect/recording.h"

/* Brings every process's published list up to date. Returns true if any walker must be told. */
bool spaces_publish(struct recording *recording, uint64_t time_ns);

/* A mapping whose table is settled, as the stepper takes it. */
struct unwind_mapping spaces_describe(const struct mapping *mapping);
