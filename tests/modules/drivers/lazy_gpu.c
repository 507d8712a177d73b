// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * lazy_gpu.c - requests that fire the real i915's events, and signal as its requests do: on time
 * if someone has armed the fence, and otherwise when they are retired, much later.
 */
#include "real_events.h"
#include "stand_in.h"

#define RETIRE_DELAY (HZ / 5)
#define DRIVER_STRUCTURE_WORDS 128

/* From i915's BTF. Without them, the engine's class and instance are whatever lies there. */
static unsigned int i915_request_engine, intel_engine_cs_uabi_class, intel_engine_cs_uabi_instance;
module_param(i915_request_engine, uint, 0);
module_param(intel_engine_cs_uabi_class, uint, 0);
module_param(intel_engine_cs_uabi_instance, uint, 0);

/* The rings are rcs0 and ccs2. */
static const u16 classes[STAND_IN_RINGS] = { 0, 4 }, instances[STAND_IN_RINGS] = { 0, 2 };
static void *engines[STAND_IN_RINGS][DRIVER_STRUCTURE_WORDS];

enum {
	QUEUE,
	ADD,
	RETIRE,
};

static struct real_event events[] = {
	[QUEUE] = { "i915_request_queue" },
	[ADD] = { "i915_request_add" },
	[RETIRE] = { "i915_request_retire" },
	{},
};

struct request {
	struct dma_fence fence;
	void *rest_of_i915_request[DRIVER_STRUCTURE_WORDS];
	struct batch batch;
	struct delayed_work retirement;
	bool is_complete;
};

static struct workqueue_struct *retirements;
static atomic_t requests;

static bool is_complete(struct dma_fence *fence)
{
	return container_of(fence, struct request, fence)->is_complete;
}

static bool arm(struct dma_fence *fence)
{
	return !is_complete(fence);
}

static const struct dma_fence_ops fence_operations = {
	.get_driver_name = stand_in_name,
	.get_timeline_name = stand_in_name,
	.enable_signaling = arm,
	.signaled = is_complete,
};

static void retire(struct work_struct *work)
{
	struct request *request = container_of(work, struct request, retirement.work);

	fire(&events[RETIRE], request, 0);
	dma_fence_signal(&request->fence);
	dma_fence_put(&request->fence);
	atomic_dec(&requests);
}

static int driver_open(struct client *client)
{
	return 0;
}

static void driver_close(struct client *client)
{
}

static int driver_submit(struct client *client, const struct stand_in_job *asked)
{
	struct request *request = kzalloc(sizeof(*request), GFP_KERNEL);

	if (!request)
		return -ENOMEM;
	atomic_inc(&requests);
	batch_init(&request->batch, &request->fence, &fence_operations, client, asked);
	INIT_DELAYED_WORK(&request->retirement, retire);
	point_anywhere(request->rest_of_i915_request, DRIVER_STRUCTURE_WORDS);
	if (i915_request_engine)
		PLANT(request, i915_request_engine, void *, engines[asked->ring]);
	if (!(asked->flags & JOB_DRIVERS_OWN))
		fire(&events[QUEUE], request, 0);
	fire(&events[ADD], request, 0);
	hand_to_ring(&request->batch);
	return 0;
}

static void driver_complete(struct batch *batch)
{
	struct request *request = container_of(batch, struct request, batch);

	spin_lock(&fence_lock);
	request->is_complete = true;
	if (test_bit(DMA_FENCE_FLAG_ENABLE_SIGNAL_BIT, &request->fence.flags))
		dma_fence_signal_locked(&request->fence);
	spin_unlock(&fence_lock);
	queue_delayed_work(retirements, &request->retirement, RETIRE_DELAY);
}

static int __init load(void)
{
	int i, code = real_events_find(events);

	if (code)
		return code;
	if (events[ADD].tracepoint)
		retirements = alloc_ordered_workqueue(KBUILD_MODNAME, 0);
	if (!retirements) {
		real_events_release();
		return -ENODEV;
	}
	for (i = 0; i < STAND_IN_RINGS; i++) {
		point_anywhere(engines[i], DRIVER_STRUCTURE_WORDS);
		if (!i915_request_engine)
			continue;
		PLANT(engines[i], intel_engine_cs_uabi_class, u16, classes[i]);
		PLANT(engines[i], intel_engine_cs_uabi_instance, u16, instances[i]);
	}
	gpus_make();
	gpus_publish();
	return 0;
}

static void __exit unload(void)
{
	gpus_withdraw(&requests);
	destroy_workqueue(retirements);
	real_events_release();
}

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("A stand-in for a GPU under i915, which must be loaded first");
