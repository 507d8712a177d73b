/*
 * ze_lists.c - commands, as they are appended to lists and as those are executed.
 *
 * An immediate list runs a command at once. A regular one only keeps it, so the agent does too, and
 * each execution of the list is a call of each of its commands. The first is from the stack that
 * appended the command, since runtimes gather unrelated commands in a list and execute it when it
 * is full. Any later one is from the stack that executed it.
 */
#include <stdlib.h>

#include "agent/index.h"
#include "agent/ze.h"

struct l0_command {
	struct operation operation; /* with no name if it only signals */
	l0_handle event;	    /* the program's */
	struct l0_signal *timer;    /* in place of that; or with it, for a copy of its times */
	struct ticket origin;	    /* until it is first executed */
	STAILQ_ENTRY(l0_command) links;
	char name[];
};

struct list {
	uint64_t handle;
	l0_handle context;
	bool is_mutable;
	uint64_t edition; /* no other list, and no earlier content of this one, has it */
	STAILQ_HEAD(, l0_command) commands;
	LIST_ENTRY(list) links;
};

static struct index lists;
static LIST_HEAD(, list) all_lists;
static uint64_t last_edition;

static struct list *list_of(l0_handle handle)
{
	return index_find(&lists, (uintptr_t)handle);
}

/* The immediate list that a call is about, if what is appended to it will run. */
static struct l0_queue *running_queue(const struct l0_call *call)
{
	struct l0_queue *queue = l0_queue_of(L0_HANDLE(call, L0_OBJECT));

	return queue && !queue->is_capturing ? queue : NULL;
}

l0_handle l0_context_of_list(l0_handle handle)
{
	const struct l0_queue *queue = l0_queue_of(handle);
	const struct list *list = queue ? NULL : list_of(handle);

	return queue ? queue->context : list ? list->context : NULL;
}

/* Unless it is_idle, its timers may yet be signalled, and are never lent again. */
static void empty_list(struct list *list, bool is_idle)
{
	for (struct l0_command *command; (command = STAILQ_FIRST(&list->commands));) {
		struct l0_signal *timer = command->timer;

		if (timer && timer->run && is_idle)
			l0_run_collect(timer->run, true);
		if (timer && is_idle)
			l0_timer_give_back(timer);
		STAILQ_REMOVE_HEAD(&list->commands, links);
		free(command);
	}
	list->edition = ++last_edition;
}

static void remove_list(struct list *list, bool is_idle)
{
	empty_list(list, is_idle);
	LIST_REMOVE(list, links);
	index_remove(&lists, list);
}

void l0_lists_remove(l0_handle context)
{
	for (struct list *list = LIST_FIRST(&all_lists), *next; list; list = next) {
		next = LIST_NEXT(list, links);
		if (list->context == context)
			remove_list(list, true);
	}
}

static void note_list(struct l0_call *call)
{
	if (call->result)
		return;

	l0_handle handle = L0_MADE(call, L0_CREATE_OUT);
	struct list *list = list_of(handle);

	if (list)
		remove_list(list, false);
	list = index_add(&lists, (uintptr_t)handle, sizeof(*list));
	if (!list)
		return;
	list->context = L0_HANDLE(call, L0_OBJECT);
	list->is_mutable = l0_has_extension(L0_ARGUMENT(call, const void *, L0_CREATE_DESCRIPTION),
					    L0_MUTABLE_LIST_DESCRIPTION);
	list->edition = ++last_edition;
	STAILQ_INIT(&list->commands);
	LIST_INSERT_HEAD(&all_lists, list, links);
}

/* An immediate list may be reset while its work goes on. */
static void reset_list(struct l0_call *call)
{
	struct list *list = list_of(L0_HANDLE(call, L0_OBJECT));

	if (list)
		empty_list(list, true);
}

static void destroy_list(struct l0_call *call)
{
	struct l0_queue *queue = l0_queue_of(L0_HANDLE(call, L0_OBJECT));
	struct list *list = list_of(L0_HANDLE(call, L0_OBJECT));

	if (queue)
		l0_queue_remove(queue);
	if (list)
		remove_list(list, true);
}

/* What the agent kept of it would be false, or its timers would be a clone's too. */
static void lose_sight_of_list(struct l0_call *call)
{
	struct list *list = list_of(L0_HANDLE(call, L0_OBJECT));

	if (list)
		remove_list(list, false);
}

