/* gpu_dispatches.h - each run of a kernel that a device timed, read from its store in order. */
#pragma once

#include "analyze/profile.h"
#include "base/error.h"

struct dispatch {
	const struct gpu_operation_row *operation;
	const char *runtime, *symbol; /* texts of the profile; may be NULL */
	int64_t pid, tid;	      /* may be STORE_NONE */
	/* CLOCK_BOOTTIME, or real in an excerpt of a recording. The first may be STORE_NONE. */
	int64_t call_ns, start_ns, end_ns;
};

typedef void dispatch_visitor(void *context, const struct dispatch *dispatch);

struct dispatch_store;

/* Opens the store of a node again. The profile must have been loaded with keeps_stores. */
int dispatch_store_open(struct profile *profile, const struct node *node,
			struct dispatch_store **store, struct error *err);
/* Takes NULL. */
void dispatch_store_close(struct dispatch_store *store);

typedef struct dispatch_store owned_dispatch_store;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_dispatch_store, dispatch_store_close)

/* Those of the rank's processes on that node, by their start. */
int dispatch_store_visit(struct dispatch_store *store, const struct rank *rank,
			 dispatch_visitor *visit, void *context, struct error *err);

/* Whether its runs are dispatches. */
static inline bool is_timed_kernel(const struct gpu_operation_row *operation)
{
	return operation && !operation->direction && !g_strcmp0(operation->timing, TIMING_DEVICE);
}
