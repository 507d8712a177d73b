/*
 * cupti_handover.c - give CUPTI up to a profiler that the job starts itself.
 *
 * CUPTI has one subscriber, one pair of buffer callbacks and one clock. A second client is refused,
 * which some take for fatal, or is handed the first one's buffers. So the calls with which a client
 * begins are led through here.
 */
#include <dlfcn.h>

#include "agent/cuda_tool.h"
#include "agent/imports.h"

#define FIRST_CALLS(F)                            \
	F(cuptiSubscribe)                         \
	F(cuptiSubscribe_v2)                      \
	F(cuptiActivityRegisterCallbacks)         \
	F(cuptiActivityRegisterTimestampCallback) \
	F(cuptiActivitySetAttribute)              \
	F(cuptiActivityEnable)                    \
	F(cuptiActivityEnableContext)             \
	F(cuptiProfilerInitialize)                \
	F(cuptiFinalize)

/* None has more arguments. */
typedef int first_call(long, long, long, long);

#define DEFINE(function)                                                                 \
	static first_call before_##function;                                             \
	static struct import import_##function = { #function, before_##function, NULL }; \
	static int before_##function(long a, long b, long c, long d)                     \
	{                                                                                \
		cuda_hand_over(#function);                                               \
		return ((first_call *)import_##function.original)(a, b, c, d);           \
	}
#define ADDRESS(function) &import_##function,

FIRST_CALLS(DEFINE)

void cupti_watch_for_clients(void *library)
{
	static struct import *const imports[] = { FIRST_CALLS(ADDRESS) };

	for (size_t i = 0; i < sizeof(imports) / sizeof(imports[0]); i++) {
		void *function = dlsym(library, imports[i]->name);

		if (!function)
			continue;
		imports[i]->original = function;
		imports_replace("libcupti", imports[i], 1);
		imports_replace_export(imports[i]);
	}
	dlerror();
}
