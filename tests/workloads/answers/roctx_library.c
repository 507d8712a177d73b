/* A stand-in for roctracer's libroctx64: its pushed ranges, and its one callback for a tool. */
#include "roctx_library.h"

#include <stddef.h>

static __thread int level;
static roctx_tracer *tracer;

void roctxRegisterTracerCallback(roctx_tracer *callback)
{
	tracer = callback;
}

int roctxRangePushA(const char *name)
{
	if (tracer)
		tracer(ROCTX_DOMAIN, ROCTX_PUSH, &name);
	return level++;
}

int roctxRangePop(void)
{
	if (tracer)
		tracer(ROCTX_DOMAIN, ROCTX_POP, NULL);
	return level ? --level : -1;
}
