/* SPDX-License-Identifier: GPL-2.0-or-later */
/* real_events.h - fire the tracepoints of a real driver that is loaded and has no device. */
#pragma once

#include <linux/module.h>
#include <linux/tracepoint.h>

struct real_event {
	const char *name;
	struct tracepoint *tracepoint; /* NULL if its driver is not loaded */
	struct module *driver;
};

/* Ends in one without a name. */
static struct real_event *wanted_events;

/*
 * An event follows pointers through its driver's structures. Every word of this page points to the
 * page, so each such path is safe, and as a string each word is empty.
 */
static void **anywhere;

static inline void point_anywhere(void **words, size_t count)
{
	while (count--)
		words[count] = anywhere;
}

static int look_at_module(struct notifier_block *block, unsigned long state, void *data)
{
	struct module *module = ((struct tp_module *)data)->mod;
	struct real_event *event;
	unsigned int i;

	for (i = 0; state == MODULE_STATE_COMING && i < module->num_tracepoints; i++) {
		struct tracepoint *tracepoint = tracepoint_ptr_deref(&module->tracepoints_ptrs[i]);

		for (event = wanted_events; event->name; event++)
			if (!strcmp(event->name, tracepoint->name) && try_module_get(module))
				*event = (struct real_event){ event->name, tracepoint, module };
	}
	return NOTIFY_OK;
}

/* Holds on to their drivers, as an open device would. */
static int real_events_find(struct real_event *events)
{
	struct notifier_block block = { .notifier_call = look_at_module };

	anywhere = (void **)__get_free_page(GFP_KERNEL);
	if (!anywhere)
		return -ENOMEM;
	point_anywhere(anywhere, PAGE_SIZE / sizeof(void *));
	wanted_events = events;
	register_tracepoint_module_notifier(&block);
	unregister_tracepoint_module_notifier(&block);
	return 0;
}

static void real_events_release(void)
{
	struct real_event *event;

	for (event = wanted_events; event->name; event++)
		module_put(event->driver);
	free_page((unsigned long)anywhere);
}

/* An event that takes one argument does not look at the second. */
static void fire(const struct real_event *event, void *first, u32 second)
{
	int (*call_probes)(void *, void *, u32) = event->tracepoint->iterator;

	preempt_disable();
	if (rcu_access_pointer(event->tracepoint->funcs))
		call_probes(NULL, first, second);
	preempt_enable();
}

#define PLANT(structure, offset, type, value) (*(type *)((char *)(structure) + (offset)) = (value))
