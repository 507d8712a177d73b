/* hsa_table.h - find the runtime's functions in its tables, whose slots move between versions. */
#pragma once

#include "agent/hsa_abi.h"

struct hsa_functions {
#define X(type, name) __typeof__(type) *name;
	ROCR_FUNCTIONS(X)
	ROCR_NEWER_FUNCTIONS(X)
	ROCR_HIDDEN_FUNCTIONS(X)
#undef X
};

/* What the tables held before the agent came. */
extern struct hsa_functions hsa_next;

/*
 * Fills in hsa_next, and leaves the tables as they were. library is the runtime's, from dlopen().
 * Returns NULL, or what is wrong with the layout.
 */
const char *hsa_table_read(const struct rocr_tables *tables, void *library);

/* Those that are NULL, or that the runtime lacks, are left out. */
void hsa_table_install(const struct hsa_functions *hooks);

/* Whether another tool has since put its own hsa_queue_create in the agent's place. */
bool hsa_table_is_overridden(void);
