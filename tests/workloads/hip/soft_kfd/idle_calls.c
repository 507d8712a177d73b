/* idle_calls.c - calls with nothing to do. The real thunk answers the rest with "not opened". */
#include "soft_kfd.h"

/* Any other error fails hsa_init(). */
HSAKMT_STATUS hsaKmtRuntimeEnable(void *debug, bool ttmp)
{
	return HSAKMT_STATUS_NOT_SUPPORTED;
}

HSAKMT_STATUS hsaKmtGetXNACKMode(HSAint32 *is_enabled)
{
	*is_enabled = 0;
	return OK;
}

HSAKMT_STATUS hsaKmtCloseKFD(void)
{
	return OK;
}

HSAKMT_STATUS hsaKmtReleaseSystemProperties(void)
{
	return OK;
}

HSAKMT_STATUS hsaKmtRuntimeDisable(void)
{
	return OK;
}

HSAKMT_STATUS hsaKmtGetTileConfig(HSAuint32 node, HsaGpuTileConfig *config)
{
	return OK;
}

HSAKMT_STATUS hsaKmtUnmapMemoryToGPU(void *base)
{
	return OK;
}

HSAKMT_STATUS hsaKmtSetMemoryPolicy(HSAuint32 node, HSAuint32 policy, HSAuint32 other, void *base,
				    HSAuint64 size)
{
	return OK;
}

HSAKMT_STATUS hsaKmtSetTrapHandler(HSAuint32 node, void *code, HSAuint64 code_size, void *data,
				   HSAuint64 data_size)
{
	return OK;
}

HSAKMT_STATUS hsaKmtSetQueueCUMask(HSA_QUEUEID id, HSAuint32 bits, HSAuint32 *mask)
{
	return OK;
}

HSAKMT_STATUS hsaKmtAllocQueueGWS(HSA_QUEUEID id, HSAuint32 count, HSAuint32 *first)
{
	return OK;
}

HSAKMT_STATUS hsaKmtUpdateQueue(HSA_QUEUEID id, HSAuint32 percentage, HSA_QUEUE_PRIORITY priority,
				void *ring, HSAuint64 bytes, HsaEvent *event)
{
	return OK;
}
