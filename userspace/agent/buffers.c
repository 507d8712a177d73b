#include "agent/buffers.h"

#include "agent/agent.h"
#include "agent/blocks.h"
#include "agent/channel.h"
#include "agent/lock.h"

void buffer_report(const void *handle, uint64_t bytes, const struct caller *caller)
{
	uint64_t stack_top = walk_stack_top(caller->sp);

	HOLD_LOCK_OR_RETURN();
	if (channel_open())
		block_report(AGENT_BUFFER, (uintptr_t)handle, bytes, caller, stack_top);
}

void buffer_report_release(const void *handle)
{
	KEEP_ERRNO;
	HOLD_LOCK_OR_RETURN();
	if (handle && channel_number())
		block_report_release(AGENT_BUFFER, (uintptr_t)handle);
}
