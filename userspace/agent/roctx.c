/*
 * Neither ROCTx library has room for a second tool: roctracer's has one callback, and to register
 * with rocprofiler-sdk's turns the HSA runtime's tools off. A preloaded library would be in every
 * process, and stop those that use AddressSanitizer. So the callers' imports are pointed here.
 */
#include "agent/roctx.h"

#include <stdatomic.h>

#include "agent/agent.h"
#include "agent/imports.h"
#include "agent/ranges.h"

#define INTERFACE "ROCTx"

enum {
	PUSH,
	POP,
	START,
	STOP,
	FUNCTION_COUNT
};

static struct import imports[FUNCTION_COUNT];

/* Both return the range's level of nesting, or a negative number if they failed. */
static int push(const char *name)
{
	int level = ((int (*)(const char *))imports[PUSH].original)(name);

	if (level >= 0)
		ranges_push(INTERFACE, imports, level, name);
	return level;
}

static int pop(void)
{
	int level = ((int (*)(void))imports[POP].original)();

	ranges_pop(imports, level < 0 ? 0 : level);
	return level;
}

static uint64_t start(const char *name)
{
	uint64_t id = ((uint64_t(*)(const char *))imports[START].original)(name);

	ranges_start(INTERFACE, id, name);
	return id;
}

static void stop(uint64_t id)
{
	((void (*)(uint64_t))imports[STOP].original)(id);
	ranges_end(INTERFACE, id);
}

static struct import imports[FUNCTION_COUNT] = {
	[PUSH] = { .name = "roctxRangePushA", .replacement = push },
	[POP] = { .name = "roctxRangePop", .replacement = pop },
	[START] = { .name = "roctxRangeStartA", .replacement = start },
	[STOP] = { .name = "roctxRangeStop", .replacement = stop },
};

void roctx_follow(void)
{
	static atomic_bool has_complained;

	if (!imports_replace("roctx", imports, FUNCTION_COUNT) &&
	    !atomic_exchange(&has_complained, true))
		agent_report_note(
			INTERFACE,
			"the ranges of some code are unseen, because it calls a second ROCTx "
			"library, takes those functions' addresses in a program that is "
			"not position-independent, or may not have its imports changed.");
}
