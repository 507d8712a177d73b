/* queues.c - a thread for each queue. */
#include <stdlib.h>
#include <sys/prctl.h>

#include "soft_kfd.h"

static void *serve(void *argument)
{
	struct queue *queue = argument;

	prctl(PR_SET_NAME, "soft-gpu");
	prctl(PR_SET_TIMERSLACK, 1);
	if (queue->read_index == &queue->dma_read_index)
		serve_dma(queue);
	else
		serve_aql(queue);
	return NULL;
}

HSAKMT_STATUS hsaKmtCreateQueue(HSAuint32 node, HSA_QUEUE_TYPE type, HSAuint32 percentage,
				HSA_QUEUE_PRIORITY priority, void *ring, HSAuint64 bytes,
				HsaEvent *event, HsaQueueResource *resource)
{
	static unsigned created;
	bool is_dma = type != HSA_QUEUE_COMPUTE_AQL;

	if (is_dma && getenv("SOFT_KFD_NO_DMA"))
		return HSAKMT_STATUS_NOT_SUPPORTED;

	struct queue *queue = malloc(sizeof(*queue));

	if (!queue)
		return HSAKMT_STATUS_NO_MEMORY;
	if (is_dma) {
		resource->Queue_read_ptr_aql = &queue->dma_read_index;
		resource->Queue_write_ptr_aql = &queue->dma_write_index;
	}
	*queue = (struct queue){ .doorbell = -1,
				 .ring = ring,
				 .ring_bytes = bytes,
				 .read_index = resource->Queue_read_ptr_aql,
				 .number = __atomic_fetch_add(&created, 1, __ATOMIC_RELAXED) };
	if (pthread_create(&queue->thread, NULL, serve, queue)) {
		free(queue);
		return HSAKMT_STATUS_OUT_OF_RESOURCES;
	}
	resource->QueueId = (uintptr_t)queue;
	resource->Queue_DoorBell_aql = (HSAuint64 *)&queue->doorbell;
	return OK;
}

HSAKMT_STATUS hsaKmtDestroyQueue(HSA_QUEUEID id)
{
	struct queue *queue = (struct queue *)id;

	STORE(&queue->is_stopping, true);
	pthread_join(queue->thread, NULL);
	free(queue);
	return OK;
}
