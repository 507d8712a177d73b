// SPDX-License-Identifier: GPL-2.0-or-later
#define pr_fmt(format) KBUILD_MODNAME ": " format

#include "fence_arming.h"

#include <linux/dma-fence.h>
#include <linux/list.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/tracepoint.h>

#define TRACEPOINT_NAME "i915_request_add"

/* Private to the driver. Its first member is its fence. */
struct i915_request;

struct hook {
	struct list_head link;
	struct tracepoint *tracepoint;
	struct module *driver; /* NULL if built in */
};

static DEFINE_MUTEX(hooks_lock);
static LIST_HEAD(hooks);

/*
 * Every caller of the tracepoint holds the timeline's mutex, not the fence's lock, and has yet to
 * submit the request. So this only sets a flag, on which i915 acts at submission. No reference is
 * taken, and a request that never completes leaves nothing here.
 */
static void arm_request(void *data, struct i915_request *request)
{
	dma_fence_enable_sw_signaling((struct dma_fence *)request);
}

/* i915 does not export its tracepoints, so they are found by name. */
static void hook_if_wanted(struct tracepoint *tracepoint, void *driver)
{
	struct hook *hook;

	if (strcmp(tracepoint->name, TRACEPOINT_NAME) != 0)
		return;
	hook = kmalloc(sizeof(*hook), GFP_KERNEL);
	if (!hook || tracepoint_probe_register(tracepoint, arm_request, NULL)) {
		pr_warn("cannot hook %s\n", TRACEPOINT_NAME);
		kfree(hook);
		return;
	}
	hook->tracepoint = tracepoint;
	hook->driver = driver;
	mutex_lock(&hooks_lock);
	list_add(&hook->link, &hooks);
	mutex_unlock(&hooks_lock);
}

static void unhook(const struct module *driver)
{
	struct hook *hook, *next;

	mutex_lock(&hooks_lock);
	list_for_each_entry_safe (hook, next, &hooks, link) {
		if (hook->driver != driver)
			continue;
		tracepoint_probe_unregister(hook->tracepoint, arm_request, NULL);
		list_del(&hook->link);
		kfree(hook);
	}
	mutex_unlock(&hooks_lock);
}

static int follow_module(struct notifier_block *block, unsigned long state, void *data)
{
	struct module *module = ((struct tp_module *)data)->mod;
	unsigned int i;

	if (state == MODULE_STATE_COMING)
		for (i = 0; i < module->num_tracepoints; i++)
			hook_if_wanted(tracepoint_ptr_deref(&module->tracepoints_ptrs[i]), module);
	else if (state == MODULE_STATE_GOING)
		unhook(module);
	return NOTIFY_OK;
}

/* Registering it reports each loaded module as coming, and unregistering as going. */
static struct notifier_block module_follower = { .notifier_call = follow_module };

int fence_arming_start(void)
{
	int code = register_tracepoint_module_notifier(&module_follower);

	if (!code)
		for_each_kernel_tracepoint(hook_if_wanted, NULL);
	return code;
}

void fence_arming_stop(void)
{
	unregister_tracepoint_module_notifier(&module_follower);
	unhook(NULL);
}

unsigned int fence_arming_driver_count(void)
{
	unsigned int count = 0;
	struct hook *hook;

	mutex_lock(&hooks_lock);
	list_for_each_entry (hook, &hooks, link)
		count++;
	mutex_unlock(&hooks_lock);
	return count;
}

void fence_arming_wait_for_probes(void)
{
	tracepoint_synchronize_unregister();
}
