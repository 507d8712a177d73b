/*
 * ze_runs.c - follow each execution of a command until its event has the times.
 *
 * An event holds the times of whatever signalled it last. So a run takes them only if it knows the
 * earlier ones and these differ, or knows that it has ended. Otherwise it goes without a time.
 */
#include <stdlib.h>

#include "agent/lock.h"
#include "agent/ze.h"
#include "base/clock.h"

/* What Intel's driver leaves in an event that it resets. */
#define CLEARED_STAMP 1

uint64_t l0_last_serial;

static bool read_stamps(const struct l0_run *run, struct l0_timestamps *stamps)
{
	l0_handle event = (l0_handle)run->signal->handle;

	if (run->copy ? l0.EventQueryStatus(event) : l0.EventQueryKernelTimestamp(event, stamps))
		return false;
	if (run->copy)
		*stamps = *run->copy;
	return stamps->start != run->stamps.start && stamps->end != run->stamps.end &&
	       (stamps->start > CLEARED_STAMP || stamps->end > CLEARED_STAMP);
}

static void unlink_earlier(struct l0_run *run)
{
	if (run->earlier)
		run->earlier->later = NULL;
	run->earlier = NULL;
}

/* stamps is NULL if they will never be known. */
static void let_go_of_event(struct l0_run *run, const struct l0_timestamps *stamps)
{
	struct l0_signal *signal = run->signal;
	struct l0_run *later = run->later;

	if (stamps) {
		run->stamps = signal->stamps = *stamps;
		run->has_stamps = true;
	}
	if (later && stamps) {
		later->stamps = *stamps;
		later->is_doubtful = false;
	}
	if (later)
		unlink_earlier(later);
	unlink_earlier(run);
	signal->state = stamps ? L0_READ : L0_UNSURE;
	signal->run = NULL;
	run->signal = NULL;
	if (run->owns_timer)
		l0_timer_give_back(signal);
}

static void report_time(const struct l0_run *run)
{
	struct device_times times = l0_device_times(run->queue->device, run->queued_ticks,
						    &run->stamps, now_ns() - run->ticket.call_ns);

	HOLD_LOCK_OR_RETURN();
	agent_report_execution(&run->ticket, &times);
}

static void end(struct l0_run *run, const struct l0_timestamps *stamps)
{
	if (run->signal)
		let_go_of_event(run, stamps);
	/* Until its call has returned, that holds it. */
	if (!run->serial)
		return;
	if (run->has_stamps && run->ticket.channel)
		report_time(run);
	TAILQ_REMOVE(&run->queue->runs, run, links);
	free(run);
}

bool l0_run_collect(struct l0_run *run, bool is_over)
{
	struct l0_timestamps stamps;
	bool has_stamps =
		run->signal && (is_over || !run->is_doubtful) && read_stamps(run, &stamps);

	if (!has_stamps && !is_over && run->signal)
		return false;
	end(run, has_stamps ? &stamps : NULL);
	return true;
}

void l0_signal_lose(struct l0_signal *signal, const struct l0_queue *queue)
{
	if (signal->run && !l0_run_collect(signal->run, false))
		end(signal->run, NULL);
	signal->state = L0_UNSURE;
	signal->device = queue->device;
}

static void wait_for(struct l0_run *run, struct l0_signal *signal)
{
	run->signal = signal;
	run->is_doubtful = signal->state == L0_UNSURE;
	run->stamps = signal->state == L0_READ
			      ? signal->stamps
			      : (struct l0_timestamps){ .start = UINT64_MAX, .end = UINT64_MAX };
	signal->run = run;
	signal->state = L0_UNSURE;
	signal->device = run->queue->device;
}

struct l0_run *l0_run_new(struct l0_queue *queue, struct l0_signal *signal)
{
	struct l0_run *run = calloc(1, sizeof(*run));

	if (signal && (!run || (signal->run && !l0_run_collect(signal->run, false))))
		l0_signal_lose(signal, queue);
	if (!run)
		return NULL;
	run->queue = queue;
	if (signal)
		wait_for(run, signal);
	return run;
}

void l0_run_submit(struct l0_run *run, const struct l0_call *call, struct operation operation)
{
	struct l0_queue *queue = run->queue;

	operation.runtime = L0_RUNTIME;
	operation.device = queue->device->label;
	operation.address = *queue->device->address ? queue->device->address : NULL;
	operation.queue = queue->number;
	run->ticket.call_ns = call->began_ns;
	if (call->result)
		agent_report_failed_call(&operation, &call->caller, call->began_ns);
	else if (!run->ticket.channel)
		agent_report_call(&operation, &call->caller, call->began_ns, &run->ticket);
	else if (!agent_report_late_call(&operation, &run->ticket))
		run->ticket.channel = 0;
	run->serial = __atomic_add_fetch(&l0_last_serial, 1, __ATOMIC_RELAXED);
	run->queued_ticks = l0_device_ticks(queue->device, call->began_ns);
	if (run->signal && run->signal->is_counter)
		run->is_doubtful = false;
	TAILQ_INSERT_TAIL(&queue->runs, run, links);
	if (call->result || !run->signal)
		end(run, NULL);
}

struct l0_signal *l0_append_copy(l0_handle context, l0_handle list, const struct l0_signal *signal)
{
	struct l0_signal *timer = l0_timer_take(context);
	struct l0_timestamps *room = timer ? l0_timer_room(timer) : NULL;

	if (room && !l0.CommandListAppendQueryKernelTimestamps(
			    list, 1, &(l0_handle){ (l0_handle)signal->handle }, room, NULL,
			    (l0_handle)timer->handle, 0, NULL))
		return timer;
	if (timer)
		l0_timer_give_back(timer);
	return NULL;
}

void l0_run_save(struct l0_run *run, l0_handle list)
{
	struct l0_signal *timer = l0_append_copy(run->queue->context, list, run->signal);

	if (!timer)
		return;
	unlink_earlier(run);
	run->signal->run = NULL;
	wait_for(run, timer);
	run->copy = l0_timer_room(timer);
	run->owns_timer = true;
}
