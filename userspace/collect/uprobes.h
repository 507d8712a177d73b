/*
 * uprobes.h - put sets of uprobes into single processes, and take them out again.
 *
 * Both wait for the kernel, so a thread does them, in the order asked. Only the collector's loop
 * makes these calls.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "collect/uprobe_set.h"

struct uprobes;

struct uprobe_request {
	uint32_t process; /* its id in the store */
	pid_t pid;
	const struct uprobe_set *set; /* it, and its file, must last until the request comes back */
	/* For the caller. */
	void *context;
	uint64_t epoch;
	/* These two are the answer. */
	int code;
	uint64_t placed_ns;
};

/*
 * The object has the programs on_linked_probe and on_traced_probe, and the map of uprobe_cookie.h.
 * The first call picks, before it is loaded, those that this kernel can attach.
 */
struct bpf_object;
void uprobes_prepare(struct bpf_object *object);
struct uprobes *uprobes_new(const struct bpf_object *object);

/* Never twice for a process and file, unless removed between: each call would then be seen twice.
 */
void uprobes_place(struct uprobes *uprobes, struct uprobe_request request);
/* False if no further request has been answered. */
bool uprobes_next_answer(struct uprobes *uprobes, struct uprobe_request *answer);
void uprobes_remove(struct uprobes *uprobes, uint32_t process);

/* Returns when no probe is left. Requests that were still waiting get -ECANCELED; make no more. */
void uprobes_stop(struct uprobes *uprobes);
/* After uprobes_stop(). */
void uprobes_free(struct uprobes *uprobes);

/* The cause and the cure of an answer's code. */
const char *uprobes_refusal_text(int code);
