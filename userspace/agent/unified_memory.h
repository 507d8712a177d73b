/* unified_memory.h - which way a copy goes, where a runtime has one call for every direction. */
#pragma once

#include "agent_channel.h"

enum memory_home {
	HOME_ON_HOST,
	HOME_ON_DEVICE,
	HOME_SHARED, /* wherever it was used last */
};

static inline enum agent_direction direction_between(enum memory_home from, enum memory_home to)
{
	if (from == HOME_SHARED || to == HOME_SHARED)
		return AGENT_SHARED_COPY;
	if (from == HOME_ON_DEVICE)
		return to == HOME_ON_DEVICE ? AGENT_DEVICE_TO_DEVICE : AGENT_DEVICE_TO_HOST;
	return to == HOME_ON_DEVICE ? AGENT_HOST_TO_DEVICE : AGENT_SHARED_COPY;
}
