// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * fence_source.c - adds requests as i915 does, and tells how many of their fences were armed.
 *
 * Reading the parameter `armed` adds a hundred. With busy=1, a thread adds them without a pause.
 */
#include <linux/dma-fence.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/tracepoint.h>

#define REQUESTS_IN_A_BATCH 100

struct i915_request {
	struct dma_fence fence;
	spinlock_t lock;
	bool is_armed;
};

DECLARE_TRACE(i915_request_add, TP_PROTO(struct i915_request *request), TP_ARGS(request));
DEFINE_TRACE(i915_request_add, TP_PROTO(struct i915_request *request), TP_ARGS(request));

static bool busy;
static struct task_struct *adder;

static const char *fence_name(struct dma_fence *fence)
{
	return KBUILD_MODNAME;
}

static bool note_arming(struct dma_fence *fence)
{
	container_of(fence, struct i915_request, fence)->is_armed = true;
	return true;
}

static const struct dma_fence_ops fence_operations = {
	.get_driver_name = fence_name,
	.get_timeline_name = fence_name,
	.enable_signaling = note_arming,
};

/* Returns whether it was armed. */
static bool add_request(void)
{
	struct i915_request *request = kzalloc(sizeof(*request), GFP_KERNEL | __GFP_NOFAIL);
	bool is_armed;

	spin_lock_init(&request->lock);
	dma_fence_init(&request->fence, &fence_operations, &request->lock,
		       dma_fence_context_alloc(1), 1);
	trace_i915_request_add(request);
	is_armed = request->is_armed;
	WARN(dma_fence_is_signaled(&request->fence), "a fence was signalled before its time");
	WARN(kref_read(&request->fence.refcount) != 1, "a fence is still held");
	dma_fence_signal(&request->fence);
	dma_fence_put(&request->fence);
	return is_armed;
}

static int add_batch(char *answer, const struct kernel_param *parameter)
{
	int armed = 0, i;

	for (i = 0; i < REQUESTS_IN_A_BATCH; i++)
		armed += add_request();
	return sysfs_emit(answer, "%d\n", armed);
}

static int keep_adding(void *unused)
{
	while (!kthread_should_stop()) {
		add_request();
		cond_resched();
	}
	return 0;
}

static int __init fence_source_init(void)
{
	if (busy)
		adder = kthread_run(keep_adding, NULL, KBUILD_MODNAME);
	return PTR_ERR_OR_ZERO(adder);
}

static void __exit fence_source_exit(void)
{
	if (adder)
		kthread_stop(adder);
}

static const struct kernel_param_ops batch_operations = { .get = add_batch };

module_param(busy, bool, 0444);
module_param_cb(armed, &batch_operations, NULL, 0444);
module_init(fence_source_init);
module_exit(fence_source_exit);
MODULE_DESCRIPTION("Stands in for i915 in the tests of rankflame.ko");
MODULE_LICENSE("GPL");
