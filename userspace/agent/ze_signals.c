/* ze_signals.c - commands that are not timed, but whose event then loses the times that it had. */
#include "agent/ze.h"

#define UNTIMED(function, place, epilogue)                 \
	static void begin_##function(struct l0_call *call) \
	{                                                  \
		l0_append_untimed(call, place);            \
	}                                                  \
	L0_TRACE(function, begin_##function, epilogue)

static void note_unseen_images(struct l0_call *call __attribute__((unused)))
{
	L0_NOTE("copies to and from its images are unseen.");
}

static void note_unseen_launches(struct l0_call *call __attribute__((unused)))
{
	L0_NOTE("the kernels of zeCommandListAppendLaunchMultipleKernelsIndirect are unseen, since "
		"the device chooses which of them run.");
}

UNTIMED(CommandListAppendBarrier, L0_APPENDED_EVENT, NULL);
UNTIMED(CommandListAppendSignalEvent, L0_APPENDED_EVENT, NULL);
UNTIMED(CommandListAppendMemoryRangesBarrier, L0_RANGES_BARRIER_SIGNAL, NULL);
UNTIMED(CommandListAppendWriteGlobalTimestamp, L0_WRITE_TIME_SIGNAL, NULL);
UNTIMED(CommandListAppendQueryKernelTimestamps, L0_QUERY_TIMES_SIGNAL, NULL);
UNTIMED(CommandListAppendSignalExternalSemaphoreExt, L0_SEMAPHORE_SIGNAL, NULL);
UNTIMED(CommandListAppendWaitExternalSemaphoreExt, L0_SEMAPHORE_SIGNAL, NULL);
UNTIMED(CommandListAppendHostFunction, L0_HOST_FUNCTION_SIGNAL, NULL);
UNTIMED(CommandListAppendGraphExt, L0_GRAPH_SIGNAL, NULL);
UNTIMED(CommandListAppendLaunchMultipleKernelsIndirect, L0_MANY_LAUNCHES_SIGNAL,
	note_unseen_launches);
UNTIMED(CommandListAppendImageCopy, L0_IMAGE_COPY_SIGNAL, note_unseen_images);
UNTIMED(CommandListAppendImageCopyRegion, L0_IMAGE_REGION_COPY_SIGNAL, note_unseen_images);
UNTIMED(CommandListAppendImageCopyToMemory, L0_IMAGE_MEMORY_COPY_SIGNAL, note_unseen_images);
UNTIMED(CommandListAppendImageCopyFromMemory, L0_IMAGE_MEMORY_COPY_SIGNAL, note_unseen_images);
UNTIMED(CommandListAppendImageCopyToMemoryExt, L0_IMAGE_PITCHED_COPY_SIGNAL, note_unseen_images);
UNTIMED(CommandListAppendImageCopyFromMemoryExt, L0_IMAGE_PITCHED_COPY_SIGNAL, note_unseen_images);
