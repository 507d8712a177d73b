/*
 * probe_lists.h - what one process's command lists hold, as far as probes saw it.
 *
 * An immediate list runs a launch when it is appended, and a regular one whenever it is executed.
 * A list whose creation was not seen is taken to be immediate until it is executed. What was
 * counted of it by then stands for that first execution.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All but the name may be NULL. */
struct launch_text {
	const char *name, *global_items, *group_items;
};

struct probe_lists;

struct probe_lists *probe_lists_new(void);
void probe_lists_free(struct probe_lists *lists);
void probe_lists_forget_all(struct probe_lists *lists);

void probe_lists_create(struct probe_lists *lists, uint64_t handle, bool is_immediate);
void probe_lists_reset(struct probe_lists *lists, uint64_t handle);
void probe_lists_destroy(struct probe_lists *lists, uint64_t handle);

/* True if the launch is to be counted now. */
bool probe_lists_append(struct probe_lists *lists, uint64_t handle, const struct launch_text *text);

typedef void launch_counter(void *context, const struct launch_text *text, uint32_t count);

/* False if the list may hold more than was given to counter. */
bool probe_lists_execute(struct probe_lists *lists, uint64_t handle, launch_counter *counter,
			 void *context);
