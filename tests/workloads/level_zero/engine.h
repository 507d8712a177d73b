/* engine.h - the stand-in's device: it runs commands in order, whenever somebody looks. */
#pragma once

#include <level_zero/ze_api.h>
#include <stdbool.h>
#include <sys/queue.h>

#define WAITS_MAX 4

struct _ze_event_handle_t {
	ze_context_handle_t context;
	ze_event_pool_handle_t pool; /* or NULL */
	bool has_timestamps, is_signalled, is_counter;
	uint64_t promised, reached; /* of a counter: it is signalled while they are equal */
	unsigned users;		    /* commands that have not finished */
	uint64_t signalled_ns;
	ze_kernel_timestamp_result_t timestamps;
};

struct command {
	uint64_t duration_ns;
	ze_event_handle_t signal, waits[WAITS_MAX];
	/* What it does as it ends, if anything. */
	ze_event_handle_t reset, queried;
	void *to;
	const void *from;
	size_t bytes;

	uint64_t submitted_ns, start_ns;
	uint64_t promise, awaited[WAITS_MAX]; /* the values of counters as it was submitted */
	STAILQ_ENTRY(command) links;
};

struct engine {
	STAILQ_HEAD(, command) commands;
	uint64_t free_ns;
	LIST_ENTRY(engine) links;
};

void require(bool condition, const char *rule);
uint64_t host_ns(void);

/* Takes the driver's lock, and brings all engines up to now. */
bool engines_enter(void);
void engines_leave(const bool *unused);
#define ENTER() \
	__attribute__((cleanup(engines_leave), unused)) const bool is_entered = engines_enter()

/* The rest need the lock. */
uint64_t ticks_per_second(void);
uint32_t timestamp_bits(void);
uint64_t ticks_at(uint64_t time_ns);

void engine_start(struct engine *engine);
void engine_stop(struct engine *engine);
void engine_submit(struct engine *engine, const struct command *command);
void event_reset(ze_event_handle_t event);

/* For the event, or else for the engine to have nothing to do. */
ze_result_t engines_wait(ze_event_handle_t event, const struct engine *engine, uint64_t timeout_ns);
