/*
 * A thread, an operation and a stack are each sent once, and from then on named by a number, so
 * that a launch and its times take less than 100 bytes of the ring.
 */
#include "agent/agent.h"

#include <link.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/index.h"
#include "agent/lock.h"
#include "agent/roctx.h"
#include "base/clock.h"

/* Past this many the agent starts afresh, and sends again those that it still meets. */
#define REMEMBERED_MAX 65536
/* The budget for slices: they may not take the room that events need. */
#define ROOM_KEPT_FROM_SLICES (AGENT_RING_SIZE / 2)
/* Likewise for the changes of ranges, which give way even to slices. */
#define ROOM_KEPT_FROM_RANGES (AGENT_RING_SIZE / 4 * 3)
/* How much faster than the host's a device's clock may seem to run. */
#define CLOCK_SLACK_NS (10 * NS_PER_MS)
#define CLOCK_SLACK_FRACTION 10

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

const enum agent_library agent_library = AGENT_OF_GPU;

struct definition {
	uint64_t key;
	uint32_t number;
};

static struct index definitions;
static uint32_t definition_count;
static __thread uint32_t thread_number;

static void forget_parent(void)
{
	KEEP_ERRNO;

	channel_abandon();
	/* Not freed: most children are about to exec, and freeing would copy their pages. */
	definitions = (struct index){ 0 };
	definition_count = 0;
	thread_number = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_parent);
}

static uint32_t recall(uint64_t key)
{
	const struct definition *definition = index_find(&definitions, key);

	return definition ? definition->number : 0;
}

static uint32_t remember(uint64_t key, uint32_t number)
{
	if (!number)
		return 0;
	if (definitions.count >= REMEMBERED_MAX)
		index_clear(&definitions);

	struct definition *definition = index_add(&definitions, key, sizeof(*definition));

	if (definition)
		definition->number = number;
	return number;
}

/* Like all that define something, returns its number, or 0 if there is no room. */
static uint32_t define(const struct iovec *parts, size_t part_count)
{
	return channel_append(parts, part_count) ? ++definition_count : 0;
}

static uint32_t define_thread(void)
{
	if (thread_number)
		return thread_number;

	struct agent_thread thread = { .record = { .kind = AGENT_THREAD, .time_ns = now_ns() },
				       .tid = (int32_t)syscall(SYS_gettid) };

	prctl(PR_GET_NAME, thread.name);
	thread_number = define(&(struct iovec){ &thread, sizeof(thread) }, 1);
	return thread_number;
}

static uint32_t define_operation(const struct operation *operation)
{
	const char *texts[AGENT_TEXT_COUNT] = { [AGENT_TEXT_RUNTIME] = operation->runtime,
						[AGENT_TEXT_DEVICE] = operation->device,
						[AGENT_TEXT_NAME] = operation->name,
						[AGENT_TEXT_ADDRESS] = operation->address ?: "" };
	struct agent_operation body = { .record.kind = AGENT_OPERATION,
					.direction = operation->direction,
					.queue = operation->queue,
					.shape = operation->shape,
					.resources = operation->resources };
	struct iovec parts[1 + 2 * AGENT_TEXT_COUNT] = { { &body, sizeof(body) } };
	uint64_t key = hash_bytes(0, &body, sizeof(body));

	for (int i = 0; i < AGENT_TEXT_COUNT; i++) {
		size_t length = strnlen(texts[i], AGENT_TEXT_MAX);

		key = hash_bytes(key, texts[i], length);
		parts[1 + 2 * i] = (struct iovec){ (void *)texts[i], length };
		parts[2 + 2 * i] = (struct iovec){ "", 1 };
	}

	uint32_t number = recall(key);

	if (number)
		return number;
	body.record.time_ns = now_ns();
	return remember(key, define(parts, COUNT_OF(parts)));
}

/* False if there is no room. The number of NULL is 0. */
static bool define_range(const struct range *range, uint32_t *number)
{
	*number = range ? recall(range->key) : 0;
	if (*number || !range)
		return true;

	struct agent_range body = { .record = { .kind = AGENT_RANGE, .time_ns = now_ns() } };
	struct iovec parts[] = { { &body, sizeof(body) },
				 { (void *)range->name, strlen(range->name) + 1 } };

	memcpy(body.interface, range->interface,
	       strnlen(range->interface, sizeof(body.interface) - 1));
	return define_range(range->outer, &body.outer) &&
	       (*number = remember(range->key, define(parts, COUNT_OF(parts))));
}

/* All that a walk depends on. Most stacks are known by their hash, and need no list of frames. */
struct stack {
	const struct caller *caller;
	uint64_t top;
	struct unwind_view view;
	uint64_t loads, unloads;
	const struct range *range;
	struct walk walk;
};

static int count_loads(struct dl_phdr_info *info, size_t size __attribute__((unused)), void *stack)
{
	((struct stack *)stack)->loads = info->dlpi_adds;
	((struct stack *)stack)->unloads = info->dlpi_subs;
	return 1;
}

