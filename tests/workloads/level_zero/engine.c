#include "engine.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NS_PER_S UINT64_C(1000000000)
#define WRAP_AFTER_NS UINT64_C(20000000)
#define NAP_NS 20000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, engine) engines;

void require(bool condition, const char *rule)
{
	if (condition)
		return;
	fprintf(stderr, "the stand-in driver requires that %s\n", rule);
	abort();
}

uint64_t host_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

uint64_t ticks_per_second(void)
{
	static uint64_t rate;

	return rate = rate ?: getenv("STAND_IN_CLOCK") ? 12500000 : 19200000;
}

uint32_t timestamp_bits(void)
{
	static uint32_t bits;

	return bits = bits ?: strtoul(getenv("STAND_IN_BITS") ?: "32", NULL, 10);
}

static uint64_t ticks_in(uint64_t span_ns)
{
	return (unsigned __int128)span_ns * ticks_per_second() / NS_PER_S;
}

uint64_t ticks_at(uint64_t time_ns)
{
	static uint64_t wrap_ns;

	wrap_ns = wrap_ns ?: time_ns + WRAP_AFTER_NS;
	return (UINT64_C(3) << 32) + ticks_in(time_ns) - ticks_in(wrap_ns);
}

static void count_users(const struct command *command, int change)
{
	ze_event_handle_t others[] = { command->signal, command->reset, command->queried };

	for (size_t i = 0; i < 3; i++)
		if (others[i])
			others[i]->users += change;
	for (size_t i = 0; i < WAITS_MAX && command->waits[i]; i++)
		command->waits[i]->users += change;
}

static uint64_t later(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* 0 while it has to wait. */
static uint64_t start_of(const struct engine *engine, const struct command *command)
{
	uint64_t start_ns = later(engine->free_ns, command->submitted_ns);

	for (size_t i = 0; i < WAITS_MAX && command->waits[i]; i++) {
		ze_event_handle_t event = command->waits[i];

		if (event->is_counter ? event->reached < command->awaited[i] : !event->is_signalled)
			return 0;
		start_ns = later(start_ns, event->signalled_ns);
	}
	return start_ns;
}

void event_reset(ze_event_handle_t event)
{
	event->is_signalled = false;
	event->timestamps = (ze_kernel_timestamp_result_t){ { 1, 1 }, { 1, 1 } };
}

static void finish(struct engine *engine, const struct command *command)
{
	uint64_t mask = (UINT64_C(1) << timestamp_bits()) - 1, start = ticks_at(command->start_ns);
	ze_kernel_timestamp_data_t times = { start & mask,
					     (start + ticks_in(command->duration_ns)) & mask };

	engine->free_ns = command->start_ns + command->duration_ns;
	if (command->reset)
		event_reset(command->reset);
	if (command->queried)
		memcpy(command->to, &command->queried->timestamps,
		       sizeof(ze_kernel_timestamp_result_t));
	if (command->from)
		memcpy(command->to, command->from, command->bytes);
	if (command->signal) {
		command->signal->reached = later(command->signal->reached, command->promise);
		command->signal->is_signalled =
			command->signal->reached == command->signal->promised;
		command->signal->signalled_ns = engine->free_ns;
		command->signal->timestamps = (ze_kernel_timestamp_result_t){ times, times };
	}
	count_users(command, -1);
}

static bool step(struct engine *engine, uint64_t now_ns)
{
	struct command *command = STAILQ_FIRST(&engine->commands);

	if (!command)
		return false;
	command->start_ns = command->start_ns ?: start_of(engine, command);
	if (!command->start_ns || command->start_ns + command->duration_ns > now_ns)
		return false;
	finish(engine, command);
	STAILQ_REMOVE_HEAD(&engine->commands, links);
	free(command);
	return true;
}

bool engines_enter(void)
{
	pthread_mutex_lock(&lock);

	uint64_t now_ns = host_ns();

	for (bool has_moved = true; has_moved;) {
		has_moved = false;
		for (struct engine *each = LIST_FIRST(&engines); each;
		     each = LIST_NEXT(each, links))
			has_moved |= step(each, now_ns);
	}
	return true;
}

void engines_leave(const bool *unused __attribute__((unused)))
{
	pthread_mutex_unlock(&lock);
}

void engine_start(struct engine *engine)
{
	STAILQ_INIT(&engine->commands);
	LIST_INSERT_HEAD(&engines, engine, links);
}

void engine_stop(struct engine *engine)
{
	require(STAILQ_EMPTY(&engine->commands), "a queue is idle when it is destroyed");
	LIST_REMOVE(engine, links);
}

void engine_submit(struct engine *engine, const struct command *command)
{
	struct command *copy = malloc(sizeof(*copy));

	require(copy, "there is memory");
	*copy = *command;
	copy->submitted_ns = host_ns();
	for (size_t i = 0; i < WAITS_MAX && copy->waits[i]; i++)
		copy->awaited[i] = copy->waits[i]->promised;
	if (copy->signal && copy->signal->is_counter) {
		copy->promise = ++copy->signal->promised;
		copy->signal->is_signalled = false;
	}
	count_users(copy, 1);
	STAILQ_INSERT_TAIL(&engine->commands, copy, links);
}

ze_result_t engines_wait(ze_event_handle_t event, const struct engine *engine, uint64_t timeout_ns)
{
	uint64_t began_ns = timeout_ns ? host_ns() : 0;

	while (event ? !event->is_signalled : !STAILQ_EMPTY(&engine->commands)) {
		if (!timeout_ns || host_ns() - began_ns >= timeout_ns)
			return ZE_RESULT_NOT_READY;
		engines_leave(NULL);
		nanosleep(&(struct timespec){ .tv_nsec = NAP_NS }, NULL);
		engines_enter();
	}
	return ZE_RESULT_SUCCESS;
}