static void keep_command(const struct l0_call *call, struct list *list, struct operation operation,
			 l0_handle event, struct l0_signal *timer)
{
	size_t name_size = operation.name ? strlen(operation.name) + 1 : 0;
	struct l0_command *command = malloc(sizeof(*command) + name_size);
	struct l0_signal *signal = l0_signal_of(event);

	if (!command)
		return;
	*command = (struct l0_command){ .operation = operation, .event = event, .timer = timer };
	if (name_size) {
		command->operation.name = memcpy(command->name, operation.name, name_size);
		agent_report_origin(&call->caller, call->began_ns, &command->origin);
	}
	STAILQ_INSERT_TAIL(&list->commands, command, links);
	if (signal) {
		signal->command = command;
		signal->edition = list->edition;
	}
}

/* In a mutable list, the program may give the command another event later on. */
static bool needs_timer(l0_handle event, const struct l0_queue *queue, const struct list *list)
{
	struct l0_counter *counter = event ? l0_counter_of(event) : NULL;

	if (counter)
		counter->device = queue ? queue->device : NULL;
	return !event || (counter && (queue || !list->is_mutable));
}

static void lend_timer(struct l0_call *call, l0_handle context, l0_handle *event)
{
	call->signal = l0_timer_take(context);
	if (!call->signal)
		return;
	call->has_lent_timer = true;
	call->counter = *event;
	*event = (l0_handle)call->signal->handle;
}

void l0_append_begin(struct l0_call *call, enum l0_place signal)
{
	l0_handle *event = call->arguments[signal];
	struct l0_queue *queue = running_queue(call);
	const struct list *list = queue ? NULL : list_of(L0_HANDLE(call, L0_OBJECT));

	if (!queue && !list)
		return;
	if (queue)
		l0_queue_poll(queue, call->began_ns);
	if (needs_timer(*event, queue, list))
		lend_timer(call, queue ? queue->context : list->context, event);
	else if (!(call->signal = l0_signal_of(*event)))
		L0_NOTE("commands that signal an event for other processes, or of a kind that is "
			"not known, are counted but not timed.");
	if (queue && (call->runs = l0_run_new(queue, call->signal)))
		call->runs->owns_timer = call->has_lent_timer;
}

void l0_append_end(struct l0_call *call, enum l0_place signal, struct operation operation)
{
	struct l0_signal *timer = call->has_lent_timer ? call->signal : NULL;

	if (timer)
		L0_HANDLE(call, signal) = call->counter;
	if (call->counter && !call->result)
		l0.CommandListAppendSignalEvent(L0_HANDLE(call, L0_OBJECT), call->counter);
	if (call->runs) {
		struct l0_queue *queue = call->runs->queue;

		l0_run_submit(call->runs, call, operation);
		l0_end_submission(call, queue);
		return;
	}

	struct list *list = list_of(L0_HANDLE(call, L0_OBJECT));

	if (list && !call->result)
		keep_command(call, list, operation, timer ? NULL : L0_HANDLE(call, signal), timer);
	else if (list && timer)
		l0_timer_give_back(timer);
}

void l0_append_untimed(struct l0_call *call, enum l0_place place)
{
	l0_handle event = L0_HANDLE(call, place);
	struct l0_signal *signal = l0_signal_of(event);
	const struct l0_queue *queue = signal ? running_queue(call) : NULL;
	struct list *list = signal ? list_of(L0_HANDLE(call, L0_OBJECT)) : NULL;

	if (queue)
		l0_signal_lose(signal, queue);
	if (list)
		keep_command(call, list, (struct operation){ 0 }, event, NULL);
}

/* The device is going to wipe the event's times, so it is first told to copy them. */
static void append_reset(struct l0_call *call)
{
	l0_handle handle = L0_HANDLE(call, L0_OBJECT);
	struct l0_signal *signal = l0_signal_of(L0_HANDLE(call, L0_APPENDED_EVENT));
	const struct l0_queue *queue = running_queue(call);
	const struct list *list = list_of(handle);

	if (!signal)
		return;
	if (queue && signal->run && !l0_run_collect(signal->run, false) && !queue->is_synchronous &&
	    queue->context == signal->run->queue->context) {
		l0_run_save(signal->run, handle);
		l0.CommandListAppendBarrier(handle, NULL, 0, NULL);
	} else if (list && signal->edition == list->edition && signal->command->operation.name &&
		   !signal->command->timer) {
		signal->command->timer = l0_append_copy(list->context, handle, signal);
		l0.CommandListAppendBarrier(handle, NULL, 0, NULL);
	}
}

/* What will have its times. */
static struct l0_signal *signal_of(const struct l0_command *command)
{
	return command->timer ?: l0_signal_of(command->event);
}

static bool is_copied(const struct l0_command *command)
{
	return command->timer && command->event;
}

