/* doorbell_code.h - fetch an AMD code object of a running process, and have a worker list it. */
#pragma once

#include "binary/amd_listing.h"
#include "collect/recording.h"
#include "doorbell_events.h"

/* A probed process, from one exec to the next. */
struct doorbell_subject {
	struct recording *recording;
	uint32_t process;
	pid_t pid;
	const struct identity *owner;
	int memory_fd; /* or a negative errno */
	int states_fd; /* the probes' map of struct doorbell_process */
	uint64_t admitted_ns;
	bool has_own_root;
};

struct code_object;

/* Returns a reference, or NULL if the event names no object. The others accept that NULL. */
struct code_object *code_object_fetch(const struct doorbell_subject *subject,
				      const struct address_space *space,
				      const struct kernel_event *event);
struct code_object *code_object_ref(struct code_object *object);
void code_object_unref(struct code_object *object);

/* Whether the event's kernel lies in it too, as far as can be known without fetching again. */
bool code_object_holds(const struct code_object *object, const struct kernel_event *event);

/* Calls handler once: now, or when the worker has answered, which may be after the source closed.
 */
void code_object_await(struct code_object *object, void (*handler)(void *context), void *context);

/* After that. NULL if it could not be read, or has no kernel there. */
const struct amd_listed_kernel *code_object_kernel(struct code_object *object,
						   uint64_t kernel_object);
