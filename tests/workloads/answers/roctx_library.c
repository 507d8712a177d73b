/* A stand-in for roctracer's libroctx64: its ranges, and its one callback for a tool. */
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

uint64_t roctxRangeStartA(const char *name __attribute__((unused)))
{
	static _Atomic uint64_t last_id;

	return ++last_id;
}

void roctxRangeStop(uint64_t id __attribute__((unused)))
{
}
