/* flood_events.h - stand in for the BPF sampler of a large node, writing into rings of its kind. */
#pragma once

#include <glib.h>

#include "collect/ring.h"
#include "events.h"
#include "process/mapped_file.h"

#define FLOOD_CPUS 256
#define FLOOD_RINGS (FLOOD_CPUS / CPUS_PER_RING)
#define FLOOD_RANKS 128
#define FLOOD_HZ 199
/* Above any real one, so that nothing is looked up in another process. */
#define FLOOD_FIRST_PID 5000000

struct flood {
	const GArray *mappings;		    /* struct mapping_event: those of every rank */
	uint64_t start_ns, warm_ns, end_ns; /* until warm_ns, no sample finds its tables */
	struct ring rings[FLOOD_RINGS];
	int wake_fd;
	int64_t slice_page_budget;
	uint64_t generated, lost, slices, cpu_ns;
};

void flood_make_rings(struct flood *flood);

/* A thread's function, given the flood: runs from start_ns to end_ns. */
void *flood_generate(void *data);
