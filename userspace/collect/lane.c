#include "collect/lane.h"

#include <sys/eventfd.h>

#include "base/clock.h"

struct lane {
	struct worker *worker;
	GThread *thread;
	GAsyncQueue *waiting, *done;
	unsigned int task_count;
	uint64_t last_turn;
	int wake_fd;
};

static struct task end_of_work;

static void *run_tasks(void *data)
{
	struct lane *lane = data;
	struct task *task;

	while ((task = g_async_queue_pop(lane->waiting)) != &end_of_work) {
		bool is_urgent = task->is_urgent;

		task->run(task, lane->worker);
		g_async_queue_push(lane->done, task);
		if (is_urgent)
			eventfd_write(lane->wake_fd, 1);
	}
	worker_free(lane->worker);
	return NULL;
}

struct lane *lane_new(int niceness, int wake_fd)
{
	struct lane *lane = g_new0(struct lane, 1);

	lane->worker = worker_new(niceness);
	lane->waiting = g_async_queue_new();
	lane->done = g_async_queue_new();
	lane->wake_fd = wake_fd;
	lane->thread = g_thread_new("rf-lane", run_tasks, lane);
	return lane;
}

void lane_free(struct lane *lane)
{
	if (!lane)
		return;
	lane_cancel(lane);
	g_async_queue_push(lane->waiting, &end_of_work);
	g_thread_join(lane->thread);
	lane_finish_tasks(lane);
	g_async_queue_unref(lane->waiting);
	g_async_queue_unref(lane->done);
	g_free(lane);
}

static int compare_tasks(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
	const struct task *a = left, *b = right;

	if (a->is_urgent != b->is_urgent)
		return a->is_urgent ? -1 : 1;
	return a->turn < b->turn ? -1 : 1;
}

void lane_submit(struct lane *lane, struct task *task)
{
	lane->task_count++;
	task->turn = ++lane->last_turn;
	g_async_queue_push_sorted(lane->waiting, task, compare_tasks, NULL);
}

void lane_finish_tasks(struct lane *lane)
{
	struct task *task;

	while ((task = g_async_queue_try_pop(lane->done))) {
		lane->task_count--;
		task->finish(task);
	}
}

unsigned int lane_task_count(const struct lane *lane)
{
	return lane->task_count;
}

void lane_cancel(struct lane *lane)
{
	worker_cancel(lane->worker);
}

pid_t lane_worker_pid(const struct lane *lane)
{
	return worker_pid(lane->worker);
}