static void follow_new_code(uint64_t loads)
{
	static _Atomic uint64_t followed_loads;

	if (followed_loads != loads && atomic_exchange(&followed_loads, loads) != loads)
		roctx_follow();
}

/* Takes the lock only for a moment, so that threads walk side by side. */
static bool take_stack(const struct caller *caller, struct stack *stack)
{
	{
		HOLD_LOCK_OR_RETURN(false);
		if (!channel_open())
			return false;
		stack->view = channel_view();
		/*
		 * After a dlclose, the same addresses may be other code before the mappings say so.
		 * Our lock keeps fork() out: a child would inherit the loader's lock, held for
		 * good.
		 */
		stack->loads = stack->unloads = 0;
		dl_iterate_phdr(count_loads, stack);
	}
	follow_new_code(stack->loads);
	/* Without a caller, the work is not this thread's. */
	stack->range = caller->pc ? ranges_current() : NULL;
	stack->caller = caller;
	stack->top = walk_stack_top(caller->sp);
	walk_stack(caller, stack->top, stack->view, NULL, &stack->walk);
	return true;
}

static bool can_send_slice(const struct walk *walk)
{
	return walk->slice_size && channel_room() > ROOM_KEPT_FROM_SLICES + AGENT_RECORD_MAX;
}

static bool send_stack(enum agent_record_kind kind, const struct stack *stack, bool with_slice)
{
	static struct stack_frame frames[STACK_MAX_FRAMES];
	struct walk walk;
	uint32_t range = 0;

	if (kind == AGENT_STACK && !define_range(stack->range, &range))
		return false;
	walk_stack(stack->caller, stack->top, stack->view, frames, &walk);

	struct agent_stack body = { .record = { .kind = kind, .time_ns = now_ns() },
				    .end = walk.end,
				    .frame_count = walk.frame_count,
				    .range = range,
				    .slice_start = walk.slice_start,
				    .slice_size = with_slice ? walk.slice_size : 0,
				    .resume = walk.resume };
	struct iovec parts[] = { { &body, sizeof(body) },
				 { frames, walk.frame_count * sizeof(frames[0]) },
				 { (void *)body.slice_start, body.slice_size } };

	return channel_append(parts, COUNT_OF(parts) - !body.slice_size);
}

static uint32_t define_stack(const struct stack *stack)
{
	uint64_t key =
		hash_word(hash_word(stack->walk.hash, stack->unloads), (uintptr_t)stack->range);

	/* What lies beyond the last frame is unknown, so this one cannot stand for another. */
	if (can_send_slice(&stack->walk))
		return send_stack(AGENT_STACK, stack, true) ? ++definition_count : 0;

	uint32_t number = recall(key);

	if (number)
		return number;
	return remember(key, send_stack(AGENT_STACK, stack, false) ? ++definition_count : 0);
}

bool agent_is_recording(void)
{
	struct stack counts = { 0 };

	{
		HOLD_LOCK_OR_RETURN(false);
		if (!channel_open())
			return false;
		dl_iterate_phdr(count_loads, &counts);
	}
	follow_new_code(counts.loads);
	return true;
}

void agent_warm_up(const struct caller *caller)
{
	struct stack stack;

	if (!take_stack(caller, &stack))
		return;
	HOLD_LOCK_OR_RETURN();
	if (channel_number() && can_send_slice(&stack.walk))
		send_stack(AGENT_WARM_UP, &stack, true);
}

static bool define_origin(const struct operation *operation, const struct stack *stack,
			  struct agent_origin *origin)
{
	return (origin->thread = define_thread()) &&
	       (origin->operation = define_operation(operation)) &&
	       (origin->stack = define_stack(stack));
}

static bool report(enum agent_record_kind kind, const struct operation *operation,
		   const struct caller *caller, uint64_t call_ns, struct ticket *ticket)
{
	struct agent_call call = { .record = { .kind = kind, .time_ns = call_ns } };
	struct agent_origin *origin = &call.origin;
	struct stack stack;

	if (!take_stack(caller, &stack))
		return false;
	HOLD_LOCK_OR_RETURN(false);
	if (!channel_number())
		return false;
	call.bytes = operation->bytes <= AGENT_WEIGHT_MAX ? operation->bytes : 0;
	if (!define_origin(operation, &stack, origin) ||
	    !channel_append(&(struct iovec){ &call, sizeof(call) }, 1)) {
		channel_count_dropped();
		return false;
	}
	*ticket = (struct ticket){ *origin, channel_number(), call_ns };
	return true;
}

bool agent_report_call(const struct operation *operation, const struct caller *caller,
		       uint64_t call_ns, struct ticket *ticket)
{
	return report(AGENT_CALL, operation, caller, call_ns, ticket);
}