/* The list may be executed again before it has ended. *errand is opened when it is first needed. */
static struct l0_run *save_earlier_run(const struct l0_command *command, struct l0_queue *queue,
				       l0_handle *errand)
{
	struct l0_signal *signal = signal_of(command);
	struct l0_run *run = signal ? signal->run : NULL;

	if (!run || l0_run_collect(run, false) || run->queue != queue || !run->serial ||
	    is_copied(command) || !(*errand = *errand ?: l0_errand_open(queue)))
		return NULL;
	l0_run_save(run, *errand);
	return signal->run ? NULL : run;
}

static struct l0_run *begin_run(struct l0_command *command, struct l0_queue *queue,
				l0_handle *errand)
{
	bool is_timed = command->operation.name;
	struct l0_run *earlier = is_timed ? save_earlier_run(command, queue, errand) : NULL;
	struct l0_signal *own = l0_signal_of(command->event);

	if (own && (command->timer || !is_timed))
		l0_signal_lose(own, queue);
	if (!is_timed)
		return NULL;
	if (command->timer && command->timer->state == L0_READ)
		l0_timer_clear(command->timer);

	struct l0_run *run = l0_run_new(queue, signal_of(command));

	if (!run)
		return NULL;
	run->operation = &command->operation;
	run->ticket = command->origin;
	command->origin.channel = 0;
	run->copy = is_copied(command) ? l0_timer_room(command->timer) : NULL;
	run->earlier = earlier;
	if (earlier)
		earlier->later = run;
	return run;
}

static void begin_execution(struct l0_call *call)
{
	const l0_handle *handles = L0_ARGUMENT(call, l0_handle *, L0_EXECUTE_LISTS);
	uint32_t count = handles ? L0_ARGUMENT(call, uint32_t, L0_EXECUTE_COUNT) : 0;
	struct l0_queue *queue = running_queue(call);
	struct l0_run **last = &call->runs;
	l0_handle errand = NULL;

	if (!queue)
		return;
	l0_queue_poll(queue, call->began_ns);
	for (uint32_t i = 0; i < count; i++) {
		struct list *list = list_of(handles[i]);

		if (!list) {
			L0_NOTE("the work in lists that were cloned, or changed after they were "
				"closed, is unseen.");
			continue;
		}
		for (struct l0_command *command = STAILQ_FIRST(&list->commands); command;
		     command = STAILQ_NEXT(command, links))
			if ((*last = begin_run(command, queue, &errand)))
				last = &(*last)->next_in_call;
	}
	if (errand)
		l0_errand_submit(queue, errand);
}

static void end_execution(struct l0_call *call)
{
	struct l0_queue *queue = running_queue(call);
	struct ticket origin = { 0 };

	if (!queue)
		return;
	for (struct l0_run *run = call->runs, *next; run; run = next) {
		next = run->next_in_call;
		if (!run->ticket.channel && !origin.channel)
			agent_report_origin(&call->caller, call->began_ns, &origin);
		if (!run->ticket.channel)
			run->ticket = origin;
		l0_run_submit(run, call, *run->operation);
	}
	if (!queue->is_immediate && !call->result)
		l0_fence_note(L0_HANDLE(call, L0_EXECUTE_FENCE), queue);
	l0_end_submission(call, queue);
}

static void begin_appending_lists(struct l0_call *call)
{
	begin_execution(call);
	l0_append_untimed(call, L0_APPEND_LISTS_SIGNAL);
}

static void begin_appending_lists_with_parameters(struct l0_call *call)
{
	begin_execution(call);
	l0_append_untimed(call, L0_APPEND_LISTS_SIGNAL + 1);
}

L0_TRACE(CommandListCreate, NULL, note_list);
L0_TRACE(CommandListReset, reset_list, NULL);
L0_TRACE(CommandListDestroy, destroy_list, NULL);
L0_TRACE(CommandListCreateCloneExp, lose_sight_of_list, NULL);
L0_TRACE(CommandListUpdateMutableCommandsExp, lose_sight_of_list, NULL);
L0_TRACE(CommandListUpdateMutableCommandKernelsExp, lose_sight_of_list, NULL);
L0_TRACE(CommandListUpdateMutableCommandSignalEventExp, lose_sight_of_list, NULL);
L0_TRACE(CommandListAppendEventReset, append_reset, NULL);
L0_TRACE(CommandQueueExecuteCommandLists, begin_execution, end_execution);
L0_TRACE(CommandListImmediateAppendCommandListsExp, begin_appending_lists, end_execution);
L0_TRACE(CommandListImmediateAppendCommandListsWithParameters,
	 begin_appending_lists_with_parameters, end_execution);
