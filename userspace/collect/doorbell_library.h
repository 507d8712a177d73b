/* doorbell_library.h - have a worker find what to probe in a copy of AMD's HSA runtime. */
#pragma once

#include "collect/binaries.h"
#include "collect/uprobe_set.h"

#define DOORBELL_PROBES 4

struct doorbell_library {
	struct binary *binary;
	bool is_surveyed;
	/* After the survey. */
	struct uprobe_set set;
	char *problem; /* NULL if it can be probed */
	uint64_t offsets[DOORBELL_PROBES], cookies[DOORBELL_PROBES];
	GHashTable *others;
};

bool is_hsa_runtime(const struct binary *binary);

/* Returns a reference. Processes share them through libraries, a hash table of direct keys. */
struct doorbell_library *doorbell_library_get(GHashTable *libraries, struct binary *binary);
struct doorbell_library *doorbell_library_ref(struct doorbell_library *library);
void doorbell_library_unref(struct doorbell_library *library);