void agent_report_failed_call(const struct operation *operation, const struct caller *caller,
			      uint64_t call_ns)
{
	struct ticket unused;

	report(AGENT_FAILED_CALL, operation, caller, call_ns, &unused);
}

void agent_report_origin(const struct caller *caller, uint64_t call_ns, struct ticket *ticket)
{
	struct stack stack;

	*ticket = (struct ticket){ .call_ns = call_ns };
	if (!take_stack(caller, &stack))
		return;
	HOLD_LOCK_OR_RETURN();
	if (channel_number() && (ticket->origin.thread = define_thread()) &&
	    (ticket->origin.stack = define_stack(&stack)))
		ticket->channel = channel_number();
}

bool agent_report_late_call(const struct operation *operation, struct ticket *ticket)
{
	struct agent_call call = { .record = { .kind = AGENT_CALL, .time_ns = ticket->call_ns },
				   .bytes = operation->bytes <= AGENT_WEIGHT_MAX ? operation->bytes
										 : 0 };

	HOLD_LOCK_OR_RETURN(false);
	if (!channel_number())
		return false;
	if (ticket->channel == channel_number() &&
	    (ticket->origin.operation = define_operation(operation))) {
		call.origin = ticket->origin;
		if (channel_append(&(struct iovec){ &call, sizeof(call) }, 1))
			return true;
	}
	channel_count_dropped();
	return false;
}

void agent_report_wait(const char *runtime, const char *device, const char *call,
		       const struct caller *caller, uint64_t began_ns)
{
	struct operation operation = {
		.runtime = runtime, .device = device, .name = call, .direction = AGENT_SYNCHRONISE
	};
	struct agent_execution wait = { .record = { .kind = AGENT_WAIT, .time_ns = began_ns },
					.duration_ns = now_ns() - began_ns,
					.queued_ns = AGENT_NOT_MEASURED };
	struct stack stack;

	if (!take_stack(caller, &stack))
		return;
	HOLD_LOCK_OR_RETURN();
	if (channel_number() && !(define_origin(&operation, &stack, &wait.origin) &&
				  channel_append(&(struct iovec){ &wait, sizeof(wait) }, 1)))
		channel_count_dropped();
}

void agent_report_note(const char *runtime, const char *text)
{
	struct agent_note note = { .record = { .kind = AGENT_NOTE, .time_ns = now_ns() } };

	memcpy(note.runtime, runtime, strnlen(runtime, sizeof(note.runtime) - 1));
	memcpy(note.text, text, strnlen(text, sizeof(note.text) - 1));
	HOLD_LOCK_OR_RETURN();
	if (channel_open() && !channel_append(&(struct iovec){ &note, sizeof(note) }, 1))
		channel_count_dropped();
}

/* Short of room it says "none", since samples had better lack a range than have a wrong one. */
bool agent_report_range(struct told_range *told, bool is_own, const struct range *range)
{
	struct agent_range_change change = { .record.kind = AGENT_RANGE_CHANGE };

	if (range == told->range || !channel_open())
		return true;

	bool has_room =
		channel_room() > ROOM_KEPT_FROM_RANGES && define_range(range, &change.range);
	const struct range *sent = has_room ? range : NULL;

	if (is_own && sent)
		told->thread = define_thread();
	if (sent != told->range && (change.thread = told->thread)) {
		change.record.time_ns = now_ns();
		if (channel_append(&(struct iovec){ &change, sizeof(change) }, 1))
			told->range = sent;
	}
	return told->range == range;
}

/* Whether the device can have counted from one to the other while the host saw elapsed_ns pass. */
static bool is_possible(uint64_t from, uint64_t to, uint64_t elapsed_ns)
{
	return from && from <= to && to - from <= AGENT_WEIGHT_MAX &&
	       to - from <= elapsed_ns + elapsed_ns / CLOCK_SLACK_FRACTION + CLOCK_SLACK_NS;
}

/* The device's clock is tied to ours at the moment of queueing, which lies within the call. */
void agent_report_execution(const struct ticket *ticket, const struct device_times *times)
{
	uint64_t elapsed_ns = now_ns() - ticket->call_ns;
	struct agent_execution execution = { .record.kind = AGENT_EXECUTION,
					     .origin = ticket->origin,
					     .duration_ns = times->end - times->start,
					     .queued_ns = AGENT_NOT_MEASURED };

	if (ticket->channel != channel_number() ||
	    !is_possible(times->start, times->end, elapsed_ns))
		return;
	execution.record.time_ns = ticket->call_ns;
	if (is_possible(times->queued, times->start, elapsed_ns)) {
		execution.queued_ns = times->start - times->queued;
		execution.record.time_ns += execution.queued_ns;
	} else if (elapsed_ns > execution.duration_ns) {
		execution.record.time_ns += elapsed_ns - execution.duration_ns;
	}
	if (!channel_append(&(struct iovec){ &execution, sizeof(execution) }, 1))
		channel_count_dropped();
}
