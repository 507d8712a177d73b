/*
 * lane.h - a thread that makes blocking calls to one worker, so that the collector's loop never
 * waits for it. A task runs on that thread and is finished on the loop's.
 */
#pragma once

#include <stdbool.h>

#include "binary/worker.h"

/* Embedded as the first member of a larger task. */
struct task {
	void (*run)(struct task *task, struct worker *worker);
	void (*finish)(struct task *task); /* frees it too */
	bool is_urgent;			   /* runs before the others, and wakes the loop */
	uint64_t turn;			   /* set by the lane */
};

struct lane;

/* wake_fd is an eventfd. */
struct lane *lane_new(int niceness, int wake_fd);
/* The tasks that are left fail, and are finished. */
void lane_free(struct lane *lane);

void lane_submit(struct lane *lane, struct task *task);
void lane_finish_tasks(struct lane *lane);
/* How many have been submitted and not finished. */
unsigned int lane_task_count(const struct lane *lane);
/* From now on every call to the worker fails at once. */
void lane_cancel(struct lane *lane);

/* Of its present worker, or 0. */
pid_t lane_worker_pid(const struct lane *lane);
