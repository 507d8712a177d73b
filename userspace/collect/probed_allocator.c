/* probed_allocator.c - the functions of glibc's, jemalloc's and tcmalloc's heaps. */
#include <glib.h>

#include "collect/probed_runtime.h"

static const struct probed_function functions[] = {
	{ "malloc", PROBE_MALLOC, 0, 0, 0 },
	{ "calloc", PROBE_CALLOC, 0, 0, 0 },
	{ "realloc", PROBE_REALLOC, 1, 0, 0 },
	{ "posix_memalign", PROBE_POSIX_MEMALIGN, 2, 0, 0 },
	{ "aligned_alloc", PROBE_MALLOC, 1, 0, 0 },
	{ "memalign", PROBE_MALLOC, 1, 0, 0 },
	{ "valloc", PROBE_MALLOC, 0, 0, 0 },
	{ "pvalloc", PROBE_MALLOC, 0, 0, 0 },
	{ "free", PROBE_FREE, 0, 0, 0 },

	/* libstdc++'s operators call the above. jemalloc and tcmalloc have their own. */
	{ "_Znwm", PROBE_MALLOC, 0, 0, 0 },
	{ "_Znam", PROBE_MALLOC, 0, 0, 0 },
	{ "_ZnwmRKSt9nothrow_t", PROBE_MALLOC, 0, 0, 0 },
	{ "_ZnamRKSt9nothrow_t", PROBE_MALLOC, 0, 0, 0 },
	{ "_ZnwmSt11align_val_t", PROBE_MALLOC, 0, 0, 0 },
	{ "_ZnamSt11align_val_t", PROBE_MALLOC, 0, 0, 0 },
	{ "_ZdlPv", PROBE_FREE, 0, 0, 0 },
	{ "_ZdaPv", PROBE_FREE, 0, 0, 0 },
	{ "_ZdlPvm", PROBE_FREE, 0, 0, 0 },
	{ "_ZdaPvm", PROBE_FREE, 0, 0, 0 },
	{ "_ZdlPvSt11align_val_t", PROBE_FREE, 0, 0, 0 },
	{ "_ZdaPvSt11align_val_t", PROBE_FREE, 0, 0, 0 },
	{ "_ZdlPvmSt11align_val_t", PROBE_FREE, 0, 0, 0 },
	{ "_ZdaPvmSt11align_val_t", PROBE_FREE, 0, 0, 0 },
};

const struct probed_runtime probed_allocator = { "heap", NULL, functions, G_N_ELEMENTS(functions),
						 false };
